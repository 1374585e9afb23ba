#include "host/plugins/value_tree.hpp"

namespace trainhost {

const trainhost_value* ValueTree::add(const Json& json, const std::string& key) {
  Node& node = nodes_.emplace_back();
  trainhost_value& value = node.value;
  node.key = key;
  node.json = dump_json(json);
  if (json.is_boolean()) {
    value.type = TRAINHOST_TYPE_BOOL;
    value.integer = json.get<bool>() ? 1 : 0;
  } else if (json.is_number()) {
    value.type = json.is_number_float() ? TRAINHOST_TYPE_FLOAT : TRAINHOST_TYPE_INT;
    value.integer = json.is_number_float() ? 0 : json.get<int64_t>();
    value.number = json;
  } else if (json.is_string()) {
    value.type = TRAINHOST_TYPE_STRING;
    node.text = json;
  } else if (json.is_structured()) {
    value.type = json.is_array() ? TRAINHOST_TYPE_LIST : TRAINHOST_TYPE_OBJECT;
    for (const auto& [name, item] : json.items()) {
      node.items.push_back(add(item, json.is_object() ? name : ""));
    }
  }
  value.struct_size = TRAINHOST_VALUE_STRUCT_SIZE;
  value.text = node.text.c_str();
  value.json = node.json.c_str();
  value.key = node.key.c_str();
  value.items = node.items.data();
  value.item_count = node.items.size();
  return &value;
}

const trainhost_value* ValueTree::find(std::string_view key) const {
  for (const trainhost_value* member : nodes_.front().items) {
    if (key == member->key) return member;
  }
  return nullptr;
}

}  // namespace trainhost

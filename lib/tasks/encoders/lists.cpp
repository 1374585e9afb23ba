// Rows with lists of numbers, for a model that is not known to be a language model.
#include <algorithm>

#include "lib/tasks/encoders/encoders.hpp"

namespace trainhost::tasks {
namespace {

constexpr size_t max_columns = 256;

bool holds_numbers(const Json& value) {
  if (value.is_array()) return value.empty() || holds_numbers(value.front());
  return value.is_number() || value.is_boolean() || value.is_null();
}

/// Token ids have a label for each token, which may be the ids themselves, or a target for the row.
void add_token_target(Layout& layout, NamedColumns& columns, const Json& row) {
  const std::string target = columns.take_target();
  const auto has_one_for_each_token = [&](const Json& labels) {
    return labels.is_array() && labels.size() == row[layout.fields[0].key].size() &&
           std::ranges::all_of(labels, &Json::is_number_integer);
  };
  if (target.empty() ? !columns.expects_row_label() : has_one_for_each_token(row[target])) {
    layout.fields.push_back(
        {"labels", target.empty() ? "labels" : target, Field::Type::token_labels});
  } else {
    layout.add_target(target, row);
  }
}

void add_padded_columns(Layout& layout, NamedColumns& columns, const Input& input) {
  for (const std::string& name : input.request.padded_columns) {
    if (name == "labels" && !columns.has("labels")) {
      for (Field& field : layout.fields) {
        if (field.name == "labels" && !field.shape.empty()) field.shape[0] = -1;
      }
      continue;
    }
    const std::string key = columns.require(name, "data.padded_columns");
    layout.add_numbers(key, key, input.source.first_row()[key], true);
  }
}

}  // namespace

std::unique_ptr<Dataset> encode_lists(const Input& input) {
  const Json& row = input.source.first_row();
  NamedColumns columns(input.request, input.source);
  const bool has_tokens = columns.has("input_ids");
  Layout layout;
  if (has_tokens) {
    layout = token_id_layout(columns);
    add_token_target(layout, columns, row);
  } else {
    layout.add_target(columns.take_target(), row);
  }
  add_padded_columns(layout, columns, input);
  // Lists beside input_ids are padded as it is; elsewhere a short list is more likely a mistake.
  for (const std::string& key : std::vector(columns.remaining())) {
    if (holds_numbers(row[key])) layout.add_numbers(key, columns.take(key), row[key], has_tokens);
  }
  if (layout.fields.empty())
    columns.refuse(fmt::format("none of the columns {} holds numbers", columns.listed()));
  if (layout.fields.size() > max_columns) {
    columns.refuse(fmt::format(
        "rows with lists may have {} columns at most. Join the single numbers into one list",
        max_columns));
  }
  return store_and_serve(std::move(layout), columns, input);
}

}  // namespace trainhost::tasks

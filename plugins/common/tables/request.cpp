#include "plugins/common/tables/request.hpp"

#include <fmt/format.h>

#include <charconv>

namespace trainhost::tables {

Schema Schema::parse(std::string_view json) {
  if (json.empty()) return {};
  constexpr const char* origin = "the data_schema in the model's config.json";
  const Json stored = parse_json(json, origin);
  const std::vector<std::string> none;
  try {
    if (stored.value("table_format", 0) > schema_format) {
      throw InputError(fmt::format("{} is from a newer trainhost. Use that version", origin));
    }
    return {stored.value("task", ""), stored.value("num_labels", int64_t{0}),
            stored.value("label_names", none), stored.value("feature_names", none),
            stored.value("label_columns", none)};
  } catch (const Json::exception&) {
    throw InputError(fmt::format("{} has a value of the wrong type. Restore the file", origin));
  }
}

std::string Schema::dump() const {
  Json stored = {{"table_format", schema_format}};
  if (!task.empty()) stored["task"] = task;
  if (num_labels > 0) stored["num_labels"] = num_labels;
  if (!label_names.empty()) stored["label_names"] = label_names;
  if (!feature_names.empty()) stored["feature_names"] = feature_names;
  if (!label_columns.empty()) stored["label_columns"] = label_columns;
  return dump_json(stored);
}

Request make_request(Host host, const trainhost_data_request& raw) {
  const Value config = host.model_config();
  return {.path = raw.path,
          .split = raw.split,
          .trained = Schema::parse(raw.training_schema),
          .model_labels = config["num_labels"].is_set()
                              ? config["num_labels"].integer()
                              : static_cast<int64_t>(config["id2label"].items().size()),
          .classes = names_in(host.option(classes_option.name)),
          .inform = [host](const std::string& text) { host.info(text); },
          .warn = [host](const std::string& text) { host.warn(text); }};
}

std::vector<std::string> names_in(const Value& setting) {
  if (!setting.is_set()) return {};
  std::vector<std::string> names;
  for (const Value& item :
       setting.type() == TRAINHOST_TYPE_LIST ? setting.items() : std::vector{setting}) {
    const bool is_literal = item.type() == TRAINHOST_TYPE_INT ||
                            item.type() == TRAINHOST_TYPE_FLOAT ||
                            item.type() == TRAINHOST_TYPE_BOOL;
    names.push_back(is_literal ? item.json() : item.text());
  }
  return names;
}

int64_t column_position(std::string_view text, size_t count) {
  int64_t position = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), position);
  if (error != std::errc{} || end != text.data() + text.size()) return -1;
  if (position < 0) position += static_cast<int64_t>(count);
  return static_cast<uint64_t>(position) < count ? position : -1;
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 60;
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string quote(const std::vector<std::string>& names) {
  constexpr size_t most = 8;
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i < most || i + 1 == names.size()) {
      text += (i == 0 ? "" : ", ") + quote(names[i]);
    } else if (i == most) {
      text += ", ...";
    }
  }
  return text;
}

}  // namespace trainhost::tables

#include "lib/tables/request.hpp"

#include <fmt/format.h>

#include <charconv>
#include <filesystem>

namespace trainhost::tables {
namespace {

bool model_scales(Host host) {
  Value type = host.argument("model")["type"];
  if (!type.is_set()) {
    // A model file is the model, whichever config lies beside its weights.
    std::error_code absent;
    if (std::filesystem::is_regular_file(host.argument("model_name_or_path").text_or(""), absent))
      return false;
    type = host.model_config()["model_type"];
  }
  return type.type() == TRAINHOST_TYPE_STRING && (type.text() == "mlp" || type.text() == "cnn");
}

}  // namespace

Schema Schema::parse(std::string_view json) {
  if (json.empty()) return {};
  constexpr const char* origin = "the data_schema in the model's config.json";
  const Json stored = parse_json(json, origin);
  const std::vector<std::string> none;
  try {
    const int format = stored.value("table_format", 1);
    if (format > schema_format) {
      throw InputError(fmt::format("{} is from a newer trainhost. Use that version", origin));
    }
    return {stored.value("task", ""),
            stored.value("num_labels", int64_t{0}),
            stored.value("label_names", none),
            stored.value("feature_names", none),
            stored.value("label_columns", none),
            stored.value("headerless", false),
            stored.value("large_inputs", false),
            stored.value("large_targets", false),
            format};
  } catch (const Json::exception&) {
    throw InputError(fmt::format("{} has a value of the wrong type. Restore the file", origin));
  }
}

Json Schema::to_json() const {
  Json stored = {{"table_format", format}};
  if (!task.empty()) stored["task"] = task;
  if (num_labels > 0) stored["num_labels"] = num_labels;
  if (!label_names.empty()) stored["label_names"] = label_names;
  if (!feature_names.empty()) stored["feature_names"] = feature_names;
  if (!label_columns.empty()) stored["label_columns"] = label_columns;
  if (is_headerless) stored["headerless"] = true;
  if (large_inputs == true) stored["large_inputs"] = true;
  if (large_targets == true) stored["large_targets"] = true;
  return stored;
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
          .model_scales = model_scales(host),
          .inform = [host](const std::string& text) { host.info(text); }};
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

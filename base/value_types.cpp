#include "base/value_types.hpp"

#include <trainhost/plugin.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <trainhost/cpp/error.hpp>

#include "base/text.hpp"

namespace trainhost {
namespace {

constexpr const char* type_names[] = {"json", "bool", "int", "float", "text", "list", "object"};
constexpr const char* untyped_mark = "\x01text";

/// Also takes the spellings that JSON lacks, such as .5 and 1.
Json number_from_text(std::string_view text) {
  const char* end = text.data() + text.size();
  int64_t whole = 0;
  if (const auto read = std::from_chars(text.begin(), end, whole);
      read.ptr == end && read.ec == std::errc()) {
    return whole;
  }
  double number = 0;
  const auto read = std::from_chars(text.begin(), end, number);
  if (read.ptr == end && read.ec == std::errc() && std::isfinite(number)) return number;
  return text;
}

Json json_or_text(std::string_view text) {
  try {
    return parse_json(text, "");
  } catch (const InputError&) {
    return number_from_text(text);
  }
}

bool is_whole(const Json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>() <= INT64_MAX;
  if (!value.is_number_float()) return value.is_number();
  const double number = value;
  return number == std::floor(number) && std::abs(number) < 0x1p53;
}

std::string check_choice(const std::string& text, const char* choices) {
  const std::vector<std::string> allowed = split(choices == nullptr ? "" : choices, "|");
  if (allowed.empty() || std::ranges::count(allowed, text) > 0) return "";
  return "must be one of " + join(allowed);
}

}  // namespace

const char* type_name(uint32_t type) {
  return type < std::size(type_names) ? type_names[type] : "unknown";
}

uint32_t type_named(std::string_view name) {
  return std::ranges::find(type_names, name) - std::begin(type_names);
}

Json value_from_text(std::string_view text, uint32_t type) {
  if (type == TRAINHOST_TYPE_STRING) return text;
  if (type == TRAINHOST_TYPE_BOOL) {
    const std::string word = to_lower(text);
    if (word == "true" || word == "yes" || word == "1") return true;
    if (word == "false" || word == "no" || word == "0") return false;
  }
  if (type == TRAINHOST_TYPE_LIST && !text.starts_with('[')) {
    Json items = Json::array();
    for (const std::string& item : split(text, ",")) items.push_back(json_or_text(trim(item)));
    return items;
  }
  Json value = json_or_text(text);
  // Brackets promise JSON, so a slip inside them must not turn into a list of one string.
  if (type == TRAINHOST_TYPE_LIST && !value.is_array()) return Json::object({{"text", text}});
  return value;
}

Json as_untyped(const std::string& text) { return {{untyped_mark, text}}; }

const std::string* untyped_text(const Json& value) {
  return value.contains(untyped_mark) ? value[untyped_mark].get_ptr<const std::string*>() : nullptr;
}

std::string check_type(Json& value, uint32_t type, const char* choices) {
  if (value.is_null()) return "";
  switch (type) {
    case TRAINHOST_TYPE_BOOL: return value.is_boolean() ? "" : "must be true or false";
    case TRAINHOST_TYPE_INT:
      if (!is_whole(value)) return "must be a whole number";
      value = value.get<int64_t>();
      return "";
    case TRAINHOST_TYPE_FLOAT: return value.is_number() ? "" : "must be a number";
    case TRAINHOST_TYPE_STRING:
      if (!value.is_string()) return "must be text";
      if (value.get_ref<const std::string&>().find('\0') != std::string::npos) {
        return "must be text without a NUL character";
      }
      return check_choice(value, choices);
    case TRAINHOST_TYPE_LIST:
      if (value.is_primitive()) value = Json::array({value});
      return value.is_array() ? "" : "must be a list such as [1, 2] or [\"a\", \"b\"]";
    case TRAINHOST_TYPE_OBJECT:
      return value.is_object() ? "" : "must be a JSON object such as {\"name\": 1}";
    default: return "";
  }
}

}  // namespace trainhost

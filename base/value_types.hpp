// Type checks shared by the run file's keys and the plugins' options. Types are TRAINHOST_TYPE_*.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.hpp"

namespace trainhost {

/// "int", "text": for listings.
const char* type_name(uint32_t type);
uint32_t type_named(std::string_view name);

/// What text typed on a command line means for that type. Text that does not fit stays a string,
/// for `check_type` to refuse.
Json value_from_text(std::string_view text, uint32_t type);

/// A value typed on the command line, which gets its type from the option that it is for.
Json as_untyped(const std::string& text);
/// The text inside such a value; null for any other.
const std::string* untyped_text(const Json& value);

/// Converts `value` to the type where nothing is lost (3.0 to 3, "a" to ["a"]), and returns what is
/// wrong with it otherwise: "must be a whole number". `choices` is "a|b" or null. Null always fits.
std::string check_type(Json& value, uint32_t type, const char* choices);

}  // namespace trainhost

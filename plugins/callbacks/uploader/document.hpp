// Reading the versioned JSON documents that lie beside checkpoints.
#pragma once

#include <string>
#include <string_view>
#include <trainhost/cpp/error.hpp>

#include "support/json.hpp"

namespace trainhost::uploader {

inline constexpr int document_format = 1;

/// Returns `read(json)`. A missing or mistyped field throws an InputError that names `origin`.
template <class Read>
auto read_document(std::string_view text, const std::string& origin, Read read) {
  const Json json = parse_json(text, origin);
  try {
    if (json.at("format") != document_format) {
      throw InputError(origin +
                       " has a format that this version of trainhost does not know. Use "
                       "the version that wrote it, or a later one");
    }
    return read(json);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError(origin + " is not as trainhost writes it:" +
                     std::string(cause.substr(cause.find(']') + 1)));
  }
}

/// Json::get would take any double, even one that no integer can hold.
inline int64_t whole_number(const Json& value) {
  return static_cast<int64_t>(value.get_ref<const Json::number_unsigned_t&>());
}

}  // namespace trainhost::uploader

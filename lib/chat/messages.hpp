// A conversation from a row, checked and in the form that chat templates take.
#pragma once

#include <string>

#include "base/json.hpp"

namespace trainhost::chat {

/// A template prints a tool's members in the order of the file.
using OrderedJson = nlohmann::ordered_json;

/// From a list of messages with role and content, or with ShareGPT's from and value. Throws an
/// InputError with the cause alone; `key` names the column.
OrderedJson read_messages(const OrderedJson& value, const std::string& key);

/// The value itself, or what it spells if it is JSON in a text, as in a CSV cell.
OrderedJson parsed_if_text(const OrderedJson& value, const std::string& key);

inline bool is_assistant(const OrderedJson& message) { return message["role"] == "assistant"; }

}  // namespace trainhost::chat

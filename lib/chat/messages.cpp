#include "lib/chat/messages.hpp"

#include <algorithm>
#include <map>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace trainhost::chat {
namespace {

std::string read_role(const OrderedJson& given) {
  static const std::vector<std::string> roles = {"system", "user",      "assistant",
                                                 "tool",   "developer", "ipython"};
  static const std::map<std::string, std::string> of_sharegpt = {
      {"human", "user"}, {"gpt", "assistant"}, {"observation", "tool"}};
  if (!given.is_string()) throw InputError("has no role. Give it one, such as user or assistant");
  std::string role = to_lower(trim(given.get_ref<const std::string&>()));
  if (of_sharegpt.contains(role)) return of_sharegpt.at(role);
  if (std::ranges::count(roles, role) > 0) return role;
  const std::string nearest = suggest(role, roles);
  throw input_error("has the unknown role {:.40}{}", given.dump(),
                    nearest.empty() ? ". Use system, user, assistant or tool" : nearest);
}

/// A list of parts becomes their text, as a template for text alone would print the list.
OrderedJson read_content(const OrderedJson& content) {
  if (content.is_string() || content.is_null()) return content;
  if (!content.is_array())
    throw input_error("has {:.40} where its text should be. Put it in quotes", content.dump());
  std::string text;
  for (const OrderedJson& part : content) {
    if (!part.contains("text") || !part["text"].is_string())
      throw InputError("has a part that is not text. Remove images and other media");
    text += part["text"].get<std::string>();
  }
  return text;
}

OrderedJson read_message(const OrderedJson& given) {
  if (!given.is_object())
    throw input_error(R"(is {:.40}. Write it like {{"role": "user", "content": "Hi"}})",
                      given.dump());
  OrderedJson message = OrderedJson::object();
  for (const auto& [key, value] : given.items()) {
    const std::string name = key == "from" ? "role" : key == "value" ? "content" : key;
    // A table gives every message all the members that any has.
    const bool is_absent = value.is_null() || (name == "tool_calls" && value.empty());
    if (!is_absent || name == "content") message[name] = value;
  }
  message["role"] = read_role(message.value("role", OrderedJson()));
  if (message.value("content", OrderedJson()).is_null() && !message.contains("tool_calls"))
    throw InputError("has no content. Give it some, or remove it");
  if (message.contains("content")) message["content"] = read_content(message["content"]);
  if (message.contains("tool_calls"))
    message["tool_calls"] = parsed_if_text(message["tool_calls"], "tool_calls");
  return message;
}

}  // namespace

OrderedJson parsed_if_text(const OrderedJson& value, const std::string& key) {
  if (!value.is_string()) return value;
  const auto& text = value.get_ref<const std::string&>();
  if (trim(text).empty()) return nullptr;
  parse_json(text, fmt::format("the text in \"{}\"", key));  // for its limits and its messages
  return OrderedJson::parse(text);
}

OrderedJson read_messages(const OrderedJson& value, const std::string& key) {
  const OrderedJson list = parsed_if_text(value, key);
  if (!list.is_array() || list.empty()) {
    throw input_error(
        "\"{}\" has {:.40} where a list of messages should be. Correct or remove the row", key,
        list.dump());
  }
  OrderedJson messages = OrderedJson::array();
  for (const OrderedJson& each : list) {
    try {
      messages.push_back(read_message(each));
    } catch (const InputError& error) {
      throw input_error("message {} of \"{}\" {}", messages.size() + 1, key, error.what());
    }
  }
  return messages;
}

}  // namespace trainhost::chat

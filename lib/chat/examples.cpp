#include "lib/chat/examples.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trainhost::chat {
namespace {

TokenIds read_integers(const OrderedJson& list, const std::string& key) {
  const auto fits = [](const OrderedJson& each) {
    return each.is_boolean() ||
           (each.is_number_integer() && std::abs(each.get<double>()) <= INT32_MAX);
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), fits))
    throw input_error("\"{}\" must be a list of whole numbers. Correct or remove the row", key);
  TokenIds integers;
  for (const OrderedJson& each : list)
    integers.push_back(each.is_boolean() ? each.get<bool>() : each.get<int32_t>());
  return integers;
}

/// A template without tool calls would teach an empty answer in their place.
void require_tool_calls(const OrderedJson& messages, const std::string& text) {
  for (const OrderedJson& message : messages) {
    for (const OrderedJson& call : message.value("tool_calls", OrderedJson())) {
      const OrderedJson& function = call.contains("function") ? call["function"] : call;
      if (!function.contains("name") || !function["name"].is_string())
        throw InputError(
            R"(a tool call has no name. Write {"function": {"name": ..., "arguments": ...}})");
      if (text.find(function["name"].get<std::string>()) != std::string::npos) continue;
      throw input_error(
          "the chat template leaves out the call of {}. Name a template with tools in "
          "chat_template_path",
          function["name"].dump());
    }
  }
}

}  // namespace

const OrderedJson& ExampleEncoder::cell(const OrderedJson& row, size_t column,
                                        bool is_required) const {
  static const OrderedJson absent;
  const std::string& key = recipe_.columns[column];
  if (row.contains(key) && !key.empty()) return row[key];
  if (!is_required) return absent;
  throw input_error("the row lacks \"{}\", which the first row has. Give all rows the same keys",
                    key);
}

std::string ExampleEncoder::text(const OrderedJson& row, size_t column, bool is_required) const {
  const OrderedJson& value = cell(row, column, is_required);
  if (value.is_string()) return value;
  if (value.is_null() && !is_required) return "";
  throw input_error("\"{}\" has {:.40} where text should be. Correct or remove the row",
                    recipe_.columns[column], value.dump());
}

TokenIds ExampleEncoder::ids_of(std::string_view text) {
  TokenIds ids;
  recipe_.is_conversation() ? encoder_->encode_bare(text, ids) : encoder_->encode(text, ids);
  return ids;
}

size_t ExampleEncoder::shared_ids(std::string_view start, const TokenIds& ids) {
  const TokenIds first = ids_of(start);
  return std::ranges::mismatch(first, ids).in2 - ids.begin();
}

Example ExampleEncoder::encode(const OrderedJson& row) {
  if (recipe_.form == Form::token_ids) return from_ids(row);
  return recipe_.is_conversation() ? from_conversation(row) : from_text(row);
}

Example ExampleEncoder::from_ids(const OrderedJson& row) const {
  enum Column : uint8_t { ids, labels, completion_mask, assistant_masks, attention_mask, count };
  Example example{read_integers(cell(row, ids), recipe_.columns[ids])};
  example.labels = example.ids;
  for (size_t column = labels; column < count; ++column) {
    const OrderedJson& list = cell(row, column, false);
    if (list.is_null() || (column == completion_mask && !recipe_.completion_only)) continue;
    const TokenIds values = read_integers(list, recipe_.columns[column]);
    if (values.size() != example.ids.size()) {
      throw input_error("\"{}\" has {} values for {} tokens. Give one for each token",
                        recipe_.columns[column], values.size(), example.ids.size());
    }
    if (column == attention_mask && !std::ranges::is_sorted(values, std::greater()))
      throw InputError("attention_mask hides a token before the last. Pad on the right");
    for (size_t i = 0; i < values.size(); ++i) {
      if (column == labels || values[i] == 0)
        example.labels[i] = column == labels ? values[i] : no_label;
    }
  }
  return example;
}

Example ExampleEncoder::from_text(const OrderedJson& row) {
  const bool has_prompt = recipe_.form == Form::completion;
  const std::string prompt = has_prompt ? text(row, 0) : "";
  std::string rest = text(row, has_prompt ? 1 : 0);
  if (!rest.ends_with(recipe_.eos_text)) rest += recipe_.eos_text;
  Example example{ids_of(prompt + rest)};
  example.labels = example.ids;
  if (has_prompt && recipe_.completion_only)
    std::fill_n(example.labels.begin(), shared_ids(prompt, example.ids), no_label);
  return example;
}

Conversation ExampleEncoder::read_conversation(const OrderedJson& row, size_t& prompt_size) const {
  Conversation conversation;
  OrderedJson& messages = conversation.messages;
  const auto add = [&](const char* role, const std::string& content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  if (recipe_.form == Form::instruction) {
    const std::string input = text(row, 2, false), system = text(row, 3, false);
    if (!system.empty()) add("system", system);
    add("user", text(row, 0) + (input.empty() ? "" : "\n\n" + input));
    prompt_size = messages.size();
    add("assistant", text(row, 1));
  } else {
    messages = read_messages(cell(row, 0), recipe_.columns[0]);
  }
  if (recipe_.form == Form::chat_completion) {
    prompt_size = messages.size();
    if (cell(row, 1).is_string()) {
      add("assistant", text(row, 1));
    } else {
      for (const OrderedJson& each : read_messages(cell(row, 1), recipe_.columns[1]))
        messages.push_back(each);
    }
  }
  if (std::none_of(messages.begin() + static_cast<int64_t>(prompt_size), messages.end(),
                   is_assistant))
    throw InputError("the conversation has no assistant turn to learn. Add one, or remove the row");

  const auto optional = [&](const char* key) {
    return parsed_if_text(row.value(key, OrderedJson()), key);
  };
  const OrderedJson tools = optional("tools"), keywords = optional("chat_template_kwargs");
  if ((!tools.is_null() && !tools.is_array()) || (!keywords.is_null() && !keywords.is_object()))
    throw InputError("tools must be a list, and chat_template_kwargs an object. Correct the row");
  if (!tools.empty()) conversation.variables["tools"] = tools;
  if (!keywords.empty()) conversation.variables.update(keywords);
  return conversation;
}

Example ExampleEncoder::from_conversation(const OrderedJson& row) {
  const ChatFormat& format = *recipe_.format;
  size_t prompt_size = 0;
  Conversation conversation = read_conversation(row, prompt_size);
  const jinja::Rendering whole = format.render(conversation);
  require_tool_calls(conversation.messages, whole.text);
  const std::string_view text = whole.text;
  Example example{ids_of(text)};
  const TokenIds& ids = example.ids;
  example.labels = recipe_.assistant_only ? TokenIds(ids.size(), no_label) : ids;
  for (const Span span :
       recipe_.assistant_only ? format.assistant_spans(conversation, whole) : std::vector<Span>()) {
    // A token that lies across either end is learned.
    const TokenIds through = ids_of(text.substr(0, span.end));
    const auto [own_end, end] = std::ranges::mismatch(through, ids);
    const size_t last =
        std::min<size_t>(end - ids.begin() + (own_end != through.end()), ids.size());
    for (size_t i = shared_ids(text.substr(0, span.begin), ids); i < last && span.begin < span.end;
         ++i)
      example.labels[i] = ids[i];
  }
  const bool ends_with_answer = is_assistant(conversation.messages.back());
  if (prompt_size > 0 && recipe_.completion_only) {
    OrderedJson& messages = conversation.messages;
    messages.erase(messages.begin() + static_cast<int64_t>(prompt_size), messages.end());
    std::fill_n(example.labels.begin(), shared_ids(format.render(conversation, true).text, ids),
                no_label);
  }
  if (!format.end_token() && ends_with_answer) {
    example.ids.push_back(*recipe_.eos_id);
    example.labels.push_back(*recipe_.eos_id);
  }
  return example;
}

}  // namespace trainhost::chat

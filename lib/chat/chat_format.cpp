#include "lib/chat/chat_format.hpp"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <ranges>

#include "base/text.hpp"

namespace trainhost::chat {
namespace {

/// Stands for a message's words. Its ends are characters of private use, which no text shares.
constexpr std::string_view marker = "\U000F0000words\U000F0000";

size_t common_prefix(std::string_view one, std::string_view other) {
  size_t size = std::ranges::mismatch(one, other).in1 - one.begin();
  while (size < one.size() && size > 0 && (one[size] & 0xC0) == 0x80) --size;
  return size;
}

Conversation first_messages(const Conversation& whole, size_t count) {
  Conversation part = whole;
  part.messages.erase(part.messages.begin() + static_cast<int64_t>(count), part.messages.end());
  return part;
}

OrderedJson marked_turn() { return {{"role", "assistant"}, {"content", marker}}; }

}  // namespace

Json read_special_tokens(const fs::path& folder, const TokenizerChanges& changes) {
  Json config = read_tokenizer_config(folder);
  config.update(changes.special_tokens);
  Json tokens = Json::object();
  for (const auto& [key, value] : config.items()) {
    const Json& text = value.contains("content") ? value["content"] : value;
    if (key.ends_with("_token") && text.is_string()) tokens[key] = text;
  }
  if (tokens.contains("eos_token")) return tokens;
  // GPT-2's own files leave them to the tokenizer's class.
  for (const char* key : {"bos_token", "eos_token", "unk_token"})
    tokens.emplace(key, "<|endoftext|>");
  return tokens;
}

ChatFormat::ChatFormat(const fs::path& folder, const TokenizerChanges& changes,
                       const Tokenizer& tokenizer, std::time_t now, std::string_view advice)
    : special_tokens_(read_special_tokens(folder, changes)), now_(now) {
  std::map<std::string, ChatTemplateText> texts;
  if (changes.chat_template) texts["default"] = *changes.chat_template;
  if (texts.empty()) texts = read_chat_templates(folder);
  if (!texts.contains("default"))
    throw input_error("the tokenizer in {} has no chat template. {}", folder.string(), advice);
  for (const auto& [name, source] : texts) {
    if (name != "default" && name != "tool_use") continue;
    checksum_ = crc32c::Extend(checksum_, reinterpret_cast<const uint8_t*>(source.text.data()),
                               source.text.size());
    prints_date_ |= source.text.find("strftime_now") != std::string::npos;
    try {
      templates_.emplace(name, Named{jinja::Template(source.text), source.origin});
    } catch (const InputError& error) {
      throw input_error("{}, {}. Correct it, or name another in chat_template_path", source.origin,
                        error.what());
    }
  }
  find_end_of_turn(tokenizer);
}

void ChatFormat::find_end_of_turn(const Tokenizer& tokenizer) {
  const OrderedJson question = {{"role", "user"}, {"content", "Hello"}};
  const std::string text = render({OrderedJson::array({question, marked_turn()})}).text;
  const size_t words = text.rfind(marker);
  if (words == std::string::npos) {
    throw input_error("{} leaves out what the assistant says. Name another in chat_template_path",
                      templates_.at("default").origin);
  }
  closing_ = text.substr(words + marker.size());
  for (size_t from = 0; from < closing_.size();) {
    auto match = tokenizer.raw_tokens.find(closing_, from);
    const auto other = tokenizer.normalized_tokens.find(closing_, from);
    if (other && (!match || other->begin < match->begin)) match = other;
    if (!match) break;
    from = match->end;
    const std::string_view token =
        trim(std::string_view(closing_).substr(match->begin, from - match->begin));
    if (token.empty()) continue;
    end_of_turn_ = token;
    end_token_ = match->id;
    return;
  }
}

const ChatFormat::Named& ChatFormat::template_for(const Conversation& conversation) const {
  const bool uses_tools =
      conversation.variables.contains("tools") && templates_.contains("tool_use");
  return templates_.at(uses_tools ? "tool_use" : "default");
}

jinja::Rendering ChatFormat::render(const Conversation& conversation,
                                    bool add_generation_prompt) const {
  OrderedJson variables = special_tokens_;
  variables["tools"] = variables["documents"] = nullptr;
  variables.update(conversation.variables);
  variables["messages"] = conversation.messages;
  variables["add_generation_prompt"] = add_generation_prompt;
  const Named& chosen = template_for(conversation);
  try {
    return chosen.parsed.render(variables, now_);
  } catch (const InputError& error) {
    throw input_error("the chat template ({}), {}. Correct the conversation, or the template",
                      chosen.origin, error.what());
  }
}

/// The end of the turn whose words end at `from`, with the white space that closes it.
size_t ChatFormat::through_end_of_turn(std::string_view whole, size_t from) const {
  const size_t token = end_of_turn_.empty() ? std::string::npos : whole.find(end_of_turn_, from);
  if (token == std::string::npos) return from + common_prefix(whole.substr(from), closing_);
  const size_t end = token + end_of_turn_.size();
  const std::string after = closing_.substr(closing_.find(end_of_turn_) + end_of_turn_.size());
  return end + common_prefix(whole.substr(end), after.substr(0, after.find_first_not_of(" \n")));
}

/// For a template that marks nothing. A turn runs from the prompt that would ask for it to the end
/// of the conversation that stops with it.
Span ChatFormat::find_turn(const Conversation& conversation, size_t index,
                           std::string_view whole) const {
  const Conversation before = first_messages(conversation, index);
  const std::string prompt = index == 0 ? "" : render(before, true).text;
  const std::string through = render(first_messages(conversation, index + 1)).text;
  if (index > 0 && whole.starts_with(through) && through.starts_with(prompt))
    return {prompt.size(), through.size()};

  // The template writes a turn in another way once more follow, so other words are put in its
  // place.
  Conversation marked = conversation;
  marked.messages[index] = marked_turn();
  const std::string other = render(marked).text;
  const size_t words = other.find(marker);
  const size_t same = common_prefix(whole, other);
  const std::string header =
      index == 0 ? "" : prompt.substr(common_prefix(prompt, render(before).text));
  size_t begin = header.empty() ? std::string::npos : whole.substr(0, same).rfind(header);
  const bool is_own_header =
      begin != std::string::npos && begin == other.rfind(header, words) &&
      (end_of_turn_.empty() || whole.find(end_of_turn_, begin + header.size()) >= same);
  begin = is_own_header ? begin + header.size() : same;
  if (words == std::string::npos || (!is_own_header && same != words)) {
    throw input_error(
        "the assistant's words of message {} cannot be told apart in what {} writes. Put {{% "
        "generation %}} and {{% endgeneration %}} around them, and name that template in "
        "chat_template_path",
        index + 1, template_for(conversation).origin);
  }
  if (index + 1 == conversation.messages.size()) return {begin, whole.size()};
  const std::string_view after = std::string_view(other).substr(words + marker.size());
  const size_t shared =
      std::ranges::mismatch(whole.substr(begin) | std::views::reverse, after | std::views::reverse)
          .in2 -
      after.rbegin();
  return {begin,
          through_end_of_turn(whole, shared == after.size() ? whole.size() - shared : begin)};
}

std::vector<Span> ChatFormat::assistant_spans(const Conversation& conversation,
                                              const jinja::Rendering& whole) const {
  std::vector<Span> spans = whole.generated;
  const std::string_view text = whole.text;
  // A model that does not learn the end of its turn never stops.
  for (Span& span : spans) {
    if (!end_of_turn_.empty() &&
        trim(text.substr(span.end, closing_.size())).starts_with(end_of_turn_))
      span.end = text.find(end_of_turn_, span.end) + end_of_turn_.size();
  }
  if (template_for(conversation).parsed.marks_generation()) return spans;
  for (size_t index = 0; index < conversation.messages.size(); ++index) {
    if (is_assistant(conversation.messages[index]))
      spans.push_back(find_turn(conversation, index, text));
  }
  return spans;
}

}  // namespace trainhost::chat

// One row as tokens and labels, by the rules of TRL's SFTTrainer.
#pragma once

#include "lib/chat/chat_format.hpp"

namespace trainhost::chat {

inline constexpr int32_t no_label = -100;

struct Example {
  TokenIds ids;
  TokenIds labels;  ///< each id again, or no_label
};

/// The forms of a row. Each has the names of its columns in Recipe::columns, in this order.
enum class Form : uint8_t {
  token_ids,        ///< input_ids, labels, completion_mask, assistant_masks, attention_mask
  text,             ///< text
  completion,       ///< prompt, completion
  chat,             ///< messages
  chat_completion,  ///< prompt, completion
  instruction       ///< instruction, output, input, system
};

/// All that decides an example, besides its row. Threads may share one.
struct Recipe {
  Form form = Form::text;
  std::vector<std::string> columns;  ///< "" for one that the file lacks
  bool completion_only = false, assistant_only = false;
  std::optional<Tokenizer> tokenizer;
  std::string eos_text;
  std::optional<int32_t> eos_id;
  std::optional<ChatFormat> format;

  [[nodiscard]] bool is_conversation() const { return form >= Form::chat; }
};

/// For one thread. Throws an InputError with the cause alone.
class ExampleEncoder {
 public:
  explicit ExampleEncoder(const Recipe& recipe) : recipe_(recipe) {
    if (recipe.tokenizer) encoder_.emplace(*recipe.tokenizer);
  }

  [[nodiscard]] Example encode(const OrderedJson& row);

 private:
  [[nodiscard]] const OrderedJson& cell(const OrderedJson& row, size_t column,
                                        bool is_required = true) const;
  [[nodiscard]] std::string text(const OrderedJson& row, size_t column,
                                 bool is_required = true) const;
  [[nodiscard]] TokenIds ids_of(std::string_view text);
  /// How many of `ids` are also the first ids of `start`.
  [[nodiscard]] size_t shared_ids(std::string_view start, const TokenIds& ids);

  [[nodiscard]] Example from_ids(const OrderedJson& row) const;
  [[nodiscard]] Example from_text(const OrderedJson& row);
  /// The first `prompt_size` messages are the prompt.
  [[nodiscard]] Conversation read_conversation(const OrderedJson& row, size_t& prompt_size) const;
  [[nodiscard]] Example from_conversation(const OrderedJson& row);

  const Recipe& recipe_;
  std::optional<Encoder> encoder_;
};

}  // namespace trainhost::chat

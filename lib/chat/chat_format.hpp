// How a model's conversations are written: its templates, and the token that ends a turn.
#pragma once

#include "lib/chat/messages.hpp"
#include "lib/jinja/template.hpp"
#include "lib/pretrained/chat_templates.hpp"
#include "lib/tokenizer/tokenizer.hpp"

namespace trainhost::chat {

using jinja::Span;

struct Conversation {
  OrderedJson messages = OrderedJson::array();
  OrderedJson variables = OrderedJson::object();  ///< the tools, and chat_template_kwargs
};

/// tokenizer_config.json with the run's changes. Each special token is plain text, and eos_token
/// is there if the tokenizer has one.
Json read_special_tokens(const fs::path& folder, const TokenizerChanges& changes);

/// Threads may share one. Errors name the template's file and line.
class ChatFormat {
 public:
  /// Throws an InputError that ends with `advice` if there is no template. `now` is the date that a
  /// template may print.
  ChatFormat(const fs::path& folder, const TokenizerChanges& changes, const Tokenizer& tokenizer,
             std::time_t now, std::string_view advice);

  /// As apply_chat_template.
  [[nodiscard]] jinja::Rendering render(const Conversation& conversation,
                                        bool add_generation_prompt = false) const;
  /// What the assistant writes in `whole`, each turn through the token that ends it.
  [[nodiscard]] std::vector<Span> assistant_spans(const Conversation& conversation,
                                                  const jinja::Rendering& whole) const;

  /// The first special token after the assistant's last words, if the template writes one.
  [[nodiscard]] std::optional<int32_t> end_token() const { return end_token_; }
  [[nodiscard]] uint32_t checksum() const { return checksum_; }
  [[nodiscard]] bool prints_date() const { return prints_date_; }

 private:
  struct Named {
    jinja::Template parsed;
    std::string origin;
  };

  [[nodiscard]] const Named& template_for(const Conversation& conversation) const;
  void find_end_of_turn(const Tokenizer& tokenizer);
  [[nodiscard]] Span find_turn(const Conversation& conversation, size_t index,
                               std::string_view whole) const;
  [[nodiscard]] size_t through_end_of_turn(std::string_view whole, size_t from) const;

  std::map<std::string, Named> templates_;
  OrderedJson special_tokens_ = OrderedJson::object();
  std::time_t now_;
  uint32_t checksum_ = 0;
  bool prints_date_ = false;
  std::optional<int32_t> end_token_;
  std::string end_of_turn_;  ///< its text
  std::string closing_;      ///< all that follows the assistant's last words
};

}  // namespace trainhost::chat

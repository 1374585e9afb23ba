// A tokenizer's chat templates and special tokens, and what a run puts in their place.
#pragma once

#include <optional>

#include "lib/pretrained/folder.hpp"

namespace trainhost {

struct ChatTemplateText {
  std::string text;
  std::string origin;  ///< for messages
};

struct TokenizerChanges {
  /// `setting` gives the value of a key of the run.
  static TokenizerChanges read(const std::function<Json(const char* key)>& setting);

  std::optional<ChatTemplateText> chat_template;
  Json special_tokens = Json::object();  ///< by their keys in tokenizer_config.json

  /// To the files that are saved.
  void apply(Files& files) const;
};

/// By name, with "default" for the usual one. Empty if the folder has none.
std::map<std::string, ChatTemplateText> read_chat_templates(const fs::path& folder);

}  // namespace trainhost

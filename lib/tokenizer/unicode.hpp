// The Unicode that a tokenizer needs. All text here is valid UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost {

struct Character {
  int32_t code = -1;  ///< -1 at the end of the text
  size_t bytes = 0;

  [[nodiscard]] bool is_space() const;
  /// Whether \w matches it.
  [[nodiscard]] bool is_in_word() const;
};

Character first_character(std::string_view text);
Character last_character(std::string_view text);

/// The characters as a reader sees them: each with its accents and joined emoji.
std::vector<std::string_view> graphemes(std::string_view text);
std::string lowered(std::string_view text);

struct NormalForm {
  bool composed = true;     ///< NFC and NFKC
  bool compatible = false;  ///< NFKC and NFKD
};

std::string normalize(std::string_view text, NormalForm form);

}  // namespace trainhost

// Tokens such as <|endoftext|>, which are cut out of the text before anything else happens to it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost {

struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool single_word = false;  ///< it does not count inside a longer word
  bool strips_left = false;  ///< it swallows the white space before it
  bool strips_right = false;
};

class AddedTokens {
 public:
  struct Match {
    size_t begin;
    size_t end;
    int32_t id;
  };

  void add(AddedToken token);

  /// The leftmost token from the offset `from`, and the longest of those that start there.
  [[nodiscard]] std::optional<Match> find(std::string_view text, size_t from) const;

 private:
  [[nodiscard]] const AddedToken* longest_at(std::string_view text) const;

  std::vector<AddedToken> sorted_;
  std::array<bool, 256> starts_a_token_{};
};

}  // namespace trainhost

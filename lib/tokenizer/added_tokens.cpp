#include "lib/tokenizer/added_tokens.hpp"

#include <algorithm>
#include <span>

#include "lib/tokenizer/unicode.hpp"

namespace trainhost {

void AddedTokens::add(AddedToken token) {
  if (token.text.empty()) return;
  starts_a_token_[static_cast<uint8_t>(token.text[0])] = true;
  const auto place = std::ranges::lower_bound(sorted_, token.text, {}, &AddedToken::text);
  sorted_.insert(place, std::move(token));
}

const AddedToken* AddedTokens::longest_at(std::string_view text) const {
  // Walks the sorted list like a trie: each byte narrows the candidates.
  const AddedToken* longest = nullptr;
  std::span candidates = sorted_;
  for (size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    const auto byte_at_depth = [depth](const AddedToken& token) {
      return depth < token.text.size() ? int{static_cast<uint8_t>(token.text[depth])} : -1;
    };
    candidates = std::ranges::equal_range(candidates, int{static_cast<uint8_t>(text[depth])}, {},
                                          byte_at_depth);
    if (!candidates.empty() && candidates[0].text.size() == depth + 1) longest = candidates.data();
  }
  return longest;
}

std::optional<AddedTokens::Match> AddedTokens::find(std::string_view text, size_t from) const {
  for (size_t begin = from; begin < text.size(); ++begin) {
    if (!starts_a_token_[static_cast<uint8_t>(text[begin])]) continue;
    const AddedToken* token = longest_at(text.substr(begin));
    if (token == nullptr) continue;
    size_t end = begin + token->text.size();
    const auto before = [&] { return last_character(text.substr(0, begin)); };
    const auto after = [&] { return first_character(text.substr(end)); };
    if (token->single_word && (before().is_in_word() || after().is_in_word())) {
      begin = end - 1;
      continue;
    }
    while (token->strips_left && begin > from && before().is_space()) begin -= before().bytes;
    while (token->strips_right && after().is_space()) end += after().bytes;
    return Match{begin, end, token->id};
  }
  return std::nullopt;
}

}  // namespace trainhost

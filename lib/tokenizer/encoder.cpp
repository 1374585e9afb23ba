// Runs text through a tokenizer's stages.
#include "lib/tokenizer/tokenizer.hpp"

namespace trainhost {
namespace {

constexpr size_t most_known_words = 1 << 16;
constexpr size_t longest_known_word = 64;

/// Appends the ids of the added tokens in `text`, and hands what lies between them to `rest`.
template <class Rest>
void cut_at(const AddedTokens& tokens, std::string_view text, TokenIds& ids, const Rest& rest) {
  size_t done = 0;
  while (const auto match = tokens.find(text, done)) {
    rest(text.substr(done, match->begin - done));
    ids.push_back(match->id);
    done = match->end;
  }
  rest(text.substr(done));
}

}  // namespace

std::string Tokenizer::normalized(std::string_view text) const {
  std::string result(text);
  for (const NormalForm form : normal_forms) result = normalize(result, form);
  return result;
}

void Encoder::encode(std::string_view text, TokenIds& ids) {
  ids.insert(ids.end(), tokenizer_.prefix.begin(), tokenizer_.prefix.end());
  cut_at(tokenizer_.raw_tokens, text, ids, [&](std::string_view raw) {
    cut_at(tokenizer_.normalized_tokens, tokenizer_.normalized(raw), ids,
           [&](std::string_view plain) { split(plain, 0, ids); });
  });
  ids.insert(ids.end(), tokenizer_.suffix.begin(), tokenizer_.suffix.end());
}

void Encoder::split(std::string_view text, size_t step, TokenIds& ids) {
  if (text.empty()) return;
  if (step == tokenizer_.splits.size()) {
    encode_word(text, ids);
    return;
  }
  const SplitStep& rule = tokenizer_.splits[step];
  std::string spaced;
  if (rule.adds_prefix_space && text[0] != ' ') text = spaced.append(1, ' ').append(text);
  size_t done = 0;
  while (const auto match =
             rule.pattern ? rule.pattern->find(text, done, scratch_) : std::nullopt) {
    const size_t begin = match->data() - text.data();
    if (rule.keeps_the_rest) split(text.substr(done, begin - done), step + 1, ids);
    if (rule.keeps_matches) split(*match, step + 1, ids);
    done = begin + match->size();
  }
  if (rule.keeps_the_rest) split(text.substr(done), step + 1, ids);
}

void Encoder::encode_word(std::string_view word, TokenIds& ids) {
  if (const auto known = known_words_.find(word); known != known_words_.end()) {
    for (const int32_t id : known->second) ids.push_back(id);
    return;
  }
  const auto start = std::ssize(ids);
  tokenizer_.bpe.encode(word, ids);
  if (word.size() > longest_known_word) return;
  if (known_words_.size() == most_known_words) known_words_.clear();
  known_words_.emplace(word, TokenIds(ids.begin() + start, ids.end()));
}

}  // namespace trainhost

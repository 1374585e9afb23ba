// Runs text through a tokenizer's stages.
#include <boost/algorithm/string/replace.hpp>

#include "lib/tokenizer/tokenizer.hpp"

namespace trainhost {
namespace {

constexpr size_t most_known_words = 1 << 16;
constexpr size_t longest_known_word = 64;

/// Appends the ids of the added tokens in `text`, and hands what lies between them to `rest`, with
/// whether that is the start of the text.
template <class Rest>
void cut_at(const AddedTokens& tokens, std::string_view text, TokenIds& ids, const Rest& rest) {
  size_t done = 0;
  while (const auto match = tokens.find(text, done)) {
    rest(text.substr(done, match->begin - done), done == 0);
    ids.push_back(match->id);
    done = match->end;
  }
  rest(text.substr(done), done == 0);
}

}  // namespace

std::string Tokenizer::normalized(std::string_view text, Pattern::Scratch& scratch) const {
  std::string result(text);
  for (const Normalizer& normalizer : normalizers) result = normalizer(result, scratch);
  return result;
}

void Encoder::encode(std::string_view text, TokenIds& ids) {
  ids.insert(ids.end(), tokenizer_.prefix.begin(), tokenizer_.prefix.end());
  encode_bare(text, ids);
  ids.insert(ids.end(), tokenizer_.suffix.begin(), tokenizer_.suffix.end());
}

void Encoder::encode_bare(std::string_view text, TokenIds& ids) {
  cut_at(tokenizer_.raw_tokens, text, ids, [&](std::string_view raw, bool starts_text) {
    cut_at(tokenizer_.normalized_tokens, tokenizer_.normalized(raw, scratch_), ids,
           [&](std::string_view plain, bool starts_raw) {
             split(plain, 0, starts_text && starts_raw, ids);
           });
  });
}

void Encoder::split(std::string_view text, size_t step, bool is_first, TokenIds& ids) {
  if (text.empty()) return;
  if (step == tokenizer_.splits.size()) {
    encode_word(text, ids);
    return;
  }
  using Joins = SplitStep::Joins;
  const SplitStep& rule = tokenizer_.splits[step];
  std::string spaced;
  if (rule.space != " ")
    text = spaced = boost::replace_all_copy(std::string(text), " ", rule.space);
  const bool wants_prefix = rule.prefix == SplitStep::Prefix::always ||
                            (rule.prefix == SplitStep::Prefix::first && is_first);
  if (wants_prefix && !text.starts_with(rule.space)) text = spaced = rule.space + std::string(text);

  size_t done = 0, searched = 0;
  const auto cut = [&](size_t end, bool is_kept) {
    if (is_kept) split(text.substr(done, end - done), step + 1, is_first && done == 0, ids);
    done = end;
  };
  while (const auto match =
             rule.pattern ? rule.pattern->find(text, searched, scratch_) : std::nullopt) {
    const size_t begin = match->data() - text.data();
    searched = begin + match->size();
    if (rule.match_joins != Joins::previous) cut(begin, rule.keeps_the_rest);
    if (rule.match_joins != Joins::next) cut(searched, rule.keeps_matches);
  }
  cut(text.size(), rule.keeps_the_rest);
}

void Encoder::encode_word(std::string_view word, TokenIds& ids) {
  if (const auto known = known_words_.find(word); known != known_words_.end()) {
    for (const int32_t id : known->second) ids.push_back(id);
    return;
  }
  const auto start = std::ssize(ids);
  std::visit([&](const auto& model) { model.encode(word, ids); }, tokenizer_.model);
  if (word.size() > longest_known_word) return;
  if (known_words_.size() == most_known_words) known_words_.clear();
  known_words_.emplace(word, TokenIds(ids.begin() + start, ids.end()));
}

}  // namespace trainhost

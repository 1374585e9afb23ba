#include "lib/tokenizer/unigram.hpp"

#include <algorithm>
#include <ranges>

#include "base/errors.hpp"
#include "lib/tokenizer/unicode.hpp"

namespace trainhost {

Unigram::Unigram(const Json& model, TextMap<int32_t> vocabulary)
    : pieces_(std::move(vocabulary)), fallback_(model, pieces_) {
  constexpr double unknown_penalty = 10;
  for (const Json& entry : model.at("vocab").get_ref<const Json::array_t&>())
    scores_.push_back(entry.at(1));
  if (scores_.empty()) throw InputError("its vocabulary is empty");
  for (const auto& [piece, id] : pieces_) longest_ = std::max(longest_, piece.size());
  if (!model.value("unk_id", Json()).is_null()) unknown_id_ = token_id(model["unk_id"]);
  unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
}

std::vector<Unigram::Step> Unigram::best_steps(std::string_view word) const {
  std::vector<Step> steps(word.size() + 1);
  for (size_t start = 0, letter = 0; start < word.size(); start += letter) {
    const auto offer = [&](size_t size, int32_t id, double score) {
      Step& step = steps[start + size];
      score += steps[start].score;
      if (step.start == std::string_view::npos || score > step.score) step = {score, start, id};
    };
    const std::string_view rest = word.substr(start);
    letter = first_character(rest).bytes;
    if (!pieces_.contains(rest.substr(0, letter))) offer(letter, unknown_id_, unknown_score_);
    for (size_t size = letter; size <= longest_; size += first_character(rest.substr(size)).bytes) {
      if (const auto piece = pieces_.find(rest.substr(0, size)); piece != pieces_.end())
        offer(size, piece->second, scores_[piece->second]);
      if (size == rest.size()) break;
    }
  }
  return steps;
}

void Unigram::encode(std::string_view word, TokenIds& ids) const {
  const std::vector<Step> steps = best_steps(word);
  std::vector<std::string_view> reversed;
  for (size_t end = word.size(), start = 0; end > 0; end = start) {
    start = steps[end].start;
    // Unknown characters in a row make one piece.
    while (steps[end].id == unknown_id_ && start > 0 && steps[start].id == unknown_id_)
      start = steps[start].start;
    reversed.push_back(word.substr(start, end - start));
  }
  for (const std::string_view text : reversed | std::views::reverse) {
    if (const auto piece = pieces_.find(text); piece != pieces_.end()) {
      ids.push_back(piece->second);
    } else if (!fallback_.spell(text, ids)) {
      if (unknown_id_ < 0)
        throw input_error("the tokenizer has no token for {:.20}, and no unknown one. Remove it",
                          text);
      ids.push_back(unknown_id_);
    }
  }
}

}  // namespace trainhost

// SentencePiece's Unigram model: the likeliest way to cut a word into pieces.
#pragma once

#include "lib/tokenizer/vocabulary.hpp"

namespace trainhost {

class Unigram {
 public:
  /// From the "model" of tokenizer.json.
  Unigram(const Json& model, TextMap<int32_t> vocabulary);

  void encode(std::string_view word, TokenIds& ids) const;

 private:
  /// The last piece of the best path to some place in a word.
  struct Step {
    double score = 0;
    size_t start = std::string_view::npos;
    int32_t id = -1;
  };

  [[nodiscard]] std::vector<Step> best_steps(std::string_view word) const;

  TextMap<int32_t> pieces_;
  ByteFallback fallback_;
  std::vector<double> scores_;
  size_t longest_ = 0;
  int32_t unknown_id_ = -1;
  double unknown_score_ = 0;
};

}  // namespace trainhost

// Chooses a token from the logits, with transformers' logits processors in their order.
#pragma once

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>
#include <limits>
#include <span>
#include <unordered_set>

#include "plugins/tasks/generation/options.hpp"

namespace trainhost::generation {

class Sampler {
 public:
  /// The generator reads only 32 bits of its seed, so the halves are folded.
  Sampler(const Options& options, uint64_t seed)
      : options_(options), generator_(at::detail::createCPUGenerator(seed ^ (seed >> 32))) {}

  /// `tokens` are the prompt and those chosen so far.
  int64_t choose(const at::Tensor& logits, std::span<const int64_t> tokens, bool may_end) {
    const at::Tensor scores = at::empty(logits.sizes(), at::kFloat).copy_(logits);
    const std::span values(scores.data_ptr<float>(), scores.numel());
    penalize_repeats(values, tokens);
    forbid_repeated_ngrams(values, tokens);
    if (!may_end) {
      for (const int64_t id : options_.eos_token_ids) forbid(values, id);
    }
    if (!options_.do_sample) return std::ranges::max_element(values) - values.begin();

    scores.div_(options_.temperature);
    if (!std::isfinite(scores.max().item<float>())) {
      throw Error(
          "there is no token to draw, as the logits are not finite. Check that the training has "
          "not diverged, and that temperature is not next to 0");
    }
    keep_top_k(scores);
    keep_top_p(scores);
    keep_min_p(scores);
    return at::multinomial(scores.softmax(0), 1, false, generator_).item<int64_t>();
  }

 private:
  static constexpr float never = -std::numeric_limits<float>::infinity();

  static bool has(std::span<float> scores, int64_t id) {
    return id >= 0 && id < std::ssize(scores);
  }
  static void forbid(std::span<float> scores, int64_t id) {
    if (has(scores, id)) scores[id] = never;
  }

  void penalize_repeats(std::span<float> scores, std::span<const int64_t> tokens) const {
    if (options_.repetition_penalty == 1) return;
    const auto penalty = static_cast<float>(options_.repetition_penalty);
    for (const int64_t id : std::unordered_set(tokens.begin(), tokens.end())) {
      if (!has(scores, id)) continue;
      scores[id] = scores[id] < 0 ? scores[id] * penalty : scores[id] / penalty;
    }
  }

  void forbid_repeated_ngrams(std::span<float> scores, std::span<const int64_t> tokens) const {
    const auto size = static_cast<size_t>(options_.no_repeat_ngram_size);
    for (size_t start = 0; size > 0 && start + size <= tokens.size(); ++start) {
      if (std::ranges::equal(tokens.subspan(start, size - 1), tokens.last(size - 1)))
        forbid(scores, tokens[start + size - 1]);
    }
  }

  /// Ties with the last one stay.
  void keep_top_k(const at::Tensor& scores) const {
    if (options_.top_k == 0 || options_.top_k >= scores.numel()) return;
    scores.masked_fill_(scores < std::get<0>(scores.topk(options_.top_k))[-1], never);
  }

  /// Drops the least likely tokens while they sum to at most 1 - top_p, but never the last.
  void keep_top_p(const at::Tensor& scores) const {
    if (options_.top_p == 1) return;
    const at::Tensor left = (scores > never).nonzero().squeeze(1);  // after top_k, few to sort
    const auto [rising, order] = scores.index_select(0, left).sort();
    const at::Tensor is_dropped = rising.softmax(0).cumsum(0) <= 1 - options_.top_p;
    is_dropped[-1].zero_();
    scores.index_fill_(0, left.index_select(0, order.masked_select(is_dropped)), never);
  }

  void keep_min_p(const at::Tensor& scores) const {
    if (options_.min_p == 0) return;
    const at::Tensor probabilities = scores.softmax(0);
    scores.masked_fill_(probabilities < probabilities.max() * options_.min_p, never);
  }

  const Options& options_;
  at::Generator generator_;
};

}  // namespace trainhost::generation

// The settings of one generation, under the names and with the defaults of transformers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"

namespace trainhost::generation {

/// A JSON object of options, and where a message says that it came from.
struct Source {
  Json values;
  std::string origin;
};

struct Options {
  /// The caller's go on top of the model's, and null among them turns an option off. Throws an
  /// InputError for a bad value, and for a key that would change the result and is not implemented.
  Options(const Source& model, const Source& caller);

  std::optional<int64_t> max_new_tokens, max_length, min_new_tokens, min_length;
  std::optional<int64_t> bos_token_id;
  std::vector<int64_t> eos_token_ids;
  double repetition_penalty = 1;
  int64_t no_repeat_ngram_size = 0;

  bool do_sample = false;
  double temperature = 1, top_p = 1, min_p = 0;
  int64_t top_k = 0;
  std::optional<uint64_t> seed;

  std::vector<std::string> warnings;  ///< about those of the caller's that have no effect
};

/// The keys that count only with do_sample.
inline constexpr const char* sampling_keys[] = {"temperature", "top_k", "top_p", "min_p"};

}  // namespace trainhost::generation

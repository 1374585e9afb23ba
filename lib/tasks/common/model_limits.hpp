// The token ids and row lengths that the run's model can take.
#pragma once

#include <cstdint>
#include <trainhost/plugin.hpp>

namespace trainhost::tasks {

/// What the model's config allows; 0 where it does not say.
struct ModelLimits {
  int64_t vocabulary = 0;
  int64_t token_types = 0;
  int64_t positions = 0;         ///< the longest row, which scaled RoPE extends
  int64_t stated_positions = 0;  ///< as the config gives it

  static ModelLimits of(const Host& host);
  [[nodiscard]] bool is_language_model() const { return vocabulary > 0; }
  /// Throws an InputError with the cause alone; the caller adds the place.
  void check_token(int64_t id) const;
};

}  // namespace trainhost::tasks

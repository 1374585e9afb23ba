// Every key of the run file, defined once. Flags, --help, completion and the reference come from
// here.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

namespace trainhost {

enum KeyTrait : uint32_t {
  input_path = 1U << 0,    ///< looked up beside the run file first
  fixed_in_run = 1U << 1,  ///< a resumed run must keep it
  for_plugins = 1U << 2,   ///< only plugins act on it, so the host checks that one did
  output_path = 1U << 3,   ///< a local folder that the run writes to
  steers = 1U << 4,        ///< it changes the final weights, so it needs steps still to come
};

struct Key {
  const char* name;
  uint32_t type;
  const char* default_value;  ///< as typed after the flag; null for unset
  const char* help;
  uint32_t traits = 0;
  const char* choices = nullptr;
  double minimum = -std::numeric_limits<double>::infinity();
  double maximum = std::numeric_limits<double>::infinity();
};

struct KeyGroup {
  const char* title;
  std::span<const Key> keys;
};

std::span<const KeyGroup> key_groups();
const Key* find_key(std::string_view name);

/// A key of TrainingArguments or run_clm.py that trainhost does not act on.
struct ForeignKey {
  const char* name;
  /// Null if the key cannot change a result here. Otherwise it is refused with this advice, unless
  /// its value is null, false, 0, empty or `harmless_value`.
  const char* advice = nullptr;
  const char* harmless_value = nullptr;  ///< JSON
};

std::span<const ForeignKey> foreign_keys();
const ForeignKey* find_foreign_key(std::string_view name);

struct OldSpelling {
  const char* name;
  const char* current;
};
inline constexpr OldSpelling old_spellings[] = {{"evaluation_strategy", "eval_strategy"},
                                                {"no_cuda", "use_cpu"}};

}  // namespace trainhost

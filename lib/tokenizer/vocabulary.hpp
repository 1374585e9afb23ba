// What the models of tokenizer.json have in common.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/json.hpp"

namespace trainhost {

using TokenIds = std::vector<int32_t>;

/// A map that can be asked with a string_view.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};
template <class Mapped>
using TextMap = std::unordered_map<std::string, Mapped, TextHash, std::equal_to<>>;

/// A byte-level vocabulary writes a printable byte as itself, and the others as U+0100 and up.
/// This is the reverse; nullopt for a token with any other character.
std::optional<std::string> bytes_of(std::string_view token);

/// A token id from tokenizer.json. Throws InputError if it is none.
int32_t token_id(const Json& value);

/// The ids of a model's tokens, from its object or from Unigram's list.
TextMap<int32_t> read_vocabulary(const Json& model);

/// The tokens <0x00> to <0xFF>, which spell what the vocabulary lacks.
class ByteFallback {
 public:
  ByteFallback(const Json& model, const TextMap<int32_t>& vocabulary);

  /// False, with nothing appended, unless the model has a token for each byte.
  bool spell(std::string_view text, TokenIds& ids) const;

 private:
  std::array<int32_t, 256> ids_{};
};

}  // namespace trainhost

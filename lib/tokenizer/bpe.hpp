// Byte-pair encoding of one word.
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

class Bpe {
 public:
  /// From the "model" of tokenizer.json.
  explicit Bpe(const Json& model);

  /// Appends the ids of `word`, which is plain bytes.
  void encode(std::string_view word, TokenIds& ids) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t id;
  };

  void read_merges(const Json& merges, const TextMap<int32_t>& vocabulary);
  [[nodiscard]] const Merge* find_merge(int32_t left, int32_t right) const;
  [[nodiscard]] TokenIds spell(std::string_view word) const;

  std::array<int32_t, 256> byte_ids_{};  ///< -1 where the vocabulary lacks the byte
  std::unordered_map<uint64_t, Merge> merges_;
  TextMap<int32_t> whole_words_;  ///< taken without merging, under "ignore_merges"
  int32_t unknown_id_ = -1;
  bool fuses_unknown_ = false;
};

}  // namespace trainhost

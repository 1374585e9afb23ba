// Byte-pair encoding of one word.
#pragma once

#include "lib/tokenizer/vocabulary.hpp"

namespace trainhost {

class Bpe {
 public:
  /// From the "model" of tokenizer.json. Its symbols are bytes, or else characters.
  Bpe(const Json& model, const TextMap<int32_t>& vocabulary, bool is_byte_level);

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
  TextMap<int32_t> characters_;
  ByteFallback fallback_;
  int32_t unknown_id_ = -1;
  bool is_byte_level_;
  bool fuses_unknown_ = false;
};

}  // namespace trainhost

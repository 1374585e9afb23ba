#include "lib/tokenizer/bpe.hpp"

#include <algorithm>
#include <queue>

#include "base/errors.hpp"
#include "lib/tokenizer/unicode.hpp"

namespace trainhost {
namespace {

int32_t look_up(const TextMap<int32_t>& vocabulary, const std::string& token) {
  const auto entry = vocabulary.find(token);
  if (entry == vocabulary.end()) {
    throw input_error("it uses the token \"{}\", which its vocabulary lacks", token);
  }
  return entry->second;
}

uint64_t pair_key(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

}  // namespace

Bpe::Bpe(const Json& model, const TextMap<int32_t>& vocabulary, bool is_byte_level)
    : fallback_(model, vocabulary),
      is_byte_level_(is_byte_level),
      fuses_unknown_(model.value("fuse_unk", false)) {
  const bool takes_whole_words = model.value("ignore_merges", false);
  byte_ids_.fill(-1);
  for (const auto& [token, id] : vocabulary) {
    const std::optional<std::string> bytes = is_byte_level ? bytes_of(token) : token;
    if (!bytes || bytes->empty()) continue;
    if (bytes->size() == 1) byte_ids_[static_cast<uint8_t>(bytes->front())] = id;
    if (!is_byte_level && first_character(token).bytes == token.size()) characters_[token] = id;
    if (takes_whole_words) whole_words_[*bytes] = id;
  }
  if (const Json unknown = model.value("unk_token", Json()); !unknown.is_null()) {
    unknown_id_ = look_up(vocabulary, unknown.get<std::string>());
  }
  read_merges(model.at("merges"), vocabulary);
}

void Bpe::read_merges(const Json& merges, const TextMap<int32_t>& vocabulary) {
  merges_.reserve(merges.size());
  int32_t rank = 0;
  for (const Json& merge : merges) {
    std::string left;
    std::string right;
    if (merge.is_string()) {  // the older spelling, "a b"
      const auto& both = merge.get_ref<const std::string&>();
      if (both.starts_with("#version")) continue;
      left = both.substr(0, both.find(' '));
      right = both.substr(std::min(left.size() + 1, both.size()));
    } else {
      left = merge.at(0).get<std::string>();
      right = merge.at(1).get<std::string>();
    }
    // One at a time, so that the first missing token is the one that is named.
    const int32_t left_id = look_up(vocabulary, left);
    const int32_t right_id = look_up(vocabulary, right);
    merges_[pair_key(left_id, right_id)] = {rank++, look_up(vocabulary, left + right)};
  }
}

const Bpe::Merge* Bpe::find_merge(int32_t left, int32_t right) const {
  const auto entry = merges_.find(pair_key(left, right));
  return entry == merges_.end() ? nullptr : &entry->second;
}

TokenIds Bpe::spell(std::string_view word) const {
  TokenIds symbols;
  symbols.reserve(word.size());
  // As in the tokenizers library, an unknown token waits until a known symbol or the end. With no
  // such token, the symbol is dropped.
  bool owes_unknown = false;
  for (size_t size = 0; !word.empty(); word.remove_prefix(size)) {
    size = is_byte_level_ ? 1 : first_character(word).bytes;
    int32_t id = byte_ids_[static_cast<uint8_t>(word[0])];
    if (size > 1) {
      const auto entry = characters_.find(word.substr(0, size));
      id = entry == characters_.end() ? -1 : entry->second;
    }
    if (id < 0 && !is_byte_level_ && fallback_.spell(word.substr(0, size), symbols)) continue;
    if (owes_unknown && (id >= 0 || !fuses_unknown_)) symbols.push_back(unknown_id_);
    if (id >= 0) symbols.push_back(id);
    owes_unknown = id < 0 && unknown_id_ >= 0;
  }
  if (owes_unknown) symbols.push_back(unknown_id_);
  return symbols;
}

void Bpe::encode(std::string_view word, TokenIds& ids) const {
  if (const auto whole = whole_words_.find(word); whole != whole_words_.end()) {
    ids.push_back(whole->second);
    return;
  }
  // A linked list of symbols and a heap of the merges between neighbours keep a word of any length
  // at n log n. A candidate that an earlier merge has overtaken is skipped when it comes up.
  constexpr int32_t merged_away = -1;
  struct Candidate {
    int32_t rank;
    int64_t left;
    auto operator<=>(const Candidate&) const = default;
  };
  struct Links {
    int64_t previous;
    int64_t next;
  };
  TokenIds symbols = spell(word);
  const int64_t end = std::ssize(symbols);
  std::vector<Links> links(end);
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto merge_at = [&](int64_t left) {
    const bool has_pair = left >= 0 && symbols[left] != merged_away && links[left].next < end;
    return has_pair ? find_merge(symbols[left], symbols[links[left].next]) : nullptr;
  };
  const auto propose = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) candidates.push({merge->rank, left});
  };
  for (int64_t at = 0; at < end; ++at) {
    links[at] = {at - 1, at + 1};
    propose(at);
  }
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    const int64_t right = links[left].next;
    symbols[left] = merge->id;
    symbols[right] = merged_away;
    links[left].next = links[right].next;
    if (links[left].next < end) links[links[left].next].previous = left;
    propose(links[left].previous);
    propose(left);
  }
  for (int64_t at = 0; at < end; at = links[at].next) ids.push_back(symbols[at]);
}

}  // namespace trainhost

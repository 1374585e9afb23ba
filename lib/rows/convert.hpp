// Checks rows, tokenizes their text, and stores them.
#pragma once

#include <functional>
#include <string>

#include "lib/rows/layout.hpp"
#include "lib/rows/row_source.hpp"
#include "lib/rows/store.hpp"
#include "lib/tokenizer/tokenizer.hpp"

namespace trainhost::rows {

/// What shows only once all rows are seen.
struct Facts {
  int64_t rows_cut = 0;
  int64_t rows_without_targets = 0;
  std::vector<uint8_t> has_fractions;  ///< for each field

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Facts, rows_cut, rows_without_targets, has_fractions)
};

struct Conversion {
  const Layout& layout;
  const Tokenizer* tokenizer;  ///< if the layout tokenizes
  std::string place;           ///< "train.jsonl, line"
  int threads = 1;

  /// Converts chunks until `next` has none, and writes them in order.
  Facts run(const std::function<Chunk()>& next, StoreWriter& writer) const;
};

}  // namespace trainhost::rows

// Checks rows, tokenizes their text, and stores them.
#pragma once

#include <functional>

#include "lib/rows/row_source.hpp"
#include "lib/rows/store.hpp"
#include "lib/tasks/fields/layout.hpp"
#include "lib/tokenizer/tokenizer.hpp"

namespace trainhost::tasks {

/// What shows only once all rows are seen.
struct Totals {
  int64_t rows_cut = 0;
  int64_t rows_without_targets = 0;
  std::vector<uint8_t> has_fractions;  ///< for each field

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Totals, rows_cut, rows_without_targets, has_fractions)
};

struct Conversion {
  const Layout& layout;
  const Tokenizer* tokenizer;  ///< if the layout tokenizes
  const rows::FileInfo& file;
  int threads = 1;

  /// Converts chunks until `next` has none, and writes them in order.
  Totals run(const std::function<rows::Chunk()>& next, rows::StoreWriter& writer) const;
};

/// Runs a Conversion with the request's tokenizer and threads.
Totals convert_rows(const Request& request, const Layout& layout, const rows::FileInfo& file,
                    const std::function<rows::Chunk()>& next, rows::StoreWriter& writer);

}  // namespace trainhost::tasks

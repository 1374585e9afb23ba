// A CSV or TSV file as a source of rows.
#pragma once

#include <memory>
#include <optional>

#include "lib/rows/lines.hpp"
#include "lib/rows/row_source.hpp"

namespace trainhost::csv {

/// Whatever is unset is worked out from each file.
struct Options {
  char delimiter = 0;
  std::optional<bool> header;
  size_t skip_rows = 0;
  rows::NumberStyle numbers;
  std::function<void(const std::string&)> inform = [](const std::string& /*text*/) {};
};

/// The file is `text`, in UTF-8, and then the lines of `rest`.
std::unique_ptr<rows::RowSource> open_rows(std::string text, const std::string& path,
                                           const Options& options, const rows::HeaderHints& hints,
                                           std::optional<rows::LineReader> rest = {});

}  // namespace trainhost::csv

// From a file of rows to a data set; the part that the text and parquet plugins share.
#pragma once

#include <memory>
#include <trainhost/data.hpp>

#include "lib/rows/row_source.hpp"
#include "lib/rows/store.hpp"

namespace trainhost::rows {

class Reader {
 public:
  explicit Reader(Host host) : host_(host) {}

  /// `source_settings` is whatever besides the file decides the rows of the source.
  std::unique_ptr<Dataset> open(const trainhost_data_request& request,
                                const std::function<std::unique_ptr<RowSource>()>& open_source,
                                const Json& source_settings = {});

  /// The options that a plugin with a Reader must declare.
  static std::vector<trainhost_option> options();

 private:
  std::unique_ptr<Dataset> read(const trainhost_data_request& request, const DataFile& file,
                                RowSource& source, const Json& source_settings);

  Host host_;
  Json latest_key_;  ///< a file that is split in two is opened twice, and converted once
  std::shared_ptr<Store> latest_;
};

}  // namespace trainhost::rows

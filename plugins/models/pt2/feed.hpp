// Makes a graph's inputs from the data's columns.
#pragma once

#include <string>
#include <vector>

#include "lib/own_model/columns.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

class Feed {
 public:
  /// The program must outlive it. `chosen` is the option "columns".
  Feed(const Program& program, std::string origin, const Batch& sample, const Value& chosen);

  [[nodiscard]] const ColumnMatch& columns() const { return columns_; }

  /// The inputs in the types and row shapes of the export. Throws InputError if the graph is not
  /// valid for their sizes.
  [[nodiscard]] std::vector<at::Tensor> inputs(const Batch& batch) const;

  /// Why a batch of so many rows does not fit, all other axes being as exported; "" if it does.
  [[nodiscard]] std::string misfit_of_rows(int64_t rows) const;

  /// Refuses a split that will be cut into a batch for which the graph is not valid.
  void check_batch_sizes(const Host& host, const Split& split) const;

  [[nodiscard]] bool has_fixed_length() const;

 private:
  const Program* program_;
  std::string origin_;
  ColumnMatch columns_;
};

/// The sizes of the batches that a split is cut into: the usual one, and that of a shorter last.
std::vector<int64_t> batch_sizes(const Host& host, const Split& split);

}  // namespace trainhost::pt2

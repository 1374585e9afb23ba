// Reading a run's data while the model is built, so that what does not fit is refused early.
#pragma once

#include <functional>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "base/schema.hpp"

namespace trainhost {

Schema schema_of(const Split& split);

/// The first split that has rows. Throws an InputError if there is none.
const Split& first_split(const ModelContext& context);

/// `count` rows from `first`, wrapping around at the split's end.
Batch read_rows(const Split& split, int64_t first, int64_t count);

/// The first rows of the first split that has labels; an empty batch if none has.
Batch labelled_sample(const ModelContext& context);

/// Visits the rows in order. It stops after 1 GiB, so that a huge split does not delay the start.
void scan_rows(const Split& split,
               const std::function<void(const Batch& batch, int64_t first_row)>& visit);

/// It names the split, because one that was held out of a file numbers its rows anew.
std::string describe_row(const Split& split, int64_t index);

struct ExtremeRow {
  const Split* split = nullptr;
  int64_t index = 0;
  int64_t measure = 0;  ///< greater is more extreme
  std::string trait;    ///< "512 in input_ids"
};

/// The rows most likely to overrun a table or a size limit: those with each integer column's
/// greatest and most negative value, the longest text and, if asked, the shortest.
std::vector<ExtremeRow> find_extreme_rows(const ModelContext& context, bool with_shortest);

/// A shape without the axes of length 1, which say nothing of the layout.
std::vector<int64_t> squeezed(at::IntArrayRef shape);

}  // namespace trainhost

// Looking at a run's data while the model is built, so that a misfit is refused before training.
#pragma once

#include <ATen/ATen.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "model.hpp"

namespace trainhost {

/// How much of a split survey() reads, so that a huge one does not hold up the start.
inline constexpr size_t max_surveyed_bytes = size_t{1} << 30;

/// `count` rows from `first`, wrapping around at the split's end.
inline Batch read_rows(const Split& split, int64_t first, int64_t count) {
  std::vector<int64_t> indices(count);
  for (int64_t& index : indices) index = first++ % split.size;
  return split.read(indices);
}

inline const Split& first_split(const ModelContext& context) {
  for (const Split& split : context.splits) {
    if (split.size > 0) return split;
  }
  throw InputError("this model is fitted to the data, and the run has none. Set train_file");
}

/// The first rows of the first split that has labels; an empty batch if none has.
inline Batch labelled_sample(const ModelContext& context) {
  for (const Split& split : context.splits) {
    if (split.size == 0) continue;
    Batch batch = read_rows(split, 0, std::min<int64_t>(split.size, 16));
    if (batch.find("labels") != nullptr) return batch;
  }
  return {};
}

/// Calls `visit(batch, first_row)` on the split's rows, in order.
template <class Visit>
void survey(const Split& split, Visit visit) {
  constexpr int64_t rows_at_once = 256;
  size_t bytes = 0;
  for (int64_t first = 0; first < split.size && bytes < max_surveyed_bytes; first += rows_at_once) {
    const Batch batch = read_rows(split, first, std::min(rows_at_once, split.size - first));
    for (const NamedTensor& column : batch.columns) bytes += column.tensor.nbytes();
    visit(batch, first);
  }
}

/// It names the split, because one that was held out of a file numbers its rows anew.
inline std::string describe_row(const Split& split, int64_t index) {
  return split.name + " example " + std::to_string(index + 1) + " of " + split.path;
}

struct ExtremeRow {
  const Split* split = nullptr;
  int64_t index = 0;
  int64_t measure = 0;  ///< greater is more extreme
  std::string trait;    ///< "512 in input_ids"
};

/// The rows most likely to overrun a table or a size limit: those with each integer column's
/// greatest and most negative value, the longest text and, if asked, the shortest.
inline std::vector<ExtremeRow> find_extreme_rows(const ModelContext& context, bool with_shortest) {
  // Lengths sort first, so that a row of the wrong length is blamed for that.
  std::map<std::string, ExtremeRow, std::greater<>> found;
  for (const Split& split : context.splits) {
    const auto is_index = [](const NamedTensor& each) {
      // Bytes are pixels.
      return c10::isIntegralType(each.tensor.scalar_type(), false) &&
             each.tensor.element_size() > 1;
    };
    if (split.size == 0 || std::ranges::none_of(read_rows(split, 0, 1).columns, is_index)) continue;
    survey(split, [&](const Batch& batch, int64_t first_row) {
      const auto consider = [&](const std::string& what, const at::Tensor& values, int64_t sign) {
        if (values.numel() == 0) return;
        const auto [most, row] = (values * sign).reshape({batch.rows(), -1}).amax(1).max(0);
        const auto measure = most.item<int64_t>();
        ExtremeRow& record = found[what + std::to_string(sign)];
        if (record.split != nullptr && record.measure >= measure) return;
        record = {&split, first_row + row.item<int64_t>(), measure,
                  std::to_string(measure * sign) + what};
      };
      for (const NamedTensor& column : batch.columns) {
        if (!is_index(column) || column.name == "attention_mask") continue;
        const at::Tensor wide = column.tensor.to(at::kLong);
        consider(" in " + column.name, wide, 1);
        const at::Tensor values = wide.masked_fill(wide.eq(ignored_label), 0);
        if (values.lt(0).any().item<bool>()) consider(" in " + column.name, values, -1);
      }
      const at::Tensor* ids = batch.find("input_ids");
      if (ids == nullptr || ids->dim() != 2) return;
      const at::Tensor* mask = batch.find("attention_mask");
      const at::Tensor lengths =
          (mask != nullptr ? *mask : at::ones_like(*ids)).to(at::kLong).sum(1);
      consider(" tokens", lengths, 1);
      if (with_shortest) consider(" tokens", lengths, -1);
    });
  }
  std::vector<ExtremeRow> rows;
  rows.reserve(found.size());
  for (const auto& [what, row] : found) rows.push_back(row);
  return rows;
}

/// A whole number in the split's schema, or 0. The SDK has no JSON parser, and this needs none: a
/// quoted name before a colon can only be a key.
inline int64_t declared_number(const Split& split, const std::string& name) {
  const std::string key = '"' + name + '"';
  const std::string& json = split.schema;
  for (size_t at = json.find(key); at != std::string::npos; at = json.find(key, at + 1)) {
    const size_t next = json.find_first_not_of(" \t\r\n", at + key.size());
    if (next != std::string::npos && json[next] == ':') {
      return std::strtoll(json.c_str() + next + 1, nullptr, 10);
    }
  }
  return 0;
}

inline int64_t declared_label_count(const Split& split) {
  return declared_number(split, "num_labels");
}

}  // namespace trainhost

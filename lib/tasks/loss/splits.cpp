#include "lib/tasks/loss/splits.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace trainhost {

Schema schema_of(const Split& split) {
  return Schema::from_json(parse_json(split.schema, split.path));
}

const Split& first_split(const ModelContext& context) {
  for (const Split& split : context.splits) {
    if (split.size > 0) return split;
  }
  throw InputError("this model is fitted to the data, and the run has none. Set train_file");
}

Batch read_rows(const Split& split, int64_t first, int64_t count) {
  std::vector<int64_t> indices(count);
  for (int64_t& index : indices) index = first++ % split.size;
  return split.read(indices);
}

Batch labelled_sample(const ModelContext& context) {
  for (const Split& split : context.splits) {
    if (split.size == 0) continue;
    Batch batch = read_rows(split, 0, std::min<int64_t>(split.size, 16));
    if (batch.find("labels") != nullptr) return batch;
  }
  return {};
}

void scan_rows(const Split& split, const std::function<void(const Batch&, int64_t)>& visit) {
  constexpr int64_t rows_at_once = 256;
  constexpr size_t max_bytes = size_t{1} << 30;
  size_t bytes = 0;
  for (int64_t first = 0; first < split.size && bytes < max_bytes; first += rows_at_once) {
    const Batch batch = read_rows(split, first, std::min(rows_at_once, split.size - first));
    for (const NamedTensor& column : batch.columns) bytes += column.tensor.nbytes();
    visit(batch, first);
  }
}

std::string describe_row(const Split& split, int64_t index) {
  return fmt::format("{} example {} of {}", split.name, index + 1, split.path);
}

std::vector<ExtremeRow> find_extreme_rows(const ModelContext& context, bool with_shortest) {
  // Lengths sort first, so that a row of the wrong length is blamed for that.
  std::map<std::string, ExtremeRow, std::greater<>> found;
  for (const Split& split : context.splits) {
    const auto is_index = [](const NamedTensor& each) {
      // Bytes are pixels.
      return c10::isIntegralType(each.tensor.scalar_type(), false) &&
             each.tensor.element_size() > 1;
    };
    if (split.size == 0 || std::ranges::none_of(read_rows(split, 0, 1).columns, is_index)) continue;
    scan_rows(split, [&](const Batch& batch, int64_t first_row) {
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
  for (const auto& [what, row] : found) rows.push_back(row);
  return rows;
}

std::vector<int64_t> squeezed(at::IntArrayRef shape) {
  std::vector<int64_t> kept = shape.vec();
  std::erase(kept, 1);
  return kept;
}

}  // namespace trainhost

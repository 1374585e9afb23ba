// Makes a graph's inputs from the data's columns.
#pragma once

#include <ATen/ATen.h>

#include <string>
#include <vector>

#include "archive.hpp"
#include "base/errors.hpp"
#include "lib/own_model/columns.hpp"
#include "lib/tasks/loss/splits.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

inline std::vector<ColumnMatch::Argument> arguments_of(const Program& program) {
  std::vector<ColumnMatch::Argument> arguments;
  for (const Input& input : program.inputs) arguments.push_back({input.name});
  return arguments;
}

/// The exported example's shape, with another number of rows.
inline Shape example_shape(const Input& input, int64_t rows) {
  Shape shape{rows};
  for (size_t axis = 1; axis < input.axes.size(); ++axis) shape.push_back(input.axes[axis].size);
  return shape;
}

/// A table's flat rows take the exported shape, and axes of size 1 come and go. Anything more could
/// scramble the numbers, as from channels last to channels first.
inline at::Tensor reshape_rows(const at::Tensor& column, const Input& input) {
  if (column.dim() == std::ssize(input.axes) || input.axes.empty()) return column;
  const Shape wanted = example_shape(input, column.size(0));
  const bool is_flat = column.dim() == 2 && column.numel() == c10::multiply_integers(wanted);
  return is_flat || squeezed(column.sizes()) == squeezed(wanted) ? column.reshape(wanted) : column;
}

inline at::Tensor to_exported_type(const at::Tensor& column, at::ScalarType type,
                                   const Input& input) {
  at::Tensor converted = column.to(type);
  const bool may_lose = column.dtype() != type && c10::isIntegralType(type, /*includeBool=*/true);
  if (may_lose && !converted.to(column.scalar_type()).equal(column)) {
    throw input_error(
        "{} was exported as {}, which cannot hold the data's numbers. Export with an example of "
        "the data's type, {}",
        input.name, c10::toString(type), c10::toString(column.scalar_type()));
  }
  return converted;
}

/// For predicting with a model that insists on labels. Their dynamic axes follow another input's.
inline at::Tensor blank_labels(const Input& input, const at::Tensor& other) {
  Shape shape = example_shape(input, other.size(0));
  for (int64_t axis = 1; axis < std::min(std::ssize(shape), other.dim()); ++axis) {
    if (!input.axes[axis].expression.empty()) shape[axis] = other.size(axis);
  }
  return at::zeros(shape, other.options());
}

inline const char* batch_size_key(const Split& split) {
  return split.name == "train" ? "per_device_train_batch_size" : "per_device_eval_batch_size";
}

/// The sizes of the batches that a split is cut into: the usual one, and that of a shorter last.
inline std::vector<int64_t> batch_sizes(const Host& host, const Split& split) {
  const int64_t usual = host.argument(batch_size_key(split)).integer();
  std::vector<int64_t> sizes;
  if (split.size >= usual) sizes.push_back(usual);
  const int64_t last = split.size % usual;
  const bool drops_last = split.name != "test" && host.argument("dataloader_drop_last").boolean();
  if (last > 0 && !drops_last) sizes.push_back(last);
  return sizes;
}

class Feed {
 public:
  /// The program must outlive it. `chosen` is the option "columns".
  Feed(const Program& program, std::string origin, const Batch& sample, const Value& chosen)
      : program_(&program),
        origin_(std::move(origin)),
        columns_(arguments_of(program), sample, chosen) {
    if (program.inputs.empty()) {
      throw InputError(origin_ + " takes no tensor, so it cannot see the data. Export it with one");
    }
    for (const Input& input : program.inputs) {
      if (!input.axes.empty() && scalar_type(input.dtype)) continue;
      throw input_error(
          "{}: no column can fill the argument {}, which has no batch axis or a rare type. Make it "
          "a buffer or a plain number",
          origin_, input.name);
    }
  }

  [[nodiscard]] const ColumnMatch& columns() const { return columns_; }

  /// The inputs in the types and row shapes of the export. Throws InputError if the graph is not
  /// valid for their sizes.
  [[nodiscard]] std::vector<at::Tensor> inputs(const Batch& batch) const {
    std::vector<at::Tensor> tensors = columns_.gather(batch);
    std::vector<Shape> shapes;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Input& input = program_->inputs[i];
      at::Tensor& tensor = tensors[i];
      if (!tensor.defined())
        tensor = blank_labels(input, i > 0 ? tensors[0] : batch.columns[0].tensor);
      tensor = to_exported_type(reshape_rows(tensor, input), *scalar_type(input.dtype), input);
      shapes.push_back(tensor.sizes().vec());
    }
    if (const auto misfit = find_misfit(*program_, shapes)) {
      throw InputError(*misfit +
                       ". Export with an example shaped like the data, and name each axis " +
                       "that varies in dynamic_shapes");
    }
    return tensors;
  }

  /// Why a batch of so many rows does not fit, all other axes being as exported; "" if it does.
  [[nodiscard]] std::string misfit_of_rows(int64_t rows) const {
    std::vector<Shape> shapes;
    for (const Input& input : program_->inputs) shapes.push_back(example_shape(input, rows));
    return find_misfit(*program_, shapes).value_or("");
  }

  /// Refuses a split that will be cut into a batch for which the graph is not valid.
  void check_batch_sizes(const Host& host, const Split& split) const {
    const int64_t usual = host.argument(batch_size_key(split)).integer();
    for (const int64_t rows : batch_sizes(host, split)) {
      const std::string misfit = misfit_of_rows(rows);
      if (misfit.empty()) continue;
      throw input_error(
          "{} cannot take {} of {} rows from {}: {}. Export it with an example of 2 rows or more "
          "and dynamic_shapes that give axis 0 of each input as torch.export.Dim.DYNAMIC, or {}",
          origin_, rows == usual ? "batches" : "the last batch", rows, split.path, misfit,
          rows == usual || split.name == "test" ? fmt::format("change {}", batch_size_key(split))
                                                : "set dataloader_drop_last");
    }
  }

  [[nodiscard]] bool has_fixed_length() const {
    for (size_t i = 0; i < program_->inputs.size(); ++i) {
      const std::vector<Axis>& axes = program_->inputs[i].axes;
      if (columns_.arguments()[i].column != "input_ids") continue;
      if (axes.size() == 2 && axes[1].expression.empty()) return true;
    }
    return false;
  }

 private:
  const Program* program_;
  std::string origin_;
  ColumnMatch columns_;
};

}  // namespace trainhost::pt2

// The data plugin for NumPy's .npy files.
#include <fmt/ranges.h>

#include "lib/rows/data_file.hpp"
#include "lib/rows/label_files.hpp"
#include "lib/tasks/encoders/arrays.hpp"
#include "plugins/data/npy/parser.hpp"

namespace trainhost::npy {
namespace {

using rows::Array;

Array load(const fs::path& path, DataFiles& files) {
  const std::shared_ptr<DataFile> file = files.map(path);
  return parse(file->bytes(), path, file);
}

/// Removes the column that label_column names from a matrix, and returns it.
Array take_label_column(Array& matrix, const std::vector<std::string>& names) {
  require_rows(matrix);
  require_finite(matrix);
  const bool is_matrix = matrix.shape.size() == 2 && matrix.shape[1] > 1;
  const int64_t column =
      is_matrix && names.size() == 1 ? rows::column_position(names[0], matrix.shape[1]) : -1;
  if (column < 0) {
    throw input_error(
        "{} has the shape {}, and label_column is {}. It must be the position of one column of a "
        "matrix, 0 for the first or -1 for the last; or leave it out and use a label file",
        matrix.origin, matrix.shape, rows::quote(names));
  }
  const size_t size = matrix.type.size();
  const size_t row_bytes = matrix.row_length() * size;
  std::string features;
  std::string values;
  features.reserve(matrix.bytes.size());
  for (int64_t index = 0; index < matrix.rows(); ++index) {
    const std::string_view row = matrix.bytes.substr(index * row_bytes, row_bytes);
    features.append(row.substr(0, column * size)).append(row.substr((column + 1) * size));
    values.append(row.substr(column * size, size));
  }
  Array labels{fmt::format("{}, column {}", matrix.origin, column), matrix.type, {matrix.rows()}};
  labels.own(std::move(values));
  matrix.own(std::move(features));
  --matrix.shape[1];
  return labels;
}

struct NpyPlugin {
  Host host;
  std::vector<int64_t> training_shape;

  std::unique_ptr<Dataset> open(const trainhost_data_request& raw) {
    return open_watched([&](DataFiles& files) {
      tasks::Request request = tasks::make_request(host, raw);
      Array inputs = load(request.path, files);
      std::optional<Array> labels;
      const std::vector<std::string>& label_column = request.label_columns;
      if (label_column.empty() || host.option((request.split + "_labels").c_str()).is_set()) {
        const auto path = rows::find_label_file(
            host, raw, ", or set label_column if the labels are a column of this array");
        if (path) {
          labels = load(*path, files);
          request.also_reads = {*path};
        }
      } else if (request.needs_labels() || !has_only_features(inputs)) {
        labels = take_label_column(inputs, label_column);
      }
      if (request.split == "train") training_shape = inputs.shape;
      return tasks::pair_with_labels(std::move(inputs), labels, request);
    });
  }

  /// Whether the rows are as long as the training rows without their label.
  [[nodiscard]] bool has_only_features(const Array& inputs) const {
    if (inputs.shape.size() != 2) return false;
    if (training_shape.size() == 2) return inputs.shape[1] == training_shape[1];
    const std::vector<Value> saved = host.model_config()["input_shape"].items();
    return saved.size() == 1 && inputs.shape[1] == saved[0].integer();
  }

  static const void* extension(std::string_view id) { return data_extension<NpyPlugin>(id); }
};

}  // namespace
}  // namespace trainhost::npy

TRAINHOST_PLUGIN(trainhost::npy::NpyPlugin,
                 {.id = "npy",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads inputs and labels from NumPy's .npy files",
                  .provides = "data:*.npy",
                  .options = trainhost::rows::label_file_options(trainhost::tasks::classes_option)})

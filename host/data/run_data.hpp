// The run's data sets, as their plugins serve them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "host/plugins/plugin_set.hpp"
#include "host/plugins/roster.hpp"

namespace trainhost {

class OpenFile;

/// Some or all of the rows of one file.
class DataSplit {
 public:
  DataSplit(std::string name, std::shared_ptr<OpenFile> file);

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const std::string& path() const;
  [[nodiscard]] const Json& schema() const;
  /// The file_identity of the file, and a list of those of the others that its reader read.
  [[nodiscard]] const Json& identity() const;
  [[nodiscard]] const Json& also_reads() const;
  [[nodiscard]] Batch read(std::span<const int64_t> indices) const;
  /// With the rows' lines in the file, if the reader gives them. See take_lines.
  [[nodiscard]] Batch read_with_lines(std::span<const int64_t> indices) const;
  /// As a model sees it while it is built.
  [[nodiscard]] Split view() const;

  void keep_first(int64_t count) { size_ = std::min(size_, count); }
  void keep_rows(std::vector<int64_t> rows);

 private:
  std::string name_;
  std::shared_ptr<OpenFile> file_;
  std::vector<int64_t> rows_;  ///< empty: the file's own
  int64_t size_;
};

/// Removes TRAINHOST_LINE_COLUMN, and returns it; undefined if there is none.
at::Tensor take_lines(Batch& batch);

struct RunData {
  std::optional<DataSplit> train, validation, test;
  /// Of the data that the model is or was trained on; null if that is not known.
  Json schema;
  /// HeldOut as the model saves it; null if train_file is not read.
  Json held_out;
  /// The reader's type and public options.
  Json reader_options;

  /// With `goes_on`, the schema is of this run's own checkpoint or final model.
  static RunData open(const Settings& settings, Roster& roster, PluginSet& plugins,
                      const std::string& tokenizer_dir, const Json& saved_schema, bool goes_on);
};

/// torch.randperm(count) under a new generator with this seed. It is all of a run's memory that
/// grows with streamed data, so it takes 4 bytes a row where that is enough.
class ShuffledOrder {
 public:
  ShuffledOrder(int64_t count, uint64_t seed);

  /// Fills `rows` with the order from its place `first` on.
  void copy_to(int64_t first, std::span<int64_t> rows) const;

 private:
  at::Tensor order_;
};

/// data_seed if it is given, else seed.
uint64_t data_seed(const Settings& settings);

}  // namespace trainhost

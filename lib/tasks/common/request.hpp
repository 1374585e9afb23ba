// All the settings that decide how a file is encoded, as plain values.
#pragma once

#include <trainhost/ext/data.h>

#include <functional>
#include <string>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/schema.hpp"
#include "lib/rows/array.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::tasks {

using rows::Array;
using rows::float32;
using rows::float64;
using rows::quote;

/// The Schema::table_format of a new model.
inline constexpr int current_table_format = 3;

/// A label that is left out of the loss.
inline constexpr int32_t ignored_label = -100;

/// What the model's config allows; 0 where it does not say.
struct ModelLimits {
  int64_t vocabulary = 0;
  int64_t token_types = 0;
  int64_t positions = 0;         ///< the longest row, which scaled RoPE extends
  int64_t stated_positions = 0;  ///< as the config gives it

  int32_t padding_id = 0;
  bool is_encoder = false;  ///< a bundled model that reads text in both directions

  [[nodiscard]] bool is_language_model() const { return vocabulary > 0; }
  /// Throws an InputError with the cause alone; the caller adds the place.
  void check_token(int64_t id) const;
};

struct Request {
  using Log = std::function<void(const std::string&)>;

  std::string path;
  std::string split = "train";
  double validation_percentage = 0;
  uint64_t validation_seed = 0;
  std::vector<std::string> more_paths;  ///< the split's files after `path`
  std::vector<std::string> also_reads;  ///< the files besides `path` that the rows come from

  bool is_trained = false;  ///< false for the training file of a new model
  Schema trained{.table_format = current_table_format};

  ModelLimits limits;
  int64_t model_labels = 0;   ///< the classes in the model's config, or 0
  bool model_scales = false;  ///< the model reads the columns of float64_columns.hpp
  std::string tokenizer_dir;
  /// Called only by what uses it, so that cache_dir gets its warning otherwise.
  std::function<fs::path()> cache_folder = [] { return fs::temp_directory_path(); };
  Json model_config = Json::object();

  // The user's settings; empty or 0 if unset.
  std::string loss;
  std::vector<std::string> label_columns;
  std::vector<std::string> ignored_columns;
  std::vector<std::string> padded_columns;
  std::string text_column;
  std::vector<std::string> classes;
  int64_t block_size = 0;
  int64_t workers = 0;

  /// A key of the run, or with "data." an option of the reader; null if it is unset. One that is
  /// set and that nobody asks for gets a warning.
  std::function<Json(const char* key)> setting = [](const char* /*key*/) { return Json(); };

  Log inform = [](const std::string& /*text*/) {};
  Log warn = inform;

  [[nodiscard]] bool needs_labels() const { return split != "test"; }
  /// Whether these rows are trained on.
  [[nodiscard]] bool trains() const { return split == "train" && setting("do_train") != false; }
  /// A setting that is a name, or several in a list or with commas between them.
  [[nodiscard]] std::vector<std::string> names(const char* key) const;
  [[nodiscard]] uint64_t data_seed() const;
  /// As if the model had been trained on nothing of ours.
  void forget_training() {
    is_trained = false;
    trained = {.table_format = current_table_format};
  }
  /// The part of `trained` that holds for any table, as the start of this file's schema.
  [[nodiscard]] Schema table_schema() const;
};

inline constexpr trainhost_option classes_option =
    option("classes", TRAINHOST_TYPE_LIST, nullptr,
           "The names of the classes, in the order of the model's outputs. Unset: those in the "
           "training file");

/// An option that the plugin does not declare counts as unset.
Request make_request(Host host, const trainhost_data_request& raw);

/// What a table's label column is taken to be called when label_column is unset.
std::vector<std::string> usual_label_names();

}  // namespace trainhost::tasks

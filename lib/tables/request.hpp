// What a reader is asked for, as plain values.
#pragma once

#include <trainhost/ext/data.h>

#include <functional>
#include <optional>
#include <string>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/json.hpp"

namespace trainhost::tables {

/// A model keeps the format that it was first trained under, so that it reads files as it did then.
/// Format 2 finds headers of numbers, leaves out row ids and keeps the digits of large values, and
/// under it mlp and cnn take a regression's gradient in scaled units.
inline constexpr int schema_format = 2;

/// What was learned from the training data. The model saves it, and other splits must fit it.
struct Schema {
  std::string task;  ///< "classification", "regression", or "" if unknown
  int64_t num_labels = 0;
  std::vector<std::string> label_names;
  std::vector<std::string> feature_names;
  std::vector<std::string> label_columns;
  bool is_headerless = false;        ///< the names of the columns are their positions
  std::optional<bool> large_inputs;  ///< unset until the training split is read
  std::optional<bool> large_targets;
  int format = schema_format;

  static Schema parse(std::string_view json);
  [[nodiscard]] Json to_json() const;
};

struct Request {
  std::string path;
  std::string split = "train";
  Schema trained;                       ///< empty for the training split of a new model
  int64_t model_labels = 0;             ///< the classes in the model's config, or 0
  std::string loss;                     ///< "" if the user chose none
  std::vector<std::string> classes;     ///< the option of that name
  bool model_scales = false;            ///< it is mlp or cnn, which shift and stretch their data
  std::vector<std::string> also_reads;  ///< the files besides `path` that the rows come from
  std::function<void(const std::string&)> inform = [](const std::string& /*text*/) {};

  [[nodiscard]] bool needs_labels() const { return split != "test"; }
  [[nodiscard]] bool wants_lines() const { return split == "test"; }
};

inline constexpr trainhost_option classes_option =
    option("classes", TRAINHOST_TYPE_LIST, nullptr,
           "The names of the classes, in the order of the model's outputs. Unset: those in the "
           "training file");

/// For a plugin that declares classes_option. It leaves `loss` to the readers that honour it.
Request make_request(Host host, const trainhost_data_request& raw);

/// A setting that is a name, a number or a list of them.
std::vector<std::string> names_in(const Value& setting);

/// The index that `text` gives into `count` columns, from 0 or back from -1; -1 if it gives none.
int64_t column_position(std::string_view text, size_t count);

/// Text from a file, shortened, escaped and in quotes, for a message.
std::string quote(std::string_view text);
/// The same for the first few of a list.
std::string quote(const std::vector<std::string>& names);

}  // namespace trainhost::tables

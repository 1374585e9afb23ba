#include "lib/rows/flat_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/rows/row_labels.hpp"
#include "lib/tables/columns.hpp"
#include "lib/tables/large_values.hpp"
#include "lib/tables/table.hpp"

namespace trainhost::rows {
namespace {

using tables::quote;

class FlatTable {
 public:
  FlatTable(const Host& host, const trainhost_data_request& raw,
            const std::vector<std::string>& keys, const std::string& place, bool adds_lines)
      : request_(tables::make_request(host, raw)),
        keys_(keys),
        columns_(
            tables::choose_columns({keys},
                                   {.labels = tables::names_in(host.argument("label_column")),
                                    .ignored = tables::names_in(host.option("ignore_columns"))},
                                   request_)),
        place_(place),
        labels_(place, columns_.labels.size()),
        cells_(keys.size()),
        features_(request_),
        adds_lines_(adds_lines) {
    request_.loss = host.argument("loss").text_or("");
    for (size_t column = 0; column < keys.size(); ++column) positions_[keys[column]] = column;
  }

  void add(const Json& row, int64_t number) {
    find_cells(row, number);
    for (const size_t column : columns_.features) {
      const Json& value = cell(column, number);
      if ((value.is_number() || value.is_boolean()) && std::isfinite(value.get<float>())) {
        features_.add(value.is_boolean() ? value.get<bool>() : value.get<double>());
        continue;
      }
      throw InputError(fmt::format(
          "{} {}: {} has {:.40} where a finite number should be. Correct it, or name the column in "
          "data.ignore_columns",
          place_, number, quote(keys_[column]),
          value.is_number() ? fmt::to_string(value.get<double>()) : dump_json(value)));
    }
    for (const size_t column : columns_.labels) labels_.add(cell(column, number), number);
    if (adds_lines_) lines_.push_back(number);
    ++rows_;
  }

  std::unique_ptr<Dataset> finish() {
    tables::Schema schema = request_.trained;
    if (schema.feature_names.empty()) schema.feature_names = names_of(columns_.features);
    if (schema.label_columns.empty()) schema.label_columns = names_of(columns_.labels);
    const int64_t width = std::ssize(columns_.features);
    std::vector<tables::Column> columns{
        {"inputs", features_.finish(rows_, request_, schema), tables::float32}};
    if (!columns_.labels.empty()) columns.push_back({"labels", labels_.encode(request_, schema)});
    request_.inform(fmt::format("{}: {} rows, {} features, {}", request_.path, rows_, width,
                                columns_.labels.empty() ? "no labels" : describe_labels(schema)));
    if (adds_lines_) columns.push_back(tables::line_column(std::move(lines_)));
    return std::make_unique<tables::Table>(std::move(columns), std::move(schema), request_);
  }

 private:
  /// Both the row and `positions_` are sorted by key, so one walk pairs them.
  void find_cells(const Json& row, int64_t number) {
    std::ranges::fill(cells_, nullptr);
    auto known = positions_.begin();
    for (const auto& [key, value] : row.get_ref<const Json::object_t&>()) {
      while (known != positions_.end() && known->first < key) ++known;
      if (known == positions_.end() || known->first != key) {
        throw InputError(
            fmt::format("{} {}: the row has {}, which the first row lacks. Give all "
                        "rows the same keys",
                        place_, number, quote(key)));
      }
      cells_[(known++)->second] = &value;
    }
  }

  [[nodiscard]] const Json& cell(size_t column, int64_t number) const {
    if (cells_[column] != nullptr) return *cells_[column];
    throw InputError(fmt::format("{} {}: the row lacks {}. Give all rows the same keys", place_,
                                 number, quote(keys_[column])));
  }

  [[nodiscard]] std::vector<std::string> names_of(const std::vector<size_t>& columns) const {
    std::vector<std::string> names(columns.size());
    std::ranges::transform(columns, names.begin(), [&](size_t column) { return keys_[column]; });
    return names;
  }

  tables::Request request_;
  const std::vector<std::string>& keys_;
  tables::Columns columns_;
  std::string place_;
  RowLabels labels_;
  std::map<std::string, size_t> positions_;
  std::vector<const Json*> cells_;  ///< of the current row
  tables::Features features_;
  bool adds_lines_;
  std::vector<int64_t> lines_;
  int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> read_flat_table(const Host& host, const trainhost_data_request& request,
                                         const std::vector<std::string>& keys,
                                         const std::function<Chunk()>& next,
                                         const std::string& place, bool adds_lines) {
  FlatTable table(host, request, keys, place, adds_lines);
  while (const Chunk chunk = next()) {
    chunk([&](const Json& row, int64_t number) { table.add(row, number); });
  }
  return table.finish();
}

}  // namespace trainhost::rows

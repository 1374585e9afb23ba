// Rows of single numbers, with a class or numeric targets.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/tasks/common/large_values.hpp"
#include "lib/tasks/common/row_labels.hpp"
#include "lib/tasks/encoders/encoders.hpp"
#include "lib/tasks/encoders/table_columns.hpp"

namespace trainhost::tasks {
namespace {

using rows::Spot;

class TableEncoder {
 public:
  TableEncoder(const Request& request, const rows::FileInfo& file)
      : request_(request),
        file_(file),
        columns_(choose_columns(file, request)),
        numbers_(file.number_style),
        features_(request),
        labels_(request, file, columns_.labels) {
    features_.reserve(file.expected_rows * columns_.features.size());
    if (!file.has_types) return;
    for (size_t i = 0; i < file.columns.size(); ++i) positions_[file.columns[i]] = i;
  }

  void add(const rows::Row& row) {
    file_.has_types ? add_values(*row.values, row.number) : add_cells(row);
    if (adds_lines()) lines_.push_back(row.number);
    ++rows_;
  }

  std::unique_ptr<Dataset> finish() {
    Schema schema = request_.table_schema();
    if (schema.feature_names.empty()) {
      schema.feature_names = names_of(columns_.features);
      schema.headerless = schema.table_format >= 2 && !file_.has_header;
    }
    if (schema.label_columns.empty()) schema.label_columns = names_of(columns_.labels);

    std::vector<rows::Column> columns{
        {"inputs", features_.finish(rows_, request_, schema), float32}};
    std::string labels = "no labels";
    if (labels_.are_present()) {
      columns.push_back({"labels", labels_.encode(numbers_, schema)});
      labels = fmt::format("{} in {}", describe_labels(schema), quote(names_of(columns_.labels)));
    }
    require_clear_decimal_mark(numbers_, file_);
    request_.inform(fmt::format("{}: {} rows, {} features, {}", request_.path, rows_,
                                columns_.features.size(), labels));
    if (adds_lines()) columns.push_back(rows::line_column(std::move(lines_)));
    return make_table(std::move(columns), std::move(schema), request_);
  }

 private:
  [[nodiscard]] bool adds_lines() const { return file_.numbers_lines && request_.split == "test"; }

  void add_cells(const rows::Row& row) {
    for (const size_t column : columns_.features)
      features_.add(parse_feature(row.cells[column], {row.number, column}));
    for (const size_t column : columns_.labels) labels_.add_cell(row.cells[column], row.number);
  }

  void add_values(const Json& row, int64_t number) {
    find_values(row, number);
    for (const size_t column : columns_.features) features_.add(feature_value({number, column}));
    for (const size_t column : columns_.labels)
      labels_.add_value(value_at({number, column}), number);
  }

  double parse_feature(std::string_view cell, Spot spot) {
    const std::string_view text = rows::without_padding(cell);
    if (const std::optional<double> value = numbers_.read(text, spot)) return *value;
    if (const std::optional<bool> flag = rows::read_flag(text)) return *flag ? 1 : 0;
    refuse_feature(text, spot);
  }

  [[noreturn]] void refuse_feature(std::string_view text, Spot spot) const {
    if (file_.has_types) refuse_value(Json(text), spot);
    if (const std::string cause = rows::explain_bad_number(text); !cause.empty())
      refuse(spot, cause);
    const char* advice = "Correct it, or remove the row";
    if (rows_ == 0) {
      advice = file_.has_header
                   ? "Write the column as numbers, or list it in data.ignore_columns; if this row "
                     "is a second header, remove it"
                   : "Write the column as numbers, or set data.header if this row is a header";
    }
    refuse(spot, fmt::format("{} is not a number such as -1234.5. {}", quote(text), advice));
  }

  double feature_value(Spot spot) {
    const Json& value = value_at(spot);
    if (value.is_number() && std::isfinite(value.get<float>())) return value.get<double>();
    if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
    if (value.is_string()) return parse_feature(value.get_ref<const std::string&>(), spot);
    refuse_value(value, spot);
  }

  [[noreturn]] void refuse_value(const Json& value, Spot spot) const {
    refuse(spot,
           fmt::format("{} has {:.40} where a finite number should be. Correct it, or name "
                       "the column in data.ignore_columns",
                       quote(file_.columns[spot.column]),
                       value.is_number() ? fmt::to_string(value.get<double>()) : dump_json(value)));
  }

  /// Both the row and `positions_` are sorted by key, so one walk pairs them.
  void find_values(const Json& row, int64_t number) {
    values_.assign(file_.columns.size(), nullptr);
    auto known = positions_.begin();
    for (const auto& [key, value] : row.get_ref<const Json::object_t&>()) {
      while (known != positions_.end() && known->first < key) ++known;
      if (known == positions_.end() || known->first != key) {
        refuse({number}, fmt::format("the row has {}, which the first row lacks. Give all rows the "
                                     "same keys",
                                     quote(key)));
      }
      values_[(known++)->second] = &value;
    }
  }

  [[nodiscard]] const Json& value_at(Spot spot) const {
    if (values_[spot.column] != nullptr) return *values_[spot.column];
    refuse(spot, fmt::format("the row lacks {}. Give all rows the same keys",
                             quote(file_.columns[spot.column])));
  }

  [[noreturn]] void refuse(Spot spot, std::string_view cause) const {
    throw InputError(fmt::format("{}: {}", file_.place(spot), cause));
  }

  [[nodiscard]] std::vector<std::string> names_of(const std::vector<size_t>& columns) const {
    std::vector<std::string> names(columns.size());
    std::ranges::transform(columns, names.begin(), [&](size_t at) { return file_.columns[at]; });
    return names;
  }

  const Request& request_;
  const rows::FileInfo& file_;
  Columns columns_;
  rows::NumberReader numbers_;
  Features features_;
  RowLabels labels_;
  std::vector<int64_t> lines_;
  int64_t rows_ = 0;
  std::map<std::string, size_t> positions_;
  std::vector<const Json*> values_;  ///< of the current row, by position
};

}  // namespace

std::unique_ptr<Dataset> encode_table(const Input& input) {
  if (input.request.split == "train" && !input.request.padded_columns.empty()) {
    throw InputError(
        fmt::format("{}: data.padded_columns is set, and no such lists are read. Leave it out",
                    input.source.first_place()));
  }
  TableEncoder table(input.request, input.source.info());
  while (const rows::Chunk chunk = input.source.next())
    chunk([&](const rows::Row& row) { table.add(row); });
  return table.finish();
}

}  // namespace trainhost::tasks

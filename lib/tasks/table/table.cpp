// Rows of single values, with a class or numeric targets.
#include <algorithm>
#include <map>

#include "base/wording.hpp"
#include "lib/tasks/common/classes.hpp"
#include "lib/tasks/common/large_values.hpp"
#include "lib/tasks/common/row_ids.hpp"
#include "lib/tasks/common/row_labels.hpp"
#include "lib/tasks/encoders/encoders.hpp"
#include "lib/tasks/table/columns.hpp"
#include "lib/tasks/table/learn.hpp"

namespace trainhost::tasks {
namespace {

constexpr const char* features_key = "features";

class TableEncoder {
 public:
  TableEncoder(const Request& request, const rows::FileInfo& file)
      : request_(request),
        file_(file),
        columns_(choose_columns(file, request)),
        numbers_(file.number_style),
        cells_(request, file, columns_.features, numbers_),
        labels_(std::in_place, request, file, columns_.labels),
        ids_(request, file) {
    if (!file.has_types) return;
    for (size_t i = 0; i < file.columns.size(); ++i) positions_[file.columns[i]] = i;
  }

  void add(const rows::Row& row) {
    file_.has_types ? add_values(*row.values, row.number) : add_cells(row);
    if (!request_.needs_labels()) ids_.add(row.number, ids_.id_of(row, file_));
  }

  std::unique_ptr<Dataset> finish() {
    cells_.finish();
    Schema schema = request_.table_schema();
    schema.id_column = ids_.column();
    std::vector<std::string> label_names;
    for (const size_t column : columns_.labels) label_names.push_back(file_.columns[column]);
    if (schema.label_columns.empty()) schema.label_columns = label_names;
    std::optional<Array> labels;
    if (labels_->are_present()) labels = labels_->encode(numbers_, schema);
    labels_.reset();
    const auto size = static_cast<int64_t>(cells_.rows());
    const std::vector<bool> is_trained =
        divide_rows(request_, size, labels ? &*labels : nullptr, schema);
    schema.feature_names.empty() ? learn_features(is_trained, schema) : recall_features(schema);

    std::vector<rows::Column> columns{{"inputs", encode_inputs(schema), float32}};
    if (labels) columns.push_back({"labels", *labels});
    require_clear_decimal_mark(numbers_, file_);
    request_.inform(
        fmt::format("{}: {} rows, {} features, {}", request_.path, size, features_.size(),
                    labels ? fmt::format("{} in {}", describe_labels(schema), quote(label_names))
                           : "no labels"));
    std::ranges::for_each(notes_, request_.inform);
    report_classes(request_, schema);
    std::ranges::move(ids_.columns(), std::back_inserter(columns));
    return make_table(std::move(columns), std::move(schema), request_);
  }

 private:
  void add_cells(const rows::Row& row) {
    for (const size_t column : columns_.features) cells_.add(row.cells[column], row.number);
    for (const size_t column : columns_.labels) labels_->add_cell(row.cells[column], row.number);
  }

  void add_values(const Json& row, int64_t number) {
    static const Json absent;
    find_values(row, number);
    for (const size_t column : columns_.features)
      cells_.add_value(values_[column] != nullptr ? *values_[column] : absent, number);
    for (const size_t column : columns_.labels) {
      if (values_[column] == nullptr)
        file_.refuse({number}, "the row lacks {}. Give all rows the same keys",
                     quote(file_.columns[column]));
      labels_->add_value(*values_[column], number);
    }
  }

  /// Both the row and `positions_` are sorted by key, so one walk pairs them.
  void find_values(const Json& row, int64_t number) {
    values_.assign(file_.columns.size(), nullptr);
    auto known = positions_.begin();
    for (const auto& [key, value] : row.get_ref<const Json::object_t&>()) {
      while (known != positions_.end() && known->first < key) ++known;
      if (known == positions_.end() || known->first != key) {
        file_.refuse({number},
                     "the row has {}, which the first row lacks. Give all rows the same keys",
                     quote(key));
      }
      values_[(known++)->second] = &value;
    }
  }

  [[nodiscard]] std::vector<bool> find_categorical() const {
    std::vector<bool> is_categorical(cells_.columns());
    for (const std::string& name : request_.names("data.categorical_columns")) {
      const auto column = std::ranges::find(columns_.features, rows::folded(name), [&](size_t at) {
        return rows::folded(file_.columns[at]);
      });
      if (column == columns_.features.end())
        throw input_error(
            "{}: data.categorical_columns has {}, which is no column of features. Correct it",
            request_.path, quote(name));
      is_categorical[column - columns_.features.begin()] = true;
    }
    return is_categorical;
  }

  void learn_features(const std::vector<bool>& is_trained, Schema& schema) {
    schema.headerless = schema.table_format >= 2 && !file_.has_header;
    const std::vector<bool> is_categorical = find_categorical();
    std::vector<std::string> plain;
    int64_t input = 0;
    for (size_t column = 0; column < cells_.columns(); ++column) {
      const auto learned =
          schema.table_format < 3
              ? Feature()
              : learn_feature(request_, cells_.column(column), is_trained, is_categorical[column]);
      const Feature* feature = std::get_if<Feature>(&learned);
      const std::string note =
          feature != nullptr ? feature->describe() : std::get<std::string>(learned);
      note.empty() ? plain.push_back(cells_.name(column))
                   : notes_.push_back("  " + quote(cells_.name(column)) + ": " + note);
      if (feature == nullptr) continue;
      features_.emplace_back(column, *feature);
      schema.feature_names.push_back(cells_.name(column));
      if (schema.table_format >= 3) schema.extra[features_key].push_back(feature->to_json());
      for (size_t i = 0; i < feature->width(); ++i, ++input) {
        if (feature->is_indicator(i)) schema.indicators.push_back(input);
      }
    }
    if (features_.empty()) {
      throw input_error(
          "{} has no column of features:{}. If that holds categories, name it in "
          "data.categorical_columns",
          request_.path, notes_[0].substr(1));
    }
    if (!notes_.empty() && !plain.empty()) notes_.push_back("  " + quote(plain) + ": numbers");
    if (const Json gaps = request_.setting("data.missing_values"); !gaps.is_null())
      schema.extra["missing_values"] = gaps;
  }

  void recall_features(Schema& schema) try {
    const Json& trained = request_.trained.extra;
    for (const char* key : {features_key, "missing_values"}) {
      if (trained.contains(key)) schema.extra[key] = trained[key];
    }
    for (size_t column = 0; column < cells_.columns(); ++column) {
      features_.emplace_back(column, trained.contains(features_key)
                                         ? Feature::from_json(trained[features_key].at(column))
                                         : Feature());
      // Any row may show whether the day comes first.
      if (Feature& feature = features_.back().second; feature.kind == Feature::Kind::date)
        read_days(request_, cells_.column(column), feature);
    }
  } catch (const Json::exception&) {
    throw InputError(
        "the data_schema in the model's config.json has damaged features. Restore the file");
  }

  /// float32, unless the model needs float64.
  Array encode_inputs(Schema& schema) {
    size_t width = 0;
    for (const auto& [column, feature] : features_) width += feature.width();
    const bool is_large =
        needs_float64(request_, schema.large_inputs, [&] { return ranges_of_numbers(); });
    Array inputs{request_.path,
                 is_large ? float64 : float32,
                 {static_cast<int64_t>(cells_.rows()), static_cast<int64_t>(width)}};
    auto [bytes, owner] = is_large ? encode_rows<double>(width) : encode_rows<float>(width);
    inputs.bytes = bytes;
    inputs.owner = std::move(owner);
    return inputs;
  }

  template <class Number>
  Spill::Whole encode_rows(size_t width) {
    const size_t most_rows = 1 + table_bytes_in_memory / sizeof(double) / (width + 1);
    Spill encoded(request_.cache_folder(), table_bytes_in_memory);
    std::vector<Misfits> misfits(cells_.columns());
    std::vector<Number> values;
    for (size_t first_row = 0; first_row < cells_.rows(); first_row += most_rows) {
      const size_t count = std::min(most_rows, cells_.rows() - first_row);
      values.assign(count * width, 0);
      for (size_t first = 0; const auto& [column, feature] : features_) {
        const auto set = [&](size_t row, size_t input, double value) {
          values[row * width + first + input] = static_cast<Number>(value);
        };
        const Misfits found =
            encode_feature(request_, cells_.column(column, first_row, count), feature, set);
        misfits[column].unseen += found.unseen;
        misfits[column].gaps += found.gaps;
        first += feature.width();
      }
      encoded.append(
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)});
    }
    for (size_t column = 0; column < misfits.size(); ++column) report(column, misfits[column]);
    return std::move(encoded).finish();
  }

  /// None if float32 holds every number exactly.
  [[nodiscard]] Ranges ranges_of_numbers() const {
    std::vector<double> least, most;
    bool is_rounded = false;
    for (const auto& [column, feature] : features_) {
      if (feature.kind != Feature::Kind::number || feature.spread != 0) continue;
      least.push_back(HUGE_VAL);
      most.push_back(-HUGE_VAL);
      for (const Cell cell : cells_.column(column).cells) {
        const double value = cell.is_number() ? cell.value : feature.median.value_or(0);
        least.back() = std::min(least.back(), value);
        most.back() = std::max(most.back(), value);
        is_rounded |= static_cast<float>(value) != value;
      }
    }
    Ranges ranges;
    ranges.add(least);
    ranges.add(most);
    return is_rounded ? ranges : Ranges();
  }

  void report(size_t column, Misfits misfits) {
    const auto note = [&](int64_t count, const char* what) {
      if (count > 0)
        notes_.push_back(fmt::format("  {}: {} with {}", quote(cells_.name(column)),
                                     counted(count, "row"), what));
    };
    note(misfits.unseen,
         "a category that training saw too rarely or never, which counts as none of the others");
    note(misfits.gaps, "a gap, which gets the median of the training rows");
  }

  const Request& request_;
  const rows::FileInfo& file_;
  Columns columns_;
  rows::NumberReader numbers_;
  Cells cells_;
  std::optional<RowLabels> labels_;  ///< until they are encoded
  RowIds ids_;
  std::vector<std::pair<size_t, Feature>> features_;  ///< each with its column of `cells_`
  std::vector<std::string> notes_;
  std::map<std::string, size_t> positions_;
  std::vector<const Json*> values_;  ///< of the current row, by position
};

}  // namespace

std::unique_ptr<Dataset> encode_table(const Input& input) {
  if (input.request.split == "train" && !input.request.padded_columns.empty()) {
    throw input_error("{}: data.padded_columns is set, and no such lists are read. Leave it out",
                      input.source.first_place());
  }
  TableEncoder table(input.request, input.source.info());
  while (const rows::Chunk chunk = input.source.next())
    chunk([&](const rows::Row& row) { table.add(row); });
  return table.finish();
}

}  // namespace trainhost::tasks

#include "plugins/data/csv/reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "lib/tables/columns.hpp"
#include "lib/tables/large_values.hpp"
#include "lib/tables/words.hpp"
#include "plugins/data/csv/layout.hpp"

namespace trainhost::csv {
namespace {

using tables::Array;
using tables::quote;

class TableReader {
 public:
  TableReader(std::string_view text, const Options& options, const tables::Request& request)
      : request_(request),
        layout_(find_layout(text, options, request)),
        columns_(choose_columns(layout_.header, options.columns, request)),
        numbers_(options.numbers),
        schema_(request.trained),
        header_is_guessed_absent_(!options.header.has_value() && !layout_.header.is_in_file),
        features_(request) {
    // A number and its delimiter take two bytes, so blank lines cannot inflate this.
    const size_t lines = std::ranges::count(text, '\n') + 1;
    features_.reserve(std::min(lines * columns_.features.size(), text.size() / 2));
  }

  std::unique_ptr<tables::Table> read() {
    for (Row row; layout_.rows.next(row);) add(row);
    if (row_numbers_.empty()) {
      throw InputError(
          fmt::format("{} has a header and no rows of data. Export the data again", request_.path));
    }
    if (schema_.feature_names.empty()) {
      schema_.feature_names = names_of(columns_.features);
      schema_.is_headerless = schema_.format >= 2 && !layout_.header.is_in_file;
    }
    if (schema_.label_columns.empty()) schema_.label_columns = names_of(columns_.labels);

    std::vector<tables::Column> columns{
        {"inputs", features_.finish(rows(), request_, schema_), tables::float32}};
    const bool has_labels =
        request_.needs_labels() || !std::ranges::all_of(labels_, &std::string::empty);
    if (has_labels) columns.push_back({"labels", are_words() ? read_words() : read_numbers()});
    if (const auto doubt = numbers_.doubt(layout_.rows.delimiter()))
      refuse(doubt->spot, doubt->cause);

    request_.inform(fmt::format(
        "{}: {} rows, {} features, {}", request_.path, rows(), columns_.features.size(),
        has_labels
            ? fmt::format("{} in {}", describe_labels(schema_), quote(names_of(columns_.labels)))
            : "no labels"));
    if (request_.wants_lines())
      columns.push_back(tables::line_column({row_numbers_.begin(), row_numbers_.end()}));
    return std::make_unique<tables::Table>(std::move(columns), std::move(schema_), request_);
  }

 private:
  [[nodiscard]] int64_t rows() const { return std::ssize(row_numbers_); }

  [[nodiscard]] std::vector<std::string> names_of(const std::vector<size_t>& columns) const {
    std::vector<std::string> names;
    names.reserve(columns.size());
    for (const size_t column : columns) names.push_back(layout_.header.names[column]);
    return names;
  }

  [[nodiscard]] std::string place(Spot spot) const {
    return fmt::format(
        "{}, row {}, column {}{}", request_.path, spot.row, spot.column + 1,
        layout_.header.is_in_file ? " (" + quote(layout_.header.names[spot.column]) + ")" : "");
  }

  [[nodiscard]] Spot label_spot(size_t index) const {
    const size_t each = columns_.labels.size();
    return {row_numbers_[index / each], columns_.labels[index % each]};
  }

  [[nodiscard]] tables::Place label_place() const {
    return [this](size_t index) { return place(label_spot(index)); };
  }

  [[noreturn]] void refuse(Spot spot, std::string_view cause) const {
    throw InputError(fmt::format("{}: {}", place(spot), cause));
  }

  void add(const Row& row) {
    const size_t width = layout_.header.names.size();
    if (row.cells.size() < width || row.extent() > width) {
      const bool is_short = row.cells.size() < width;
      throw InputError(fmt::format(
          "{}, row {}, column {}: the table has {} columns, and this row, which starts with {}, "
          "has {}. {}",
          request_.path, row.number, std::min(row.cells.size(), width) + 1, width,
          quote(row.cells[0].raw), is_short ? row.cells.size() : row.extent(),
          is_short ? "Complete it, or remove it"
                   : "Put quotes around a cell that holds the delimiter, and name every column"));
    }
    for (const size_t column : columns_.features) {
      const Spot spot{row.number, column};
      const std::optional<double> value = numbers_.read(row.cells[column].raw, spot);
      features_.add(value ? *value : read_flag(row.cells[column].raw, spot));
    }
    for (const size_t column : columns_.labels) labels_.push_back(row.cells[column].text());
    row_numbers_.push_back(row.number);
  }

  [[nodiscard]] float read_flag(std::string_view text, Spot spot) const {
    const std::string word = to_lower(text);
    if (word == "true" || word == "false") return word == "true" ? 1 : 0;
    if (const std::string cause = explain_bad_number(text); !cause.empty()) refuse(spot, cause);
    const char* advice = "Correct it, or remove the row";
    if (row_numbers_.empty()) {
      advice = layout_.header.is_in_file
                   ? "Write the column as numbers, or list it in data.ignore_columns; if this row "
                     "is a second header, remove it"
                   : "Write the column as numbers, or set data.header if this row is a header";
    }
    refuse(spot, fmt::format("{} is not a number such as -1234.5. {}", quote(text), advice));
  }

  /// Whether the labels are names. Numbers with a word among them are refused at the word.
  [[nodiscard]] bool are_words() const {
    if (columns_.labels.size() > 1 || request_.loss == "mse") return false;
    const auto is_word = [](const std::string& text) { return !looks_like_number(text); };
    const std::vector<std::string>& known = tables::known_classes(request_);
    if (!known.empty()) {
      const auto is_number = [&](const std::string& text) { return !is_word(text); };
      if (std::ranges::all_of(known, is_number)) return false;
      return std::ranges::any_of(known, is_number) || std::ranges::any_of(labels_, is_word);
    }
    if (!request_.trained.task.empty()) return false;
    const auto number = std::ranges::find_if_not(labels_, is_word);
    if (number == labels_.end()) return true;
    if (2 * std::ranges::count_if(labels_, is_word) <= std::ssize(labels_)) return false;
    refuse(label_spot(number - labels_.begin()),
           fmt::format("the label {} is a number, and most others are not. Correct it, or list "
                       "every class in data.classes",
                       quote(*number)));
  }

  /// A header of numbers, such as wavelengths, passes for data but for its one word.
  void refuse_hidden_header() const {
    constexpr size_t enough_rows = 20;
    if (!header_is_guessed_absent_ || labels_.size() < enough_rows) return;
    if (!tables::known_classes(request_).empty() || std::ranges::count(labels_, labels_[0]) > 1)
      return;
    refuse(label_spot(0),
           fmt::format("no other row has the label {}, so this one could be a header. "
                       "Set data.header to true or false",
                       quote(labels_[0])));
  }

  Array read_words() {
    refuse_hidden_header();
    Array labels{request_.path, tables::int64, {rows()}};
    labels.own(number_words(labels_, request_, label_place(), schema_));
    return labels;
  }

  Array read_numbers() {
    std::vector<double> values;
    values.reserve(labels_.size());
    for (const std::string& text : labels_) {
      const Spot spot = label_spot(values.size());
      const std::optional<double> value = numbers_.read(text, spot);
      if (!value) refuse_label(text, spot);
      values.push_back(*value);
    }
    // Whether 1,000 is a whole number is not known until the decimal mark is.
    if (const auto doubt = numbers_.doubt(layout_.rows.delimiter()))
      refuse(doubt->spot, doubt->cause);
    Array stored{request_.path, tables::float64, {rows()}};
    if (columns_.labels.size() > 1) stored.shape.push_back(std::ssize(columns_.labels));
    stored.own(std::move(values));
    return encode_labels(stored, request_, label_place(), schema_);
  }

  [[noreturn]] void refuse_label(const std::string& text, Spot spot) const {
    if (const std::string cause = explain_bad_number(text); !cause.empty()) refuse(spot, cause);
    const bool is_regression = request_.loss == "mse" || request_.trained.task == "regression" ||
                               columns_.labels.size() > 1;
    refuse(spot,
           fmt::format("the label {} is not a number, {}", quote(text),
                       is_regression ? "which regression needs. Correct it"
                                     : "as the training labels are. Correct it, or train with "
                                       "every class listed in data.classes"));
  }

  const tables::Request& request_;
  Layout layout_;
  tables::Columns columns_;
  NumberReader numbers_;
  tables::Schema schema_;
  bool header_is_guessed_absent_;
  tables::Features features_;
  std::vector<std::string> labels_;
  std::vector<size_t> row_numbers_;
};

}  // namespace

std::unique_ptr<tables::Table> read_table(std::string_view text, const Options& options,
                                          const tables::Request& request) {
  return TableReader(text, options, request).read();
}

}  // namespace trainhost::csv

// Logs which classes the model takes for which, as a table and an image.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <trainhost/media.hpp>
#include <trainhost/tensors.hpp>
#include <utility>
#include <vector>

#include "picture.hpp"

namespace trainhost {
namespace {

constexpr int64_t ignored_label = -100;
constexpr int64_t most_classes = 500;
constexpr const char* no_classes = "it is for classifiers, and this run's labels are not classes";

/// Soft yes-or-no labels are rounded, as for the accuracy.
template <class Label, class... Others>
std::vector<int64_t> whole_numbers(const AnyTensor& labels) {
  if constexpr (sizeof...(Others) > 0) {
    if (!labels.is<Label>()) return whole_numbers<Others...>(labels);
  }
  std::vector<int64_t> numbers;
  for (const Label label : labels.as<Label>().values()) numbers.push_back(std::llrint(label));
  return numbers;
}

std::string text_of(const Value& value) {
  return value.type() == TRAINHOST_TYPE_STRING ? value.text() : value.json();
}

class ConfusionMatrix {
 public:
  explicit ConfusionMatrix(Host host) : host_(host) {
    if (max_classes_ < 2 || max_classes_ > most_classes) {
      throw InputError("max_classes must be from 2 to " + std::to_string(most_classes) + ", not " +
                       std::to_string(max_classes_));
    }
    if (!host.argument("do_eval").boolean() && !host.argument("do_predict").boolean() &&
        host.argument("eval_strategy").text() == "no") {
      throw InputError(
          "it counts at each evaluation, and this run has none. Set eval_strategy to \"steps\" or "
          "\"epoch\", or do_eval for one at the end");
    }
  }

  void on_init_end(Event& /*event*/) {
    const std::string task = text_of(host_.model_config()["data_schema"]["task"]);
    const std::string loss = text_of(host_.model_config()["loss"]);
    is_yes_or_no_ = loss == "bce";
    if (task == "causal_lm" || loss == "mse" || (task == "regression" && !is_yes_or_no_)) {
      throw InputError(std::string(no_classes) + ". Leave the plugin out");
    }
  }

  void on_evaluate_begin(Event& /*event*/) { counts_.clear(); }

  void on_prediction_step(Event& event) {
    const std::optional<AnyTensor> labels = tensors_.labels();
    if (!labels || count(*labels)) return;
    // Training is under way, and a missing picture is no reason to end it.
    host_.warn(no_classes);
    event.request(TRAINHOST_DETACH);
  }

  void on_evaluate(Event& event) { log(event->metric_prefix); }
  void on_predict(Event& event) { log(event->metric_prefix); }

 private:
  /// False if the labels are no classes.
  bool count(const AnyTensor& tensor) {
    if (tensor.raw().dtype.code == kDLFloat && !is_yes_or_no_) return false;
    const auto labels = whole_numbers<float, double, int32_t, int16_t, uint8_t, int64_t>(tensor);
    const TensorView<const float> logits = tensors_.predictions();
    if (labels.empty()) return true;
    const size_t width = logits.values().size() / labels.size();
    if (width == 0 || width * labels.size() != logits.values().size()) return false;
    // With a logit for each label of a row, each is a class of its own that applies or does not.
    is_multi_label_ = width == 1 && logits.ndim() == 2 && logits.size(1) > 1;
    class_count_ = is_multi_label_ ? logits.size(1) : std::max<int64_t>(2, width);
    for (size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] == ignored_label) continue;
      if (labels[i] < 0 || labels[i] >= std::max<int64_t>(2, width)) return false;
      const std::span<const float> row = logits.values().subspan(i * width, width);
      const int64_t guess = width == 1 ? row[0] > 0 : std::ranges::max_element(row) - row.begin();
      if (is_multi_label_) {
        ++counts_[{i % class_count_, 2 * labels[i] + guess}];
      } else {
        ++counts_[{labels[i], guess}];
      }
    }
    return true;
  }

  /// All of them, or those with the most mistakes.
  [[nodiscard]] std::vector<int64_t> classes_to_show() const {
    std::vector<int64_t> mistakes(class_count_);
    for (const auto& [cell, count] : counts_) {
      const auto [row, column] = cell;
      if (is_multi_label_ ? column / 2 == column % 2 : row == column) continue;
      mistakes[row] += count;
      if (!is_multi_label_) mistakes[column] += count;
    }
    std::vector<int64_t> classes(class_count_);
    std::iota(classes.begin(), classes.end(), 0);
    std::ranges::stable_sort(classes, std::greater(), [&](int64_t each) { return mistakes[each]; });
    classes.resize(std::min(class_count_, max_classes_));
    std::ranges::sort(classes);
    return classes;
  }

  [[nodiscard]] std::vector<Grid::Heading> headings(const std::vector<int64_t>& classes) const {
    const Value config = host_.model_config();
    const Value list = config["data_schema"][is_multi_label_ ? "label_columns" : "label_names"];
    const auto names = list.type() == TRAINHOST_TYPE_LIST ? list.items() : std::vector<Value>();
    std::vector<Grid::Heading> all;
    for (const int64_t number : classes) {
      const std::string digits = std::to_string(number);
      const Value name = number < std::ssize(names) ? names[number] : config["id2label"][digits];
      all.push_back({name.is_set() ? text_of(name) : digits, number});
    }
    return all;
  }

  [[nodiscard]] Grid make_grid() const {
    const std::vector<int64_t> classes = classes_to_show();
    Grid grid{"actual", "predicted", headings(classes), headings(classes), {}};
    if (is_multi_label_) {
      grid.row_title = "label";
      grid.column_title = "outcome";
      grid.columns = {{"true no"}, {"false yes"}, {"false no"}, {"true yes"}};
    } else if (std::ssize(classes) < class_count_) {
      grid.columns.push_back({"(others)"});
    }
    grid.counts.assign(classes.size(), std::vector<int64_t>(grid.columns.size()));
    const auto place_of = [&](int64_t number) {
      return std::ranges::find(classes, number) - classes.begin();
    };
    for (const auto& [cell, count] : counts_) {
      if (const int64_t row = place_of(cell.first); row < std::ssize(classes)) {
        grid.counts[row][is_multi_label_ ? cell.second : place_of(cell.second)] += count;
      }
    }
    return grid;
  }

  void log(const std::string& prefix) const {
    if (counts_.empty()) {
      host_.info("the " + prefix + " data has no labels, so it has no confusion matrix");
      return;
    }
    const Grid grid = make_grid();
    Media::Table table{.columns = {grid.row_title + " / " + grid.column_title}};
    for (const Grid::Heading& column : grid.columns) table.columns.push_back(column.name);
    for (size_t i = 0; i < grid.rows.size(); ++i) {
      std::vector<Media::Cell>& row = table.rows.emplace_back();
      row.emplace_back(grid.rows[i].name);
      row.insert(row.end(), grid.counts[i].begin(), grid.counts[i].end());
    }
    const std::string name = prefix + "/" + host_.instance_name();
    media_.add_table(name, table);
    media_.add_image(name + "_image", Picture::of(grid));
  }

  Host host_;
  Tensors tensors_{host_};
  Media media_{host_};
  int64_t max_classes_ = host_.option("max_classes").integer();
  bool is_yes_or_no_ = false;
  bool is_multi_label_ = false;
  int64_t class_count_ = 0;
  /// By the actual and the predicted class. With several labels a row, by the label and by
  /// 2 * actual + predicted.
  std::map<std::pair<int64_t, int64_t>, int64_t> counts_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::ConfusionMatrix,
    {.id = "confusion_matrix",
     .version = TRAINHOST_VERSION,
     .description = "Logs a table and an image of actual against predicted classes",
     .flags = TRAINHOST_PLUGIN_READS_PREDICTIONS,
     .options = {trainhost::option("max_classes", TRAINHOST_TYPE_INT, "40",
                                   "With more classes, show this many: those with the most "
                                   "mistakes. Up to 500")},
     .required_host_minor = 1})

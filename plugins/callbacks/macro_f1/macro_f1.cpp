// Adds macro F1 to each evaluation. It also serves as the pattern for a metric of one's own.
#include <trainhost/ext/tensors.h>

#include <algorithm>
#include <map>
#include <span>
#include <trainhost/plugin.hpp>

namespace trainhost {
namespace {

constexpr int64_t ignored_label = -100;

template <class Element>
std::span<const Element> elements(const DLTensor& tensor) {
  return {static_cast<const Element*>(tensor.data),
          static_cast<size_t>(trainhost_element_count(&tensor))};
}

class MacroF1 {
 public:
  explicit MacroF1(Host host) : host_(host) {}

  void on_init_end(Event& /*event*/) {
    const std::string task = host_.model_config()["data_schema"]["task"].text_or("");
    if (task == "causal_lm" || loss() == "mse") refuse_task();
  }

  void on_evaluate_begin(Event& /*event*/) { counts_.clear(); }

  void on_prediction_step(Event& event) {
    const auto& tensors = host_.extension<trainhost_tensors_ext>(TRAINHOST_EXT_TENSORS);
    DLTensor labels;
    const trainhost_status status = tensors.labels(host_.raw(), &labels);
    if (status == TRAINHOST_NOT_FOUND) return;  // predicting on a file without labels
    check(status);
    DLTensor logits;
    check(tensors.predictions(host_.raw(), &logits));
    // With a logit for each label of a row, each is a class of its own that applies or does not.
    const bool is_multi_label = labels.ndim == 2 && logits.ndim == 2;
    const int64_t labels_a_row = is_multi_label ? labels.shape[1] : 1;
    if (labels_a_row > 1 && loss() == "cross_entropy") refuse_task();  // probabilities
    if (labels.dtype.code == kDLFloat && labels.dtype.bits == 32) {
      count(elements<float>(logits), elements<float>(labels), labels_a_row);
    } else if (labels.dtype.code == kDLInt && labels.dtype.bits == 64) {
      count(elements<float>(logits), elements<int64_t>(labels), labels_a_row);
    } else {
      throw InputError("it reads labels of the types int64 and float32. Save them as one of those");
    }
    // Added before the evaluation's log, it is one of that evaluation's metrics.
    if (event.is_last_batch()) host_.add_metric("macro_f1", score());
  }

 private:
  struct Counts {
    int64_t hits = 0;
    int64_t predicted = 0;
    int64_t actual = 0;
  };

  [[nodiscard]] std::string loss() const {
    const Value name = host_.model_config()["loss"];
    return name.type() == TRAINHOST_TYPE_STRING ? name.text() : "";
  }

  [[noreturn]] static void refuse_task() {
    throw InputError(
        "macro F1 is a measure for classifiers, and this run's labels are not classes. "
        "Leave the plugin out");
  }

  template <class Label>
  void count(std::span<const float> logits, std::span<const Label> labels, int64_t labels_a_row) {
    if (labels.empty()) return;
    const size_t width = logits.size() / labels.size();
    if (width == 0 || logits.size() % labels.size() != 0) refuse_task();
    for (size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] == ignored_label) continue;
      const std::span<const float> row = logits.subspan(i * width, width);
      const int64_t guess = width == 1 ? row[0] > 0 : std::ranges::max_element(row) - row.begin();
      if (width == 1 && labels[i] != 0 && labels[i] != 1) refuse_task();
      const auto truth = static_cast<int64_t>(labels[i]);
      if (labels_a_row == 1) {
        note(guess, true, guess == truth);
        if (guess != truth) note(truth, false, true);
      } else {
        note(static_cast<int64_t>(i % labels_a_row), guess == 1, truth == 1);
      }
    }
  }

  void note(int64_t label, bool is_predicted, bool is_actual) {
    Counts& counts = counts_[label];
    counts.hits += is_predicted && is_actual;
    counts.predicted += is_predicted;
    counts.actual += is_actual;
  }

  /// The mean over the classes that were seen or predicted, as scikit-learn takes it.
  [[nodiscard]] double score() const {
    double sum = 0;
    for (const auto& [label, counts] : counts_) {
      if (counts.hits > 0) sum += 2.0 * counts.hits / (counts.predicted + counts.actual);
    }
    return counts_.empty() ? 0 : sum / counts_.size();
  }

  Host host_;
  std::map<int64_t, Counts> counts_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::MacroF1,
                 {.id = "macro_f1",
                  .version = TRAINHOST_VERSION,
                  .description = "Adds eval_macro_f1: each class's F1 score, averaged",
                  .flags = TRAINHOST_PLUGIN_READS_PREDICTIONS,
                  .metrics = "macro_f1"})

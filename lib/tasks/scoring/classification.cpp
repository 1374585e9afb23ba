#include "lib/tasks/scoring/classification.hpp"

#include <ATen/ATen.h>

#include "base/text.hpp"
#include "lib/tasks/scoring/metrics.hpp"
#include "lib/tasks/scoring/prediction_table.hpp"

namespace trainhost {
namespace {

using metrics::Counts;

/// With more classes, no probability of each is kept or written.
constexpr int64_t few_classes = 100;

/// A tally's sums are two for the whole, and then the Counts of each class.
enum Sum : uint8_t { hits, labelled, first_count };

Counts counts_of(const Scorer::Tally& tally, size_t index) {
  const double* three = &tally.sums.at(first_count + 3 * index);
  return {three[0], three[1], three[2]};
}

void add_counts(Scorer::Tally& tally, size_t index, Counts more) {
  tally.sums.resize(std::max(tally.sums.size(), first_count + 3 * (index + 1)));
  double* three = &tally.sums[first_count + 3 * index];
  three[0] += more.right;
  three[1] += more.predicted;
  three[2] += more.actual;
}

std::vector<int64_t> integers_in(const at::Tensor& values) {
  const at::Tensor dense = values.to(at::kLong).contiguous();
  return {dense.const_data_ptr<int64_t>(), dense.const_data_ptr<int64_t>() + dense.numel()};
}

/// Not through Schema, since a third party's names may be numbers.
Json class_names(const Json& config) {
  const Json::json_pointer saved("/data_schema/label_names");
  if (config.contains(saved) && config[saved].is_array()) return config[saved];
  Json names = Json::array();
  const Json given = config.value("id2label", Json());
  while (given.contains(std::to_string(names.size())))
    names.push_back(given[std::to_string(names.size())]);
  return names.empty() || names[0] == "LABEL_0" ? Json::array() : names;
}

class Classification : public TaskScorer {
 public:
  Classification(const Json& config, std::string name, bool measures)
      : names_(class_names(config)),
        name_(std::move(name)),
        are_independent_(config.value("loss", Json()) == "bce" ||
                         config.value("problem_type", Json()) == "multi_label_classification"),
        measures_(measures) {}

  [[nodiscard]] std::string task_name() const override { return name_; }
  [[nodiscard]] bool reads_predictions() const override { return measures_; }
  [[nodiscard]] std::vector<std::string> metric_names() const override {
    if (!measures_) return {};
    return {"accuracy", "precision", "recall", "f1", "auc", "matthews_correlation"};
  }

  void accumulate(const at::Tensor& logits, const Batch& batch, Tally& tally) const override {
    if (batch.find("labels") == nullptr) return;
    const at::Tensor& given = batch.at("labels");
    const bool are_flags = given.numel() == logits.numel();
    const std::vector<int64_t> labels =
        integers_in(given.is_floating_point() ? given.round() : given);
    const std::vector<int64_t> classes = integers_in(predicted_classes(logits, are_flags));
    if (labels.size() != classes.size()) return;
    const int64_t flags = are_flags && logits.dim() > 1 ? logits.size(-1) : 1;
    add_counts(tally, flags > 1 ? flags - 1 : are_flags ? 1 : logits.size(-1) - 1, {});
    for (size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] < 0) continue;
      const double is_right = labels[i] == classes[i] ? 1 : 0;
      tally.sums[hits] += is_right;
      ++tally.sums[labelled];
      if (flags > 1) {
        const auto is_predicted = static_cast<double>(classes[i]);
        add_counts(tally, i % flags,
                   {is_right * is_predicted, is_predicted, static_cast<double>(labels[i])});
      } else {
        add_counts(tally, labels[i], {is_right, 0, 1});
        add_counts(tally, classes[i], {0, 1, 0});
      }
    }
    if (logits.dim() <= 2) keep_for_auc(logits, labels, are_flags, tally);
  }

  [[nodiscard]] Metrics metrics(std::optional<double> /*loss*/, const Tally& tally) const override {
    if (tally.sums.empty() || tally.sums[labelled] == 0) return {};
    std::vector<Counts> classes((tally.sums.size() - first_count) / 3);
    Counts all;
    double commonest = 0;
    for (size_t i = 0; i < classes.size(); ++i) {
      const Counts& each = classes[i] = counts_of(tally, i);
      all = {all.right + each.right, all.predicted + each.predicted, all.actual + each.actual};
      commonest = std::max(commonest, each.actual);
    }
    const bool has_several = all.actual != tally.sums[labelled] || all.predicted != all.actual;
    Metrics found{{"accuracy", tally.sums[hits] / tally.sums[labelled]}};
    if (!has_several) found.emplace_back("majority_baseline", commonest / all.actual);
    add_f1(has_several           ? std::vector{all}
           : classes.size() == 2 ? std::vector{classes[1]}
                                 : classes,
           found);
    if (!tally.kept.empty())
      found.emplace_back("auc",
                         mean_auc(tally, has_several || classes.size() > 2 ? classes.size() : 1));
    if (!has_several) found.emplace_back("matthews_correlation", metrics::matthews(classes));
    return found;
  }

  [[nodiscard]] Json prediction(const at::Tensor& logits,
                                const at::Tensor& /*mask*/) const override {
    const Json number = to_list(predicted_classes(logits.unsqueeze(0), are_independent_)[0]);
    Json line = {{"prediction", number}, {"logits", to_list(logits)}};
    if (number.is_number() && number < names_.size()) line["label"] = names_[number.get<size_t>()];
    if (logits.dim() > 1) return line;
    line["probabilities"] = to_list(probabilities(logits.reshape({1, -1}), are_independent_)[0]);
    if (!number.is_array() || names_.empty()) return line;
    line["labels"] = Json::array();
    for (size_t i = 0; i < number.size(); ++i) {
      if (number[i] == 1) line["labels"].push_back(name_of(i));
    }
    return line;
  }

  void add_to_table(const Json& line, const std::string& id_column,
                    std::string& table) const override {
    if (!line.contains("probabilities")) return;
    const Json &number = line["prediction"], &shares = line["probabilities"];
    std::vector<std::string> chosen;
    for (size_t i = 0; i < shares.size(); ++i) {
      if (number.is_array() ? number[i] == 1 : number == i) chosen.push_back(name_of(i));
    }
    NamedCells cells{{"prediction", join(chosen, "|")}};
    if (number.is_number()) cells.emplace_back("probability", shares[number.get<size_t>()]);
    for (size_t i = 0; i < shares.size() && std::ssize(shares) <= few_classes; ++i)
      cells.emplace_back("probability_" + name_of(i), shares[i]);
    add_row(line, id_column, std::move(cells), table);
  }

 protected:
  /// The means over those that occur, as labels or as predictions.
  static void add_f1(std::vector<Counts> classes, Metrics& found) {
    std::erase_if(classes, [](const Counts& each) { return each.actual + each.predicted == 0; });
    for (const auto& [name, measure] : {std::pair{"precision", &Counts::precision},
                                        {"recall", &Counts::recall},
                                        {"f1", &Counts::f1}}) {
      double total = 0;
      for (const Counts& each : classes) total += (each.*measure)();
      found.emplace_back(name, total / std::max(1.0, static_cast<double>(classes.size())));
    }
  }

  [[nodiscard]] std::string name_of(size_t index) const {
    if (index >= names_.size()) return std::to_string(index);
    return names_[index].is_string() ? names_[index].get<std::string>() : dump_json(names_[index]);
  }

  Json names_;

 private:
  /// The largest logit's index or, for independent yes-or-no logits, whether each is above 0.
  static at::Tensor predicted_classes(const at::Tensor& logits, bool are_independent) {
    const bool is_single = logits.dim() == 1 || logits.size(-1) == 1;
    if (!are_independent && !is_single) return logits.argmax(-1);
    return (logits.dim() > 1 ? logits.squeeze(-1) : logits).gt(0).to(at::kLong);
  }

  /// Of [rows, outputs]. A single logit stands for two classes.
  static at::Tensor probabilities(const at::Tensor& logits, bool are_independent) {
    if (logits.size(1) == 1) return at::cat({-logits, logits}, 1).sigmoid();
    return are_independent ? logits.sigmoid() : logits.softmax(1);
  }

  /// For each row and class, its probability and whether it is a label. Of two, only for the
  /// second.
  static void keep_for_auc(const at::Tensor& logits, const std::vector<int64_t>& labels,
                           bool are_flags, Tally& tally) {
    const int64_t rows = logits.size(0);
    const at::Tensor shares =
        probabilities(logits.reshape({rows, -1}).to(at::kDouble), are_flags).contiguous();
    const int64_t classes = shares.size(1);
    if (classes > few_classes) return;
    const bool has_several = std::ssize(labels) > rows;
    for (int64_t row = 0; row < rows; ++row) {
      if (labels[has_several ? row * classes : row] < 0) continue;
      for (int64_t i = classes == 2 && !has_several ? 1 : 0; i < classes; ++i) {
        tally.kept.push_back(shares.const_data_ptr<double>()[row * classes + i]);
        tally.kept.push_back((has_several ? labels[row * classes + i] == 1 : labels[row] == i) ? 1
                                                                                               : 0);
      }
    }
  }

  /// Each class against the rest, over those that have both.
  static double mean_auc(const Tally& tally, size_t classes) {
    double total = 0, count = 0;
    for (size_t each = 0; each < classes; ++each) {
      std::vector<double> scores, is_positive;
      for (size_t i = 2 * each; i < tally.kept.size(); i += 2 * classes) {
        scores.push_back(tally.kept[i]);
        is_positive.push_back(tally.kept[i + 1]);
      }
      if (const double area = metrics::auc(scores, is_positive); !std::isnan(area)) {
        total += area;
        ++count;
      }
    }
    return total / count;
  }

  std::string name_;
  bool are_independent_, measures_;
};

/// Where the tags mark spans, precision, recall and F1 are those of whole entities.
class TokenClassification final : public Classification {
 public:
  TokenClassification(const Json& config, bool measures)
      : Classification(config, "token_classification", measures) {
    for (size_t i = 0; i < names_.size(); ++i) tags_.push_back(name_of(i));
    if (!metrics::are_span_tags(tags_)) tags_.clear();
  }

  [[nodiscard]] std::vector<std::string> metric_names() const override {
    if (!reads_predictions()) return {};
    return {"accuracy", "precision", "recall", "f1"};
  }
  [[nodiscard]] const char* mask_name() const override { return "prediction_mask"; }

  void accumulate(const at::Tensor& logits, const Batch& batch, Tally& tally) const override {
    if (tags_.empty() || batch.find("labels") == nullptr)
      return Classification::accumulate(logits, batch, tally);
    for (int64_t row = 0; row < logits.size(0); ++row) {
      const at::Tensor labels = batch.at("labels")[row], is_labelled = labels.ge(0);
      const std::vector<int64_t> actual = integers_in(labels.masked_select(is_labelled));
      const std::vector<int64_t> predicted =
          integers_in(logits[row].argmax(-1).masked_select(is_labelled));
      const auto wanted = metrics::entities_in(actual, tags_),
                 found = metrics::entities_in(predicted, tags_);
      const auto is_wanted = [&](const metrics::Entity& each) {
        return std::ranges::count(wanted, each) > 0;
      };
      add_counts(tally, 0,
                 {static_cast<double>(std::ranges::count_if(found, is_wanted)),
                  static_cast<double>(found.size()), static_cast<double>(wanted.size())});
      for (size_t i = 0; i < actual.size(); ++i)
        tally.sums[hits] += actual[i] == predicted[i] ? 1 : 0;
      tally.sums[labelled] += static_cast<double>(actual.size());
    }
  }

  [[nodiscard]] Metrics metrics(std::optional<double> loss, const Tally& tally) const override {
    if (tags_.empty() || tally.sums.empty()) return Classification::metrics(loss, tally);
    Metrics found{{"accuracy", tally.sums[hits] / tally.sums[labelled]}};
    add_f1({counts_of(tally, 0)}, found);
    return found;
  }

  /// The mask has each word's number, from 1, at its first token. A word without tokens gets null.
  [[nodiscard]] Json prediction(const at::Tensor& logits, const at::Tensor& mask) const override {
    const auto [shares, classes] = logits.softmax(-1).max(-1);
    const std::vector<int64_t> words =
        integers_in(mask.defined() ? mask : at::arange(1, logits.size(0) + 1));
    Json line = {
        {"prediction", Json::array()}, {"labels", Json::array()}, {"probabilities", Json::array()}};
    for (int64_t i = 0; i < std::ssize(words); ++i) {
      if (words[i] == 0) continue;
      line["prediction"][words[i] - 1] = to_list(classes[i]);
      line["labels"][words[i] - 1] = name_of(classes[i].item<int64_t>());
      line["probabilities"][words[i] - 1] = to_list(shares[i]);
    }
    return line;
  }

  void add_to_table(const Json& line, const std::string& id_column,
                    std::string& table) const override {
    const auto spaced = [&](const char* key) {
      std::vector<std::string> parts;
      for (const Json& each : line[key])
        parts.push_back(each.is_string() ? each.get<std::string>() : dump_json(each));
      return join(parts, " ");
    };
    add_row(line, id_column,
            {{"prediction", spaced("labels")}, {"probability", spaced("probabilities")}}, table);
  }

 private:
  std::vector<std::string> tags_;  ///< none unless they mark spans
};

}  // namespace

std::unique_ptr<TaskScorer> make_classification_scorer(const Json& config, std::string name,
                                                       bool measures) {
  return std::make_unique<Classification>(config, std::move(name), measures);
}

std::unique_ptr<TaskScorer> make_token_scorer(const Json& config, bool measures) {
  return std::make_unique<TokenClassification>(config, measures);
}

}  // namespace trainhost

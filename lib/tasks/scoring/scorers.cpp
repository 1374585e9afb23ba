#include "lib/tasks/scoring/scorers.hpp"

#include <ATen/ATen.h>

#include <map>

#include "lib/rows/float64_columns.hpp"
#include "lib/tasks/scoring/classification.hpp"
#include "lib/tasks/scoring/metrics.hpp"
#include "lib/tasks/scoring/prediction_table.hpp"

namespace trainhost {
namespace {

/// In the data's schema; null if it is not there.
Json learned(const Json& config, const std::string& key) {
  const Json::json_pointer place("/data_schema/" + key);
  return config.contains(place) ? config[place] : Json();
}

/// For a model whose outputs mean nothing to us.
class LossOnly final : public TaskScorer {
 public:
  [[nodiscard]] std::string task_name() const override { return "other"; }
  [[nodiscard]] Json prediction(const at::Tensor& output,
                                const at::Tensor& /*mask*/) const override {
    return {{"prediction", to_list(output)}};
  }
};

/// With several targets, each metric is the mean of theirs.
class Regression final : public TaskScorer {
 public:
  Regression(const Json& config, bool measures)
      : targets_(learned(config, "label_columns")),
        is_padded_(learned(config, "label_padding") == ignored_label),
        measures_(measures) {}

  [[nodiscard]] std::string task_name() const override { return "regression"; }
  [[nodiscard]] bool reads_predictions() const override { return measures_; }
  [[nodiscard]] std::vector<std::string> metric_names() const override {
    if (!measures_) return {};
    return {"mae", "rmse", "r2", "pearson", "spearman"};
  }

  /// It keeps each output's target, value and label; of sequences and very wide rows, only sums.
  void accumulate(const at::Tensor& outputs, const Batch& batch, Tally& tally) const override {
    const at::Tensor* given = batch.find(rows::float64_labels);
    if (given == nullptr) given = batch.find("labels");
    if (given == nullptr || given->numel() != outputs.numel()) return;
    const at::Tensor values = outputs.to(at::kDouble).contiguous(),
                     labels = given->to(at::kDouble).contiguous();
    const int64_t width = outputs.numel() / outputs.size(0);
    const bool keeps = outputs.dim() <= 2 && width <= 100 && !is_padded_;
    tally.sums.resize(3);
    for (int64_t i = 0; i < values.numel(); ++i) {
      const double value = values.const_data_ptr<double>()[i],
                   label = labels.const_data_ptr<double>()[i];
      if (is_padded_ && label == ignored_label) continue;
      ++tally.sums[0];
      tally.sums[1] += std::abs(value - label);
      tally.sums[2] += (value - label) * (value - label);
      if (keeps)
        tally.kept.insert(tally.kept.end(), {static_cast<double>(i % width), value, label});
    }
  }

  [[nodiscard]] Metrics metrics(std::optional<double> /*loss*/, const Tally& tally) const override {
    if (tally.sums.empty()) return {};
    Metrics found{{"mae", tally.sums[1] / tally.sums[0]},
                  {"rmse", std::sqrt(tally.sums[2] / tally.sums[0])}};
    std::map<double, std::pair<std::vector<double>, std::vector<double>>> targets;
    for (size_t i = 0; i < tally.kept.size(); i += 3) {
      targets[tally.kept[i]].first.push_back(tally.kept[i + 1]);
      targets[tally.kept[i]].second.push_back(tally.kept[i + 2]);
    }
    if (targets.empty()) return found;
    for (const auto& [name, measure] : {std::pair{"r2", &metrics::r2},
                                        {"pearson", &metrics::pearson},
                                        {"spearman", &metrics::spearman}}) {
      double total = 0;
      for (const auto& [index, pairs] : targets) total += measure(pairs.first, pairs.second);
      found.emplace_back(name, total / static_cast<double>(targets.size()));
    }
    return found;
  }

  [[nodiscard]] Json prediction(const at::Tensor& output,
                                const at::Tensor& /*mask*/) const override {
    return {{"prediction", to_list(output.numel() == 1 ? output.squeeze() : output)}};
  }

  void add_to_table(const Json& line, const std::string& id_column,
                    std::string& table) const override {
    const Json& values = line["prediction"];
    if (!values.is_array()) return add_row(line, id_column, {{"prediction", values}}, table);
    if (!targets_.is_array() || targets_.size() != values.size()) return;
    NamedCells cells;
    for (size_t i = 0; i < values.size(); ++i)
      cells.emplace_back("prediction_" + targets_[i].get<std::string>(), values[i]);
    add_row(line, id_column, std::move(cells), table);
  }

 private:
  Json targets_;
  bool is_padded_, measures_;
};

class CausalLm : public TaskScorer {
 public:
  /// Trainer does not log the perplexity, so an evaluation has it only to rank by.
  explicit CausalLm(bool logs_perplexity) : logs_perplexity_(logs_perplexity) {}

  [[nodiscard]] std::string task_name() const override { return "causal_lm"; }
  [[nodiscard]] std::vector<std::string> metric_names() const override { return {"perplexity"}; }
  [[nodiscard]] Metrics metrics(std::optional<double> loss, const Tally& /*tally*/) const override {
    return loss && logs_perplexity_ ? final_results(*loss) : Metrics();
  }
  [[nodiscard]] Metrics final_results(double loss) const override {
    return {{"perplexity", std::exp(loss)}};
  }
  [[nodiscard]] Json prediction(const at::Tensor& logits, const at::Tensor& mask) const override {
    const at::Tensor tokens = logits.argmax(-1);
    return {{"prediction", to_list(mask.defined() ? tokens.masked_select(mask.ne(0)) : tokens)}};
  }

 private:
  bool logs_perplexity_;
};

/// Its model gives each position's likeliest token, since the logits would be too many.
class MaskedLm final : public CausalLm {
 public:
  MaskedLm(bool logs_perplexity, bool measures) : CausalLm(logs_perplexity), measures_(measures) {}

  [[nodiscard]] std::string task_name() const override { return "masked_lm"; }
  [[nodiscard]] bool reads_predictions() const override { return measures_; }
  [[nodiscard]] const char* mask_name() const override { return "prediction_mask"; }
  [[nodiscard]] std::vector<std::string> metric_names() const override {
    if (!measures_) return {"perplexity"};
    return {"accuracy", "perplexity"};
  }
  void accumulate(const at::Tensor& tokens, const Batch& batch, Tally& tally) const override {
    if (batch.find("labels") == nullptr) return;
    tally.sums.resize(2);
    tally.sums[0] += tokens.to(at::kLong).eq(batch.at("labels")).sum().item<double>();
    tally.sums[1] += batch.at("labels").ne(ignored_label).sum().item<double>();
  }
  [[nodiscard]] Metrics metrics(std::optional<double> loss, const Tally& tally) const override {
    Metrics found = CausalLm::metrics(loss, tally);
    if (!tally.sums.empty()) found.emplace_back("accuracy", tally.sums[0] / tally.sums[1]);
    return found;
  }
  [[nodiscard]] Json prediction(const at::Tensor& tokens, const at::Tensor& mask) const override {
    return {{"prediction",
             to_list((mask.defined() ? tokens.masked_select(mask.ne(0)) : tokens).to(at::kLong))}};
  }

 private:
  bool measures_;
};

std::string classification_name(const Json& config) {
  const std::string classes = dump_json(config.value("architectures", Json()));
  if (classes.find("ForSequenceClassification") != std::string::npos) return "text_classification";
  return classes.find("ForImageClassification") != std::string::npos ? "image_classification"
                                                                     : "classification";
}

}  // namespace

std::unique_ptr<TaskScorer> make_scorer(const Scorer::Request& request,
                                        const ScoringOptions& options) {
  const bool measures = !options.prediction_loss_only;
  const bool ranks_by_perplexity = options.metric_for_best_model.ends_with("_perplexity");
  switch (request.task) {
    case Task::classification:
      return make_classification_scorer(request.config, classification_name(request.config),
                                        measures);
    case Task::token_classification: return make_token_scorer(request.config, measures);
    case Task::regression: return std::make_unique<Regression>(request.config, measures);
    case Task::causal_lm: return std::make_unique<CausalLm>(ranks_by_perplexity);
    case Task::masked_lm: return std::make_unique<MaskedLm>(ranks_by_perplexity, measures);
    case Task::other: break;
  }
  return std::make_unique<LossOnly>();
}

}  // namespace trainhost

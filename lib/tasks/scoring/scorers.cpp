#include "lib/tasks/scoring/scorers.hpp"

#include <fmt/format.h>

#include "base/schema.hpp"

namespace trainhost {
namespace {

/// Nested lists, as Tensor.tolist gives.
Json to_list(const at::Tensor& values) {
  if (values.dim() == 0 && !values.is_floating_point()) return values.item<int64_t>();
  if (values.dim() == 0 && values.scalar_type() == at::kDouble)
    return json_number(values.item<double>());
  // By way of its shortest spelling, so that 0.1f is not written as 0.10000000149011612.
  if (values.dim() == 0)
    return json_number(std::strtod(fmt::format("{}", values.item<float>()).c_str(), nullptr));
  Json list = Json::array();
  for (const at::Tensor& part : values.unbind()) list.push_back(to_list(part));
  return list;
}

/// The largest logit's index or, for independent yes-or-no logits, whether each is above 0.
at::Tensor predicted_classes(const at::Tensor& logits, bool are_independent) {
  const bool is_single = logits.dim() == 1 || logits.size(-1) == 1;
  if (!are_independent && !is_single) return logits.argmax(-1);
  return (logits.dim() > 1 ? logits.squeeze(-1) : logits).gt(0).to(at::kLong);
}

/// For a model whose outputs mean nothing to us.
class LossOnly final : public Scorer {
 public:
  [[nodiscard]] std::string task_name() const override { return "other"; }
  [[nodiscard]] Json prediction(const at::Tensor& output,
                                const at::Tensor& /*mask*/) const override {
    return {{"prediction", to_list(output)}};
  }
};

class Regression final : public Scorer {
 public:
  [[nodiscard]] std::string task_name() const override { return "regression"; }
  [[nodiscard]] Json prediction(const at::Tensor& output,
                                const at::Tensor& /*mask*/) const override {
    return {{"prediction", to_list(output.numel() == 1 ? output.squeeze() : output)}};
  }
};

class Classification final : public Scorer {
 public:
  Classification(const Json& config, bool measures_accuracy)
      : are_independent_(config.value("loss", Json()) == "bce"),
        measures_accuracy_(measures_accuracy) {
    // Not through Schema, since a third party's names may be numbers.
    const Json::json_pointer names("/data_schema/label_names");
    if (config.contains(names) && config[names].is_array()) label_names_ = config[names];
  }

  [[nodiscard]] std::string task_name() const override { return "classification"; }
  [[nodiscard]] std::vector<std::string> metric_names() const override {
    if (!measures_accuracy_) return {};
    return {"accuracy"};
  }
  [[nodiscard]] size_t sum_count() const override { return measures_accuracy_ ? 2 : 0; }

  void accumulate(const at::Tensor& logits, const Batch& batch,
                  std::span<double> sums) const override {
    if (batch.find("labels") == nullptr) return;
    at::Tensor labels = batch.at("labels").reshape(-1);
    const at::Tensor classes =
        predicted_classes(logits, labels.numel() == logits.numel()).reshape(-1);
    if (labels.numel() != classes.numel()) return;
    if (labels.is_floating_point()) labels = labels.round();
    sums[correct] += classes.eq(labels).sum().item<double>();
    sums[labelled] += labels.ne(ignored_label).sum().item<double>();
  }

  [[nodiscard]] Metrics metrics(std::optional<double> /*loss*/,
                                std::span<const double> sums) const override {
    if (!measures_accuracy_ || sums[labelled] == 0) return {};
    return {{"accuracy", sums[correct] / sums[labelled]}};
  }

  [[nodiscard]] Json prediction(const at::Tensor& logits,
                                const at::Tensor& /*mask*/) const override {
    const Json number = to_list(predicted_classes(logits.unsqueeze(0), are_independent_)[0]);
    Json line = {{"prediction", number}, {"logits", to_list(logits)}};
    if (number.is_number() && number < label_names_.size())
      line["label"] = label_names_[number.get<size_t>()];
    return line;
  }

 private:
  static constexpr size_t correct = 0, labelled = 1;

  bool are_independent_, measures_accuracy_;
  Json label_names_;
};

class CausalLm final : public Scorer {
 public:
  /// Trainer does not log the perplexity, so an evaluation has it only to rank by.
  explicit CausalLm(bool logs_perplexity) : logs_perplexity_(logs_perplexity) {}

  [[nodiscard]] std::string task_name() const override { return "causal_lm"; }
  [[nodiscard]] std::vector<std::string> metric_names() const override { return {"perplexity"}; }
  [[nodiscard]] Metrics metrics(std::optional<double> loss,
                                std::span<const double> /*sums*/) const override {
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

}  // namespace

std::unique_ptr<Scorer> make_scorer(const Scorer::Request& request, const ScoringOptions& options) {
  switch (request.task) {
    case Task::classification:
      return std::make_unique<Classification>(request.config, !options.prediction_loss_only);
    case Task::regression: return std::make_unique<Regression>();
    case Task::causal_lm:
      return std::make_unique<CausalLm>(options.metric_for_best_model == "eval_perplexity");
    case Task::other: break;
  }
  return std::make_unique<LossOnly>();
}

}  // namespace trainhost

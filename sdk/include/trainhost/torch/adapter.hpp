// A Model around a forward function that was written without trainhost in mind.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <optional>
#include <string>
#include <vector>

#include "loss.hpp"
#include "model.hpp"
#include "survey.hpp"

namespace trainhost {

/// It finds out by trial whether forward returns a loss, logits or both, and scores them.
/// A subclass implements `run`, and calls `rehearse` once it can run.
class Adapter : public Model {
 public:
  [[nodiscard]] Task task() const final { return task_; }

  [[nodiscard]] int64_t count_targets(const Batch& batch) const final {
    const at::Tensor* labels = batch.find("labels");
    const bool is_by_row = uses_own_loss_ && (labels == nullptr || labels->is_floating_point());
    return is_by_row ? batch.rows() : objective_->count_targets(batch);
  }

  [[nodiscard]] Output forward(const Batch& batch, const Pass& pass) final {
    const std::vector<NamedTensor> results = pass.training ? run(batch, true) : evaluate(batch);
    at::Tensor logits;
    if (logits_at_) logits = results.at(*logits_at_).tensor;
    // A squeeze() in forward also takes the rows' axis from a batch of one.
    if (logits.defined() && logits.dim() < logits_rank_) logits = logits.unsqueeze(0);
    if (!uses_own_loss_) return objective_->score(logits, batch, pass);

    Output output;
    if (logits.defined()) output.predictions = objective_->arrange(logits, batch);
    if (takes_labels_ && batch.find("labels") == nullptr) return output;
    // The loss is a mean over the targets, which makes it NaN where there are none.
    const int64_t count = count_targets(batch);
    const at::Tensor mean = results.at(*loss_at_).tensor.to(at::kFloat).mean();
    output.loss_sum = count > 0 ? mean * count : mean.masked_fill(mean.isnan(), 0) * 0;
    return output;
  }

 protected:
  struct Rehearsal {
    std::string origin;  ///< names the model in errors
    bool takes_labels = false;
    int64_t rows = 2;
    bool needs_equal_lengths = false;  ///< then the shortest text is tried as well as the longest
  };

  /// The tensors that forward returns, named by their keys where they have any.
  [[nodiscard]] virtual std::vector<NamedTensor> run(const Batch& batch, bool training) = 0;

  /// The tensors that evaluation must leave as it found them.
  [[nodiscard]] virtual std::vector<at::Tensor> state() = 0;

  /// Runs the model on the first rows and on the most extreme ones, so that what does not fit is
  /// refused before training.
  void rehearse(const Host& host, const ModelContext& context, const Rehearsal& plan) {
    const c10::NoGradGuard no_grad;
    takes_labels_ = plan.takes_labels;
    objective_.emplace(host, context);
    const Split& split = first_split(context);
    const Batch sample = read_rows(split, 0, plan.rows);
    guarded_ = state();
    const std::vector<NamedTensor> results = attempt(sample, plan.origin, split.path);
    find_outputs(results, sample, plan.origin);
    if (logits_at_) settle_class_axis(split, sample, results[*logits_at_].tensor, plan);
    choose_loss(host, context, plan.origin, learns_to_copy(sample));

    task_ = objective_->task();
    const at::Tensor* labels = sample.find("labels");
    const at::Tensor logits = logits_at_ ? results[*logits_at_].tensor : at::Tensor();
    if (!uses_own_loss_) {
      const at::Tensor arranged = objective_->score(logits, sample, {}).predictions;
      objective_->check_labels(context, arranged.size(-1));
    } else if (task_ != Task::causal_lm) {
      const bool fits =
          logits.defined() &&
          (labels == nullptr ? takes_labels_
                             : objective_->fits(objective_->arrange(logits, sample), *labels));
      if (!fits) task_ = Task::other;
    }
    for (const ExtremeRow& row : find_extreme_rows(context, plan.needs_equal_lengths)) {
      attempt(row.split->read(std::vector<int64_t>(plan.rows, row.index)), plan.origin,
              describe_row(*row.split, row.index) + ", which has " + row.trait);
    }
  }

  [[nodiscard]] bool has_classes_second() const { return objective_->has_classes_second(); }

 private:
  /// A row that is as long as there are classes fits either axis, so the next ones are tried.
  void settle_class_axis(const Split& split, const Batch& sample, const at::Tensor& logits,
                         const Rehearsal& plan) {
    constexpr int64_t most_rows = 16;
    if (objective_->settle_class_axis(logits, sample) || sample.find("labels") == nullptr) return;
    for (int64_t row = 0; row < std::min(split.size, most_rows); ++row) {
      const Batch batch = split.read(std::vector<int64_t>(plan.rows, row));
      const at::Tensor other =
          attempt(batch, plan.origin, describe_row(split, row))[*logits_at_].tensor;
      if (objective_->settle_class_axis(other, batch)) return;
    }
  }

  /// Whether a language model's own loss holds each position against the token that it was just
  /// given, as one does that expects shifted labels. Without logits that is only a suspicion.
  bool learns_to_copy(const Batch& sample) {
    const at::Tensor* labels = sample.find("labels");
    if (objective_->task() != Task::causal_lm || !loss_at_ || !takes_labels_) return false;
    if (labels == nullptr || labels->size(1) < 2) return false;
    const auto output_with = [&](size_t output, const char* name, int64_t position, int64_t id) {
      Batch changed = sample;
      at::Tensor& column = std::ranges::find(changed.columns, name, &NamedTensor::name)->tensor;
      column = column.clone();
      column.select(1, position).fill_(id);
      return evaluate(changed)[output].tensor;
    };
    // A loss that shifts the labels itself never reads the first. The repeat rules out noise.
    const at::Tensor loss = output_with(*loss_at_, "labels", 0, 0);
    if (loss.equal(output_with(*loss_at_, "labels", 0, 1)) ||
        !loss.equal(output_with(*loss_at_, "labels", 0, 0)))
      return false;
    if (!logits_at_) return true;
    // A model may also shift its inputs, or see them all at once as an autoencoder does.
    const at::Tensor one = objective_->arrange(output_with(*logits_at_, "input_ids", 1, 0), sample);
    const at::Tensor other =
        objective_->arrange(output_with(*logits_at_, "input_ids", 1, 1), sample);
    return one.dim() == 3 && one.size(1) == labels->size(1) &&
           one.select(1, 0).allclose(other.select(1, 0)) &&
           !one.select(1, 1).allclose(other.select(1, 1));
  }

  /// Undoes what the pass writes to buffers, so that evaluating cannot change the training.
  std::vector<NamedTensor> evaluate(const Batch& batch) {
    std::vector<std::pair<at::Tensor, int64_t>> before;
    before.reserve(guarded_.size());
    for (const at::Tensor& each : guarded_) before.emplace_back(each.clone(), each._version());
    std::vector<NamedTensor> results = run(batch, false);
    for (size_t i = 0; i < guarded_.size(); ++i) {
      if (guarded_[i]._version() == before[i].second) continue;
      guarded_[i].copy_(before[i].first);
      has_written_ = true;
    }
    if (!has_written_) guarded_.clear();  // most models write to none, and then need no copies
    return results;
  }

  std::vector<NamedTensor> attempt(const Batch& batch, const std::string& origin,
                                   const std::string& rows) {
    const std::string problem = origin + " cannot take " + rows + ": ";
    const char* advice = ". Change the model or the data so that they fit";
    try {
      return evaluate(batch);
    } catch (const InputError& error) {
      throw InputError(problem + error.what());
    } catch (const c10::Error& error) {
      throw InputError(problem + error.what_without_backtrace() + advice);
    } catch (const std::exception& error) {
      throw InputError(problem + error.what() + advice);
    }
  }

  void find_outputs(const std::vector<NamedTensor>& results, const Batch& sample,
                    const std::string& origin) {
    const auto find = [&](std::string_view key, auto looks_like_it) -> std::optional<size_t> {
      const auto named = std::ranges::find(results, key, &NamedTensor::name);
      if (named != results.end()) return named - results.begin();
      for (size_t i = 0; i < results.size(); ++i) {
        const auto& [name, tensor] = results[i];
        if (name != "loss" && tensor.is_floating_point() && looks_like_it(tensor)) return i;
      }
      return std::nullopt;
    };
    logits_at_ = find("logits", [&](const at::Tensor& tensor) {
      return tensor.dim() > 0 && tensor.size(0) == sample.rows();
    });
    // Beside logits, a number that was computed without the labels is not their loss.
    const bool may_be_loss = takes_labels_ || !logits_at_ || sample.find("labels") == nullptr;
    loss_at_ = find("loss", [&](const at::Tensor& each) { return may_be_loss && each.dim() == 0; });
    if (logits_at_) logits_rank_ = results[*logits_at_].tensor.dim();
    if (!loss_at_ && !logits_at_) {
      throw InputError(origin + " returns neither a loss (a single float) nor logits (floats " +
                       "with the batch as their first axis). Return one of them from forward");
    }
  }

  void choose_loss(const Host& host, const ModelContext& context, const std::string& origin,
                   bool own_loss_copies) {
    const Value smoothing = host.argument("label_smoothing_factor");
    const char* needs_logits = nullptr;
    if (!named_loss(host).empty()) needs_logits = "loss";
    if (smoothing.is_set() && smoothing.number() > 0) needs_logits = "label_smoothing_factor";
    uses_own_loss_ = loss_at_ && needs_logits == nullptr;
    if (uses_own_loss_ && own_loss_copies) {
      uses_own_loss_ = !logits_at_;
      host.warn(
          "the loss of " + origin + " does not shift the labels, which repeat input_ids. " +
          (logits_at_
               ? "That teaches copying, so its logits are scored against the next token instead"
               : "Unless the model shifts its inputs, that teaches copying"));
    }
    if (std::ranges::count(context.splits, "test", &Split::name) > 0) needs_logits = "do_predict";
    if (needs_logits != nullptr && !logits_at_) {
      throw InputError(origin + " returns only its loss, and " + needs_logits +
                       " needs logits. Return them too, or remove " + needs_logits);
    }
    for (const Split& split : context.splits) {
      if (split.name == "test" || split.size == 0 || (uses_own_loss_ && !takes_labels_)) continue;
      if (read_rows(split, 0, 1).find("labels") != nullptr) continue;
      throw InputError(split.path + " has no labels, and the loss of " + origin +
                       " needs them. Add a column \"labels\", or name one in label_column");
    }
    host.info(uses_own_loss_ ? "the loss is the model's own"
                             : std::string("the loss is ") + loss_name(objective_->loss()) +
                                   " on the model's output");
  }

  std::optional<Objective> objective_;
  Task task_ = Task::other;
  std::optional<size_t> loss_at_;
  std::optional<size_t> logits_at_;
  int64_t logits_rank_ = 0;
  bool takes_labels_ = false;
  bool uses_own_loss_ = false;
  std::vector<at::Tensor> guarded_;
  bool has_written_ = false;
};

}  // namespace trainhost

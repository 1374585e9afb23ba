#include "lib/own_model/wrapped_model.hpp"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <unordered_map>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/tasks/loss/splits.hpp"

namespace trainhost {
namespace {

/// Trainer's rule: no weight decay inside an nn.LayerNorm, nor where the name says bias or norm.
bool decays(const std::string& name, const std::set<std::string>& layer_norms) {
  if (layer_norms.contains(name.substr(0, name.rfind('.')))) return false;
  const std::string path = "." + to_lower(name) + ".";
  return std::ranges::none_of(
      std::initializer_list<const char*>{"bias", "layernorm", "rmsnorm", ".norm.", "_norm."},
      [&](const char* part) { return path.find(part) != std::string::npos; });
}

}  // namespace

std::vector<Weight> as_weights(const std::vector<NamedTensor>& tensors,
                               const std::set<std::string>& layer_norms) {
  std::vector<Weight> weights;
  std::unordered_map<const void*, size_t> seen;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) continue;
    if (tensor.requires_grad() && tensor.scalar_type() != at::kFloat) {
      throw InputError("the parameter " + name + " has the type " +
                       c10::toString(tensor.scalar_type()) +
                       ", and only float32 is trained. Call model.float() before saving the model; "
                       "for mixed precision set bf16 or fp16");
    }
    const auto [first, is_new] = seen.emplace(tensor.unsafeGetTensorImpl(), weights.size());
    if (is_new) {
      weights.push_back({name, tensor, decays(name, layer_norms)});
    } else {
      weights[first->second].aliases.push_back(name);
    }
  }
  return weights;
}

std::string WrappedModel::config() const {
  Json config = config_;
  objective_.save(config);
  return dump_json(config);
}

int64_t WrappedModel::count_targets(const Batch& batch) const {
  const at::Tensor* labels = batch.find("labels");
  const bool is_by_row = uses_own_loss_ && (labels == nullptr || labels->is_floating_point());
  return is_by_row ? batch.rows() : objective_.count_targets(batch);
}

Output WrappedModel::forward(const Batch& batch, const Pass& pass) {
  const std::vector<NamedTensor> results = pass.training ? run(batch, true) : evaluate(batch);
  at::Tensor logits;
  if (logits_at_) logits = results.at(*logits_at_).tensor;
  // A squeeze() in forward also takes the rows' axis from a batch of one.
  if (logits.defined() && logits.dim() < logits_rank_) logits = logits.unsqueeze(0);
  if (!uses_own_loss_) return objective_.score(logits, batch, pass);

  Output output;
  if (logits.defined()) output.predictions = objective_.classes_last(logits, batch);
  if (trial_.takes_labels && batch.find("labels") == nullptr) return output;
  // The loss is a mean over the targets, which makes it NaN where there are none.
  const int64_t count = count_targets(batch);
  const at::Tensor mean = results.at(*loss_at_).tensor.to(at::kFloat).mean();
  output.loss_sum = count > 0 ? mean * count : mean.masked_fill(mean.isnan(), 0) * 0;
  return output;
}

void WrappedModel::moved_to(at::Device device) {
  for (const at::Tensor& tensor : constants_) tensor.set_data(tensor.to(device));
}

void WrappedModel::try_on_data(const Host& host, const ModelContext& context, Trial trial) {
  const c10::NoGradGuard no_grad;
  trial_ = std::move(trial);
  state_to_restore_ = constants_;
  for (const Weight& buffer : buffers()) state_to_restore_.push_back(buffer.tensor);
  const Split& split = first_split(context);
  const Batch sample = read_rows(split, 0, trial_.rows);
  const std::vector<NamedTensor> results = evaluate_or_refuse(sample, split.path);
  find_outputs(results, sample);
  const at::Tensor logits = logits_at_ ? results[*logits_at_].tensor : at::Tensor();
  if (logits_at_) find_class_axis(split, sample, logits);
  choose_loss(host, context, sample);

  if (uses_own_loss_) {
    if (objective_.has_classes_second() && loss_normalizes_last_axis(sample))
      objective_.set_classes_last();
    objective_.check_task(logits, sample, trial_.takes_labels);
  } else {
    objective_.check_labels(context, objective_.score(logits, sample, {}).predictions.size(-1));
  }
  for (const ExtremeRow& row : find_extreme_rows(context, trial_.needs_equal_lengths)) {
    evaluate_or_refuse(row.split->read(std::vector<int64_t>(trial_.rows, row.index)),
                       describe_row(*row.split, row.index) + ", which has " + row.trait);
  }
}

/// Undoes what the pass writes to buffers, so that evaluating cannot change the training.
std::vector<NamedTensor> WrappedModel::evaluate(const Batch& batch) {
  std::vector<std::pair<at::Tensor, int64_t>> before;
  for (const at::Tensor& each : state_to_restore_)
    before.emplace_back(each.clone(), each._version());
  std::vector<NamedTensor> results = run(batch, false);
  for (size_t i = 0; i < state_to_restore_.size(); ++i) {
    if (state_to_restore_[i]._version() == before[i].second) continue;
    state_to_restore_[i].detach().copy_(before[i].first.detach());
    evaluation_writes_state_ = true;
  }
  // Most models write to none, and then need no copies.
  if (!evaluation_writes_state_) state_to_restore_.clear();
  return results;
}

std::vector<NamedTensor> WrappedModel::evaluate_or_refuse(const Batch& batch,
                                                          const std::string& rows_name) {
  try {
    return evaluate(batch);
  } catch (const std::exception& error) {
    const bool has_advice = dynamic_cast<const InputError*>(&error) != nullptr;
    throw input_error("{} cannot take {}: {}{}", trial_.model_name, rows_name, message_of(error),
                      has_advice ? "" : ". Change the model or the data so that they fit");
  }
}

void WrappedModel::find_outputs(const std::vector<NamedTensor>& results, const Batch& sample) {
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
  const bool may_be_loss = trial_.takes_labels || !logits_at_ || sample.find("labels") == nullptr;
  loss_at_ = find("loss", [&](const at::Tensor& each) { return may_be_loss && each.dim() == 0; });
  if (logits_at_) logits_rank_ = results[*logits_at_].tensor.dim();
  if (!loss_at_ && !logits_at_) {
    throw InputError(trial_.model_name +
                     " returns neither a loss (a single float) nor logits (floats " +
                     "with the batch as their first axis). Return one of them from forward");
  }
}

/// A row that is as long as there are classes fits either axis, so the next ones are tried.
void WrappedModel::find_class_axis(const Split& split, const Batch& sample,
                                   const at::Tensor& logits) {
  constexpr int64_t most_rows = 16;
  if (objective_.find_class_axis(logits, sample) || sample.find("labels") == nullptr) return;
  for (int64_t row = 0; row < std::min(split.size, most_rows); ++row) {
    const Batch batch = split.read(std::vector<int64_t>(trial_.rows, row));
    const at::Tensor other =
        evaluate_or_refuse(batch, describe_row(split, row))[*logits_at_].tensor;
    if (objective_.find_class_axis(other, batch)) return;
  }
}

/// CTC's labels have a length of their own. If that is the number of classes, the sizes suggest the
/// second axis. But the gradient of a loss that takes a softmax sums to zero over the classes.
bool WrappedModel::loss_normalizes_last_axis(const Batch& sample) try {
  if (!logits_at_) return false;
  const c10::AutoGradMode with_grad(true);
  const std::vector<NamedTensor> results = evaluate(sample);
  const at::Tensor gradient =
      torch::autograd::grad({results[*loss_at_].tensor}, {results[*logits_at_].tensor})[0];
  const auto sums_to_zero = [&](int64_t axis) {
    return (gradient.sum(axis).norm() < gradient.norm() / 100).item<bool>();
  };
  return sums_to_zero(-1) && !sums_to_zero(1);
} catch (const std::exception&) {
  return false;  // the loss has no gradient by these logits, so only the sizes can tell
}

void WrappedModel::choose_loss(const Host& host, const ModelContext& context, const Batch& sample) {
  const Value smoothing = host.argument("label_smoothing_factor");
  const char* needs_logits = nullptr;
  if (objective_.is_loss_named()) needs_logits = "loss";
  if (smoothing.is_set() && smoothing.number() > 0) needs_logits = "label_smoothing_factor";
  uses_own_loss_ = loss_at_ && needs_logits == nullptr;
  if (uses_own_loss_ && learns_to_copy(sample)) {
    uses_own_loss_ = !logits_at_;
    host.warn("the loss of " + trial_.model_name +
              " does not shift the labels, which repeat input_ids. " +
              (logits_at_
                   ? "That teaches copying, so its logits are scored against the next token instead"
                   : "Unless the model shifts its inputs, that teaches copying"));
  }
  if (std::ranges::count(context.splits, "test", &Split::name) > 0) needs_logits = "do_predict";
  if (needs_logits != nullptr && !logits_at_) {
    throw InputError(trial_.model_name + " returns only its loss, and " + needs_logits +
                     " needs logits. Return them too, or remove " + needs_logits);
  }
  for (const Split& split : context.splits) {
    if (split.name == "test" || split.size == 0 || (uses_own_loss_ && !trial_.takes_labels))
      continue;
    if (read_rows(split, 0, 1).find("labels") != nullptr) continue;
    throw InputError(split.path + " has no labels, and the loss of " + trial_.model_name +
                     " needs them. Add a column \"labels\", or name one in label_column");
  }
  host.info(uses_own_loss_ ? "the loss is the model's own"
                           : std::string("the loss is ") + loss_name(objective_.loss()) +
                                 " on the model's output");
}

/// Whether a language model's own loss holds each position against the token that it was just
/// given, as one does that expects shifted labels. Without logits that is only a suspicion.
bool WrappedModel::learns_to_copy(const Batch& sample) {
  const at::Tensor* labels = sample.find("labels");
  if (objective_.task() != Task::causal_lm || !trial_.takes_labels) return false;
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
  const at::Tensor one =
      objective_.classes_last(output_with(*logits_at_, "input_ids", 1, 0), sample);
  const at::Tensor other =
      objective_.classes_last(output_with(*logits_at_, "input_ids", 1, 1), sample);
  return one.dim() == 3 && one.size(1) == labels->size(1) &&
         one.select(1, 0).allclose(other.select(1, 0)) &&
         !one.select(1, 1).allclose(other.select(1, 1));
}

}  // namespace trainhost

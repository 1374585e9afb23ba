#include "host/loop/update.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

constexpr int64_t loss_scale_growth_interval = 2000;  // GradScaler's

}  // namespace

Update::Update(Run& run)
    : run_(&run),
      gradients_(run.network, run.world, run.settings.number("ddp_bucket_cap_mb")),
      pass_{.training = true, .label_smoothing = run.settings.number("label_smoothing_factor")},
      mark_complete_([this](const at::Tensor& parameter) { gradients_.mark_complete(parameter); }),
      max_norm_(run.settings.number("max_grad_norm")),
      max_nonfinite_steps_(run.settings.integer("max_nonfinite_steps")),
      is_shuffled_(run.settings.text("train_sampling_strategy") == "random"),
      counts_padding_(run.settings.text("include_num_input_tokens_seen") != "non_padding"),
      scales_loss_(run.device.compute_type == at::kHalf),
      seed_(data_seed(run.settings)) {
  for (const Weight& buffer : run.network.buffers()) {
    buffers_.push_back(buffer.tensor);
    buffers_before_.push_back(buffer.tensor.clone());
  }
}

void Update::begin() {
  before_ = {run_->progress, run_->plugins.control, run_->schedule->adjustment(),
             run_->device.random_state()};
  if (!buffers_.empty()) at::_foreach_copy_(buffers_before_, buffers_);
  stage_ = Stage::before_optimizer;
  counts_ = {};
  run_->with_shared_failure([&] {
    read_batches();
    for (const Batch& batch : batches_) count(batch);
  });
  double totals[] = {counts_.targets, counts_.rows, counts_.tokens, counts_.padded_tokens};
  run_->world.sum(totals);
  counts_ = {totals[0], totals[1], totals[2], totals[3]};

  round_ = 0;
  loss_ = 0;
  loss_on_device_.reset();
}

void Update::read_batches() {
  const Plan& plan = run_->plan;
  const Progress& progress = run_->progress;
  if (is_shuffled_ && std::exchange(order_epoch_, progress.epoch_index) != progress.epoch_index)
    order_.emplace(plan.rows, seed_ + progress.epoch_index);

  // Batches are dealt to the ranks in turn. At an uneven end some ranks sit out the last round.
  const int ranks = run_->world.size();
  const int64_t first = progress.updates_in_epoch * plan.batches_per_update;
  batches_done_after_ = std::min(first + plan.batches_per_update, plan.batches_per_epoch);
  rounds_ = (batches_done_after_ - first + ranks - 1) / ranks;
  batches_.clear();
  for (int64_t batch = first + run_->world.rank(); batch < batches_done_after_; batch += ranks) {
    const int64_t row = batch * plan.batch_size;
    rows_.resize(std::min(plan.batch_size, plan.rows - row));
    if (order_) {
      order_->copy_to(row, rows_);
    } else {
      std::iota(rows_.begin(), rows_.end(), row);
    }
    batches_.push_back(run_->data.train->read(rows_));
  }
}

void Update::count(const Batch& batch) {
  counts_.targets += run_->network.call("counting targets",
                                        [&](Model& model) { return model.count_targets(batch); });
  counts_.rows += batch.rows();
  const at::Tensor* ids = batch.find("input_ids");
  if (ids == nullptr) return;
  const at::Tensor* mask = counts_padding_ ? nullptr : batch.find("attention_mask");
  counts_.padded_tokens += ids->numel();
  counts_.tokens += mask == nullptr ? ids->numel() : mask->sum().item<int64_t>();
}

bool Update::accumulate() {
  if (round_ + 1 == rounds_) gradients_.expect_last_pass();
  if (round_ < std::ssize(batches_) && counts_.targets > 0) {
    run_->with_shared_failure([&] { backward(run_->device.move(std::move(batches_[round_]))); });
  }
  return ++round_ < rounds_;
}

void Update::backward(const Batch& batch) {
  const double scale = loss_scale() / counts_.targets;
  run_->network.call("training", [&](Model& model) {
    if (run_->device.is_tuned && run_->device.compute_type == at::kFloat) {
      if (const std::optional<double> loss =
              model.accumulate_gradients(batch, pass_, scale, mark_complete_)) {
        loss_ += *loss;
        return;
      }
    }
    at::Tensor loss;
    {
      const Autocast autocast(run_->device);
      loss = model.forward(batch, pass_).loss_sum;
    }
    if (!loss.defined())
      throw Error("it gave no loss, as the data has no labels. Name their column in label_column");
    if (loss.requires_grad()) loss.backward(at::full_like(loss, scale));
    loss_on_device_ = loss_on_device_.defined() ? loss_on_device_ + loss.detach() : loss.detach();
  });
}

void Update::restore_buffers() const {
  if (!buffers_.empty()) at::_foreach_copy_(buffers_, buffers_before_);
}

void Update::discard() {
  gradients_.clear(false);
  restore_buffers();
  stage_ = Stage::between_updates;
}

bool Update::roll_back() {
  if (stage_ != Stage::before_optimizer) return stage_ == Stage::between_updates;
  discard();
  run_->progress = before_.progress;
  run_->plugins.control = before_.control;
  run_->schedule->set_adjustment(before_.rate);
  run_->device.set_random_state(before_.random_state);
  return true;
}

void Update::reduce() {
  if (loss_on_device_.defined()) loss_ += loss_on_device_.item<double>();
  gradients_.reduce(loss_);
  loss_ /= std::max(1.0, counts_.targets);
  run_->plugins.services.state.loss = loss_;
  gradients_.scale(1 / loss_scale());
}

void Update::clip() {
  norm_ = gradients_.norm();
  const bool clips = max_norm_ > 0 && std::isfinite(norm_);
  pending_scale_ = clips ? static_cast<float>(std::min(1.0, max_norm_ / (norm_ + 1e-6))) : 1;
  PluginSet& plugins = run_->plugins;
  if (!run_->optimizer->is_fused() || plugins.has_listener(TRAINHOST_EVENT_PRE_OPTIMIZER_STEP) ||
      plugins.has_listener(TRAINHOST_EVENT_OPTIMIZER_STEP)) {
    gradients_.scale(std::exchange(pending_scale_, 1));
  }
  run_->lender->gradients_may_have_changed = false;
}

bool Update::apply() {
  if (run_->lender->gradients_may_have_changed && !std::isfinite(gradients_.norm()))
    norm_ = Progress::none;
  const bool is_finite = std::isfinite(loss_) && std::isfinite(norm_);
  note_finiteness(is_finite);
  if (counts_.targets == 0) {
    console::warn(fmt::format(
        "step {}: every label is ignored, so there is nothing to learn; the update is skipped",
        run_->progress.global_step + 1));
  }
  run_->events.agree();
  const double rate = run_->progress.learning_rate = run_->schedule->rate();
  was_applied_ =
      !run_->plugins.control.take(TRAINHOST_SKIP_UPDATE) && is_finite && counts_.targets > 0;
  are_gradients_zero_ = false;
  if (!was_applied_) return false;

  stage_ = Stage::in_optimizer;
  if (run_->optimizer->is_fused()) {
    are_gradients_zero_ = !run_->plugins.has_listener(TRAINHOST_EVENT_OPTIMIZER_STEP);
    run_->optimizer->fused_step(rate, static_cast<float>(pending_scale_), are_gradients_zero_);
  } else {
    run_->optimizer->step(rate);
  }
  return true;
}

void Update::note_finiteness(bool is_finite) {
  Progress& progress = run_->progress;
  // Under fp16 a gradient overflows now and then by design: that is how the scale finds its level.
  const bool is_overflow = !is_finite && std::isfinite(loss_) && loss_scale() > 1;
  if (is_overflow) {
    progress.loss_scale /= 2;
    progress.updates_at_loss_scale = 0;
    return;
  }
  if (is_finite) {
    progress.nonfinite_streak = 0;
    if (scales_loss_ && ++progress.updates_at_loss_scale % loss_scale_growth_interval == 0)
      progress.loss_scale *= 2;
    return;
  }
  restore_buffers();
  ++progress.nonfinite_streak;
  if (run_->world.is_main()) {
    console::warn(fmt::format(
        "step {}: the loss is {:.4g} and the gradient norm is {:.4g}, so the update is skipped",
        progress.global_step + 1, std::isnan(loss_) ? Progress::none : loss_, std::abs(norm_)));
  }
}

void Update::finish() {
  if (was_applied_) run_->schedule->advance();
  gradients_.clear(are_gradients_zero_);

  Progress& progress = run_->progress;
  ++progress.global_step;
  ++progress.updates_in_epoch;
  progress.epoch = progress.epoch_index +
                   static_cast<double>(batches_done_after_) / run_->plan.batches_per_epoch;
  progress.samples_seen += static_cast<int64_t>(counts_.rows);
  progress.tokens_seen += static_cast<int64_t>(counts_.tokens);
  progress.padded_tokens_seen += static_cast<int64_t>(counts_.padded_tokens);
  progress.grad_norm = norm_;
  ++progress.window_updates;
  if (!was_applied_) ++progress.window_skipped;
  if (counts_.targets > 0) {
    ++progress.window_loss_count;
    progress.window_loss_sum += loss_;
  }
  if (counts_.targets > 0 && std::isfinite(loss_)) {
    ++progress.finite_loss_count;
    progress.finite_loss_sum += loss_;
  }
  stage_ = Stage::between_updates;
  run_->publish_state();
}

}  // namespace trainhost

#include "host/loop/plan.hpp"

#include <cmath>

namespace trainhost {
namespace {

int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

Plan::Strategy strategy_named(const std::string& name) {
  if (name == "steps") return Plan::Strategy::steps;
  if (name == "epoch") return Plan::Strategy::epoch;
  return name == "best" ? Plan::Strategy::best : Plan::Strategy::no;
}

}  // namespace

Plan Plan::make(const Settings& settings, int64_t rows, int world_size) {
  Plan plan;
  plan.rows = rows;
  plan.batch_size = settings.training.per_device_train_batch_size();
  plan.batches_per_epoch = settings.data.dataloader_drop_last() ? rows / plan.batch_size
                                                                : divide_up(rows, plan.batch_size);
  if (plan.batches_per_epoch == 0) {
    settings.data.dataloader_drop_last.refuse(
        "leaves no batch of the {} training rows. Lower per_device_train_batch_size", rows);
  }
  plan.batches_per_update = settings.training.gradient_accumulation_steps() * world_size;
  plan.updates_per_epoch = divide_up(plan.batches_per_epoch, plan.batches_per_update);
  plan.total_steps = settings.training.max_steps();
  plan.epochs = divide_up(plan.total_steps, plan.updates_per_epoch);
  if (plan.total_steps <= 0) {
    plan.total_steps = static_cast<int64_t>(
        std::ceil(settings.training.num_train_epochs() * plan.updates_per_epoch));
    plan.epochs = static_cast<int64_t>(std::ceil(settings.training.num_train_epochs()));
  }

  const auto share = [&](double ratio) {
    return static_cast<int64_t>(std::ceil(plan.total_steps * ratio));
  };
  const auto steps = [&](double value) {
    return value < 1 ? share(value) : static_cast<int64_t>(value);
  };
  plan.logging_steps = steps(settings.logging.logging_steps());
  plan.eval_steps = steps(settings.evaluation.eval_steps());
  plan.save_steps = steps(settings.checkpoints.save_steps());
  plan.warmup_steps = steps(settings.optimizer.warmup_steps());
  if (plan.warmup_steps == 0) plan.warmup_steps = share(settings.optimizer.warmup_ratio());

  plan.logging = strategy_named(settings.logging.logging_strategy());
  plan.evaluation = strategy_named(settings.evaluation.eval_strategy());
  plan.saving = strategy_named(settings.checkpoints.save_strategy());
  plan.logs_first_step = settings.logging.logging_first_step();
  plan.eval_delay = settings.evaluation.eval_delay();
  return plan;
}

Control Plan::at_step_end(int64_t step) const {
  const auto divides = [&](int64_t interval) { return interval > 0 && step % interval == 0; };
  const bool is_last = step >= total_steps;
  Control asked;
  if ((logging == Strategy::steps && divides(logging_steps)) || (step == 1 && logs_first_step))
    asked.requests |= TRAINHOST_LOG;
  if (evaluation == Strategy::steps && (divides(eval_steps) || is_last) && step >= eval_delay)
    asked.requests |= TRAINHOST_EVALUATE;
  if (saving == Strategy::steps && (divides(save_steps) || is_last))
    asked.requests |= TRAINHOST_SAVE;
  return asked;
}

Control Plan::at_epoch_end(double epoch) const {
  Control asked;
  if (logging == Strategy::epoch) asked.requests |= TRAINHOST_LOG;
  if (evaluation == Strategy::epoch && epoch >= eval_delay) asked.requests |= TRAINHOST_EVALUATE;
  if (saving == Strategy::epoch) asked.requests |= TRAINHOST_SAVE;
  return asked;
}

}  // namespace trainhost

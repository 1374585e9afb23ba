#include "host/loop/plan.hpp"

#include <fmt/format.h>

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
  plan.batch_size = settings.integer("per_device_train_batch_size");
  plan.batches_per_epoch = settings.flag("dataloader_drop_last") ? rows / plan.batch_size
                                                                 : divide_up(rows, plan.batch_size);
  if (plan.batches_per_epoch == 0) {
    settings.refuse(
        "dataloader_drop_last",
        fmt::format("leaves no batch of the {} training rows. Lower per_device_train_batch_size",
                    rows));
  }
  plan.batches_per_update = settings.integer("gradient_accumulation_steps") * world_size;
  plan.updates_per_epoch = divide_up(plan.batches_per_epoch, plan.batches_per_update);
  plan.total_steps = settings.integer("max_steps");
  plan.epochs = divide_up(plan.total_steps, plan.updates_per_epoch);
  if (plan.total_steps <= 0) {
    plan.total_steps = static_cast<int64_t>(
        std::ceil(settings.number("num_train_epochs") * plan.updates_per_epoch));
    plan.epochs = static_cast<int64_t>(std::ceil(settings.number("num_train_epochs")));
  }

  const auto share = [&](double ratio) {
    return static_cast<int64_t>(std::ceil(plan.total_steps * ratio));
  };
  const auto steps = [&](const char* key) {
    return settings.number(key) < 1 ? share(settings.number(key)) : settings.integer(key);
  };
  plan.logging_steps = steps("logging_steps");
  plan.eval_steps = steps("eval_steps");
  plan.save_steps = steps("save_steps");
  plan.warmup_steps = steps("warmup_steps");
  if (plan.warmup_steps == 0 && settings.is_set("warmup_ratio"))
    plan.warmup_steps = share(settings.number("warmup_ratio"));

  plan.logging = strategy_named(settings.text("logging_strategy"));
  plan.evaluation = strategy_named(settings.text("eval_strategy"));
  plan.saving = strategy_named(settings.text("save_strategy"));
  plan.logs_first_step = settings.flag("logging_first_step");
  plan.eval_delay = settings.number("eval_delay");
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

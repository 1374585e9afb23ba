#include "host/loop/trainer.hpp"

#include <ATen/Context.h>
#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "host/loop/evaluation.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {

TrainingResult Trainer::train() {
  begin_training();
  try {
    run_epochs();
    // A stop forces no checkpoint, but a backup without the last step would be none.
    if (stops_training_ && keeper_->has_backup()) save(progress_->global_step != saved_step_);
    TrainingResult result = conclude();
    run_->events.log(result.metrics);
    run_->events.agree();
    are_weights_final_ = true;
    keeper_->write_final_model();
    keeper_->rotate(result.ending.exit_code == 0);
    fire(TRAINHOST_EVENT_TRAIN_END);
    run_->events.log_added_metrics();
    run_->events.agree();
    return result;
  } catch (const std::exception& error) {
    // Ranks save together, so all of them must have met the failure.
    if (run_->world.size() == 1 || dynamic_cast<const SharedFailure*>(&error) != nullptr)
      save_last_whole_step();
    throw;
  }
}

void Trainer::run_epochs() {
  fire(TRAINHOST_EVENT_TRAIN_BEGIN);
  take_first_actions();

  while (progress_->is_epoch_open || may_train()) {
    open_epoch();
    fire(TRAINHOST_EVENT_EPOCH_BEGIN);
    run_->events.log_added_metrics();

    while (has_updates_left()) {
      update_.begin();
      control_->clear(Control::vetoable | TRAINHOST_SKIP_UPDATE | TRAINHOST_KEEP_CHECKPOINT);
      fire(TRAINHOST_EVENT_STEP_BEGIN);
      bool is_stopped = false;
      while (!is_stopped && update_.accumulate()) {
        fire(TRAINHOST_EVENT_SUBSTEP_END);
        is_stopped = read_stop_flags();
      }
      if (is_stopped) {
        update_.discard();
        break;
      }
      update_.reduce();
      fire(TRAINHOST_EVENT_GRADIENTS_READY);
      update_.clip();
      fire(TRAINHOST_EVENT_PRE_OPTIMIZER_STEP);
      if (update_.apply()) fire(TRAINHOST_EVENT_OPTIMIZER_STEP);
      update_.finish();

      control_->merge(run_->plan.at_step_end(progress_->global_step));
      fire(TRAINHOST_EVENT_STEP_END);
      act();
    }

    close_epoch();
    control_->merge(run_->plan.at_epoch_end(progress_->epoch));
    fire(TRAINHOST_EVENT_EPOCH_END);
    act();
  }
}

Trainer::Trainer(Run& run, Keeper& keeper)
    : run_(&run),
      keeper_(&keeper),
      progress_(&run.progress),
      control_(&run.plugins.control),
      update_(run),
      earlier_seconds_(run.progress.seconds),
      first_step_(run.progress.global_step),
      saved_step_(first_step_) {}

bool Trainer::may_train() const {
  return !stops_training_ && !update_.has_diverged() &&
         progress_->global_step < run_->plan.total_steps &&
         progress_->epoch_index < run_->plan.epochs;
}

bool Trainer::has_updates_left() const {
  return may_train() && !stops_epoch_ && progress_->updates_in_epoch < run_->plan.updates_per_epoch;
}

void Trainer::begin_training() {
  const bool is_fresh = run_->plugins.services.state.resumed_step < 0;
  // The ranks have drawn the same weights, and must now draw different dropout.
  if (is_fresh && !run_->world.is_main())
    at::manual_seed(run_->settings.integer("seed") + run_->world.rank());
  // Whoever resumes a run that diverged has had the chance to change something.
  if (update_.has_diverged()) progress_->nonfinite_streak = 0;
  *control_ = {};
  run_->publish_state();
}

void Trainer::take_first_actions() {
  run_->events.log_added_metrics();
  control_->clear(TRAINHOST_LOG | TRAINHOST_EVALUATE);
  if (!progress_->has_started) {
    // It counts neither for the best model nor for the plateau schedule.
    progress_->has_started = !run_->settings.flag("eval_on_start") || evaluate(*run_).has_value();
    run_->events.agree();
    save(control_->take(TRAINHOST_SAVE));
    return;
  }
  control_->merge(keeper_->pending_flags());
  if (std::exchange(progress_->owes_actions, false)) act();
  read_stop_flags();
}

void Trainer::open_epoch() {
  if (std::exchange(progress_->is_epoch_open, true)) return;
  control_->clear(TRAINHOST_STOP_EPOCH);
  stops_epoch_ = false;
}

/// An epoch that ends with the run keeps its place, so that a longer run can go on from there.
void Trainer::close_epoch() {
  progress_->is_epoch_open = false;
  if (!stops_epoch_ && progress_->updates_in_epoch < run_->plan.updates_per_epoch) return;
  ++progress_->epoch_index;
  progress_->updates_in_epoch = 0;
}

bool Trainer::read_stop_flags() {
  run_->events.agree();
  stops_epoch_ = control_->wants(TRAINHOST_STOP_EPOCH);
  stops_training_ = control_->wants(TRAINHOST_STOP_TRAINING);
  return stops_epoch_ || stops_training_;
}

/// ACT of plugin.h. Each flag is read when its turn comes, so a log can ask for an evaluation and
/// an evaluation for a checkpoint.
void Trainer::act() {
  Events& events = run_->events;
  events.merge_flags();  // a finished step is logged before a failure ends the run
  if ((control_->take(TRAINHOST_LOG) || update_.has_diverged()) && progress_->window_updates > 0)
    log_loss();
  events.log_added_metrics();
  events.agree();
  if (control_->take(TRAINHOST_EVALUATE) && !evaluate_and_rank()) {
    control_->requests |= TRAINHOST_EVALUATE;
    progress_->owes_actions = true;
  }
  events.agree();
  const bool is_asked = !progress_->owes_actions && control_->take(TRAINHOST_SAVE);
  save(std::exchange(owes_best_checkpoint_, false) || is_asked);
  read_stop_flags();
  if (events.take_rescan_request()) rescan_plugins();
}

void Trainer::log_loss() {
  Progress& progress = *progress_;
  Record record;
  if (progress.window_loss_count > 0)
    record.add("loss", progress.window_loss_sum / progress.window_loss_count);
  record.add("grad_norm", progress.grad_norm);
  record.add("learning_rate", progress.learning_rate);
  if (progress.window_skipped > 0) record.add_count("skipped_updates", progress.window_skipped);
  progress.window_updates = progress.window_skipped = progress.window_loss_count = 0;
  progress.window_loss_sum = 0;
  run_->events.log(record);
}

/// False if a signal cut the evaluation short.
bool Trainer::evaluate_and_rank() {
  if (!run_->data.validation) {
    if (!std::exchange(has_warned_of_no_data_, true)) {
      console::warn(
          "a plugin asked for an evaluation, and there is no validation data. Set validation_file "
          "or do_eval");
    }
    return true;
  }
  is_evaluating_ = true;
  const std::optional<Record> metrics = evaluate(*run_);
  is_evaluating_ = false;
  if (!metrics) return false;
  const std::string name = run_->settings.text("metric_for_best_model");
  if (name.empty()) return true;

  // Only rank 0 is sure to have run the plugin that adds the metric.
  const Json numbers = Json::parse(run_->world.broadcast(dump_json(metrics->to_json())));
  if (!numbers.contains(name)) {
    is_evaluating_ = true;  // it has counted for nothing
    run_->events.agree();   // the plugin that adds it may have failed
    std::vector<std::string> names;
    for (const auto& [key, value] : numbers.items()) names.push_back(key);
    throw SharedFailure(fmt::format(
        "metric_for_best_model is {}, and the evaluation gave: {}. Choose one of these, or have "
        "the plugin add it at prediction_step",
        name, join(names)));
  }
  const double value = number_from_json(numbers[name]);
  const double best = progress_->best_metric;
  const bool is_best = std::isfinite(value) &&
                       (std::isnan(best) ||
                        (run_->settings.flag("greater_is_better") ? value > best : value < best));
  run_->schedule->observe(value);
  if (is_best) {
    progress_->best_metric = value;
    progress_->best_step = progress_->global_step;
    owes_best_checkpoint_ = run_->settings.flag("load_best_model_at_end");
    run_->publish_state();
  }
  if (run_->plan.saving == Plan::Strategy::best && !control_->wants(TRAINHOST_KEEP_CHECKPOINT)) {
    control_->requests =
        is_best ? control_->requests | TRAINHOST_SAVE : control_->requests & ~TRAINHOST_SAVE;
  }
  return true;
}

/// Saves if that is wanted, and in any case before it ends the run for a signal.
void Trainer::save(bool is_wanted) {
  keeper_->poll();
  if (!is_wanted && run_->events.interrupt() == 0) return;
  progress_->seconds = seconds_trained();
  saved_step_ = progress_->global_step;
  keeper_->save(is_wanted && control_->take(TRAINHOST_KEEP_CHECKPOINT));
  run_->events.agree();
  if (run_->events.interrupt() == 0) return;
  keeper_->wait();
  throw Interrupted{fmt::format("Interrupted by {} at step {}, and saved. {}",
                                signals::name(run_->events.interrupt()), progress_->global_step,
                                how_to_go_on())};
}

std::string Trainer::how_to_go_on() const {
  return fmt::format("Go on with: --output_dir {} --resume_from_checkpoint auto",
                     shell_word(run_->folder.path().string()));
}

/// It deletes no checkpoint, since the failure may be a plugin's verdict on these weights.
void Trainer::save_last_whole_step() noexcept {
  try {
    progress_->owes_actions = true;  // unless the next update had begun, and is rolled back
    if (!update_.roll_back() || progress_->global_step == saved_step_) return;
    if (are_weights_final_ && keeper_->has_best()) return;  // they are of a step that is saved
    if (are_weights_final_) run_->optimizer->after_save();
    run_->plugins.services.added_metrics = {};
    if (is_evaluating_) control_->requests |= TRAINHOST_EVALUATE;
    progress_->seconds = seconds_trained();
    run_->publish_state();
    keeper_->save(false, false);
    keeper_->wait();
    if (run_->world.is_main())
      console::info(fmt::format("Saved step {}, the last whole one. {}", progress_->global_step,
                                how_to_go_on()));
  } catch (const std::exception& error) {
    console::warn(
        fmt::format("step {} could not be saved: {}", progress_->global_step, message_of(error)));
  }
}

void Trainer::rescan_plugins() {
  keeper_->wait();  // a new plugin may hold checkpoints at init_end
  run_->plugins.detach_removed();
  for (InstanceSpec& spec : run_->roster.rescan()) {
    const std::string description =
        fmt::format("{} from {}", spec.name, spec.library->path.string());
    try {
      run_->plugins.add_callback(std::move(spec));
      if (run_->plugins.start_late()) console::info("Started " + description);
    } catch (const Error& error) {
      console::warn(fmt::format("cannot start {}: {}", description, error.what()));
    }
  }
}

double Trainer::seconds_trained() const {
  return earlier_seconds_ +
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

TrainingResult Trainer::conclude() {
  const int64_t step = progress_->global_step;
  TrainingResult result;
  if (update_.has_diverged()) {
    result.ending = {TRAINHOST_EXIT_FAILED, 1,
                     fmt::format("stopped at step {} after {} updates in a row with a non-finite "
                                 "loss or gradient; none reached "
                                 "the weights. Check the data, or lower learning_rate",
                                 step, progress_->nonfinite_streak)};
  } else if (stops_training_ && step < run_->plan.total_steps) {
    const StopRequest request = run_->events.who_stopped();
    result.stopped_by = request.plugin;
    result.ending = {TRAINHOST_EXIT_STOPPED, 0,
                     fmt::format("{} stopped training at step {}{}{}", request.plugin, step,
                                 request.reason.empty() ? "" : ": ", request.reason)};
  } else {
    result.ending.message =
        fmt::format("Training finished at step {} of {}", step, run_->plan.total_steps);
  }
  if (step == first_step_ && step > 0)
    result.ending.message += ". That was before this attempt, which took no steps";

  const double seconds = seconds_trained();
  result.metrics.add("train_runtime", seconds);
  result.metrics.add("train_samples_per_second", progress_->samples_seen / seconds);
  result.metrics.add("train_steps_per_second", step / seconds);
  result.metrics.add("total_flos", run_->floating_point_operations());
  result.metrics.add("train_loss", progress_->finite_loss_count == 0
                                       ? Progress::none
                                       : progress_->finite_loss_sum / progress_->finite_loss_count);
  return result;
}

}  // namespace trainhost

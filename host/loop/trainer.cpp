#include "host/loop/trainer.hpp"

#include <cmath>

#include "base/logging.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "host/loop/measures.hpp"

namespace trainhost {

TrainingResult Trainer::train() {
  // Whoever resumes a run that diverged has had the chance to change something.
  if (update_.has_diverged()) progress_.nonfinite_streak = 0;
  control_ = {};
  state_.publish();
  drop_orphaned_weights();
  try {
    fire(TRAINHOST_EVENT_TRAIN_BEGIN);
    take_first_actions();
    run_epochs();
    // A stop forces no checkpoint, but a backup must have the last step.
    if (stops_training_ && saver_.has_backup()) save(progress_.global_step != saved_step_);
    TrainingResult result = summarize();
    events_.log(result.metrics);
    coordinator_.sync();
    drop_orphaned_weights();
    are_weights_final_ = true;
    saver_.save_final_model();
    saver_.checkpointer.rotate(progress_.best_step, result.ending.exit_code == 0);
    fire(TRAINHOST_EVENT_TRAIN_END);
    events_.log_added_metrics();
    coordinator_.sync();
    evaluation_weights_.forget();
    return result;
  } catch (const std::exception& error) {
    if (coordinator_.is_shared(error)) save_last_whole_step();  // ranks save together
    throw;
  }
}

void Trainer::run_epochs() {
  const auto is_epoch_over = [&] {
    return stops_epoch_ || progress_.updates_in_epoch >= plan_.updates_per_epoch;
  };
  while (progress_.is_epoch_open || may_train()) {
    if (!std::exchange(progress_.is_epoch_open, true)) {
      control_.clear(TRAINHOST_STOP_EPOCH);
      stops_epoch_ = false;
    }
    fire(TRAINHOST_EVENT_EPOCH_BEGIN);
    events_.log_added_metrics();
    while (may_train() && !is_epoch_over() && run_update()) {
      control_.merge(plan_.at_step_end(progress_.global_step));
      fire(TRAINHOST_EVENT_STEP_END);
      act();
    }
    progress_.is_epoch_open = false;
    // An epoch that ends with the run keeps its place, so that a longer run can resume there.
    if (is_epoch_over()) {
      ++progress_.epoch_index;
      progress_.updates_in_epoch = 0;
    }
    control_.merge(plan_.at_epoch_end(progress_.epoch));
    fire(TRAINHOST_EVENT_EPOCH_END);
    act();
  }
}

/// False if a plugin stopped it before its last batch.
bool Trainer::run_update() {
  flags_before_update_ = control_;
  update_.begin();
  control_.clear(Control::vetoable | TRAINHOST_SKIP_UPDATE | TRAINHOST_KEEP_CHECKPOINT);
  fire(TRAINHOST_EVENT_STEP_BEGIN);
  while (update_.accumulate()) {
    fire(TRAINHOST_EVENT_SUBSTEP_END);
    if (!sync_stop_flags()) continue;
    update_.discard();
    return false;
  }
  plugins_.state().loss = update_.reduce();
  fire(TRAINHOST_EVENT_GRADIENTS_READY);
  update_.clip(plugins_.has_listener(TRAINHOST_EVENT_PRE_OPTIMIZER_STEP) ||
               plugins_.has_listener(TRAINHOST_EVENT_OPTIMIZER_STEP));
  fire(TRAINHOST_EVENT_PRE_OPTIMIZER_STEP);
  update_.check();
  coordinator_.sync();
  if (update_.apply(control_.take(TRAINHOST_SKIP_UPDATE),
                    plugins_.has_listener(TRAINHOST_EVENT_OPTIMIZER_STEP)))
    fire(TRAINHOST_EVENT_OPTIMIZER_STEP);
  update_.finish();
  state_.publish();
  return true;
}

void Trainer::take_first_actions() {
  events_.log_added_metrics();
  control_.clear(TRAINHOST_LOG | TRAINHOST_EVALUATE);
  if (!progress_.has_started) {
    // It counts neither for the best model nor for the plateau schedule.
    progress_.has_started =
        !settings_.eval_on_start() || evaluator_.evaluate(&saver_.optimizer).has_value();
    coordinator_.sync();
    save(control_.take(TRAINHOST_SAVE));
    return;
  }
  // A kill may have come between a regular checkpoint and its rotation.
  if (saver_.checkpointer.latest_step() == progress_.global_step)
    saver_.checkpointer.rotate(progress_.best_step, false);
  control_.merge(state_.restored_flags);
  if (std::exchange(progress_.has_pending_actions, false)) act();
  sync_stop_flags();
}

bool Trainer::sync_stop_flags() {
  coordinator_.sync();
  stops_epoch_ = control_.wants(TRAINHOST_STOP_EPOCH);
  stops_training_ = control_.wants(TRAINHOST_STOP_TRAINING);
  return stops_epoch_ || stops_training_;
}

/// ACT of plugin.h. Each flag is read when its turn comes, so a log can ask for an evaluation and
/// an evaluation for a checkpoint.
void Trainer::act() {
  coordinator_.merge_flags();  // a finished step is logged before an error ends the run
  if ((control_.take(TRAINHOST_LOG) || update_.has_diverged()) && progress_.window_updates > 0)
    log_loss();
  events_.log_added_metrics();
  apply_requests();
  if (control_.take(TRAINHOST_EVALUATE) && !evaluate_and_rank()) {
    control_.requests |= TRAINHOST_EVALUATE;
    progress_.has_pending_actions = true;
  }
  apply_requests();
  const bool is_asked = !progress_.has_pending_actions && control_.take(TRAINHOST_SAVE);
  save(std::exchange(needs_best_checkpoint_, false) || is_asked);
  sync_stop_flags();
  if (coordinator_.take_rescan_request()) rescan_plugins();
}

/// The requests of ext/training.h, from whichever rank. Another plugin's error does not undo them.
void Trainer::apply_requests() {
  coordinator_.merge_flags();
  if (const std::optional<double> rate = coordinator_.take_rate_request())
    state_.schedule.set_rate(*rate);
  if (std::exchange(coordinator_.wants_rollback, false) && saver_.can_roll_back()) {
    // Weights that are half loaded must not be saved after an error.
    const int64_t saved_step = std::exchange(saved_step_, progress_.global_step);
    saver_.roll_back();
    saved_step_ = saved_step;
  }
  coordinator_.sync();
  drop_orphaned_weights();
}

void Trainer::drop_orphaned_weights() {
  const std::string& owner = evaluation_weights_.owner;
  if (evaluation_weights_.empty() ||
      std::ranges::count(plugins_.instances(), owner, &Instance::name) > 0)
    return;
  logging::info(
      "{} is not loaded any more, so evaluations and saved models use the trained weights", owner);
  evaluation_weights_.drop();
}

void Trainer::log_loss() {
  Record record;
  if (progress_.window_loss_count > 0)
    record.add("loss", progress_.window_loss_sum / progress_.window_loss_count);
  record.add("grad_norm", progress_.grad_norm);
  record.add("learning_rate", progress_.learning_rate);
  const std::vector<std::string>& measures = saver_.network.measure_names;
  log_measures(record, "", measures, std::exchange(progress_.window_measures, {}));
  if (!measures.empty()) record.add_count("num_tokens", progress_.tokens_seen);
  if (progress_.window_skipped > 0) record.add_count("skipped_updates", progress_.window_skipped);
  progress_.window_updates = progress_.window_skipped = progress_.window_loss_count = 0;
  progress_.window_loss_sum = 0;
  events_.log(record);
}

/// False if a signal cut the evaluation short.
bool Trainer::evaluate_and_rank() {
  if (!evaluator_.has_validation_data()) {
    if (!std::exchange(has_warned_of_no_data_, true)) {
      logging::warn(
          "a plugin asked for an evaluation, and there is no validation data. Set validation_file "
          "or do_eval");
    }
    return true;
  }
  is_evaluating_ = true;
  const std::optional<Record> metrics = evaluator_.evaluate(&saver_.optimizer);
  is_evaluating_ = false;
  if (!metrics) return false;
  const std::string name = settings_.metric_for_best_model();
  if (name.empty()) return true;

  // Only rank 0 is sure to have run the plugin that adds the metric.
  const Json numbers = Json::parse(coordinator_.world.broadcast(dump_json(metrics->to_json())));
  if (!numbers.contains(name)) {
    is_evaluating_ = true;  // it has counted for nothing
    coordinator_.sync();    // the plugin that adds it may have failed
    std::vector<std::string> names;
    for (const auto& [key, value] : numbers.items()) names.push_back(key);
    throw SharedError(fmt::format(
        "metric_for_best_model is {}, and the evaluation gave: {}. Choose one of these, or have "
        "the plugin add it at prediction_step",
        name, join(names)));
  }
  const double value = number_from_json(numbers[name]);
  const double best = progress_.best_metric;
  coordinator_.merge_flags();
  // Weights that a rollback is about to replace reach no checkpoint.
  const bool is_best =
      std::isfinite(value) && !coordinator_.wants_rollback &&
      (std::isnan(best) || (settings_.greater_is_better() ? value > best : value < best));
  state_.schedule.observe(value);
  if (is_best) {
    progress_.best_metric = value;
    progress_.best_step = progress_.global_step;
    needs_best_checkpoint_ = settings_.load_best_model_at_end();
    state_.publish();
  }
  if (plan_.saving == Plan::Strategy::best && !control_.wants(TRAINHOST_KEEP_CHECKPOINT)) {
    control_.requests =
        is_best ? control_.requests | TRAINHOST_SAVE : control_.requests & ~TRAINHOST_SAVE;
  }
  return true;
}

/// Saves if that is wanted, and in any case before it ends the run for a signal or a pause.
void Trainer::save(bool is_wanted) {
  saver_.checkpointer.poll();
  if (!is_wanted && !coordinator_.is_interrupted()) return;
  progress_.seconds = seconds_trained();
  saved_step_ = progress_.global_step;
  saver_.save_checkpoint(is_wanted ? Saver::Occasion::wanted : Saver::Occasion::interruption,
                         is_wanted && control_.take(TRAINHOST_KEEP_CHECKPOINT));
  coordinator_.sync();
  if (!coordinator_.is_interrupted()) return;
  saver_.checkpointer.wait();
  throw Interrupted{fmt::format("{} at step {}, and saved. {}", coordinator_.interruption(),
                                progress_.global_step, how_to_resume())};
}

std::string Trainer::how_to_resume() const {
  return fmt::format("Go on with: --output_dir {} --resume_from_checkpoint auto",
                     shell_word(saver_.checkpointer.folder.path().string()));
}

/// It deletes no checkpoint, since the error may be a plugin's verdict on these weights.
void Trainer::save_last_whole_step() noexcept {
  try {
    progress_.has_pending_actions = true;  // unless the next update had begun, and is rolled back
    const Update::Stage stage = update_.roll_back();
    if (stage == Update::Stage::before_optimizer) control_ = flags_before_update_;
    if (stage == Update::Stage::in_optimizer || progress_.global_step == saved_step_) return;
    if (are_weights_final_ && state_.step_to_keep() >= 0)
      return;  // they are of a step that is saved
    evaluation_weights_.swap_out();
    if (are_weights_final_) saver_.optimizer.after_save();
    plugins_.metrics().added = {};
    if (is_evaluating_) control_.requests |= TRAINHOST_EVALUATE;
    progress_.seconds = seconds_trained();
    state_.publish();
    saver_.save_checkpoint(Saver::Occasion::error, false);
    saver_.checkpointer.wait();
    if (coordinator_.world.is_main())
      logging::info("Saved step {}, the last whole one. {}", progress_.global_step,
                    how_to_resume());
  } catch (const std::exception& error) {
    logging::warn("step {} could not be saved: {}", progress_.global_step, message_of(error));
  }
}

void Trainer::rescan_plugins() {
  saver_.checkpointer.wait();  // a new plugin may hold checkpoints at init_end
  plugins_.detach_removed();
  for (InstanceSpec& spec : registry_.rescan()) {
    const std::string description =
        fmt::format("{} from {}", spec.name, spec.library->path.string());
    try {
      plugins_.add_callback(std::move(spec));
      if (plugins_.start_late()) logging::info("Started " + description);
    } catch (const Error& error) {
      logging::warn("cannot start {}: {}", description, error.what());
    }
  }
}

double Trainer::seconds_trained() const {
  return earlier_seconds_ +
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

TrainingResult Trainer::summarize() {
  const int64_t step = progress_.global_step;
  TrainingResult result;
  if (update_.has_diverged()) {
    result.ending = {
        TRAINHOST_EXIT_FAILED, 1,
        fmt::format("stopped at step {} after {} updates in a row with a non-finite loss or "
                    "gradient; none reached the weights. Check the data, or lower learning_rate",
                    step, progress_.nonfinite_streak)};
  } else if (stops_training_ && step < plan_.total_steps) {
    const StopRequest request = coordinator_.stop_request();
    result.stopped_by = request.plugin;
    result.ending = {TRAINHOST_EXIT_STOPPED, 0,
                     fmt::format("{} stopped training at step {}{}{}", request.plugin, step,
                                 request.reason.empty() ? "" : ": ", request.reason)};
  } else {
    result.ending.message =
        fmt::format("Training finished at step {} of {}", step, plan_.total_steps);
  }
  if (step == first_step_ && step > 0)
    result.ending.message += ". That was before this attempt, which took no steps";

  const double seconds = seconds_trained();
  result.metrics.add("train_runtime", seconds);
  result.metrics.add("train_samples_per_second", progress_.samples_seen / seconds);
  result.metrics.add("train_steps_per_second", step / seconds);
  result.metrics.add("total_flos", state_.total_flos());
  result.metrics.add("train_loss", progress_.finite_loss_count == 0
                                       ? Progress::none
                                       : progress_.finite_loss_sum / progress_.finite_loss_count);
  return result;
}

}  // namespace trainhost

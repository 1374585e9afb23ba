#include "host/loop/keeper.hpp"

#include <fmt/format.h>

#include <chrono>

#include "base/text.hpp"
#include "host/loop/evaluation.hpp"
#include "host/loop/snapshot.hpp"
#include "host/plugins/fetch.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {

Keeper::Keeper(Run& run, const RunOutputs& outputs, Json identity, fs::path checkpoint)
    : run_(&run),
      outputs_(&outputs),
      resumed_from_(std::move(checkpoint)),
      identity_(std::move(identity)),
      loads_best_(run.settings.flag("load_best_model_at_end")) {
  if (run.world.is_main()) {
    for (const auto& [name, bytes] : companions_to_write()) outputs.protect_stray_file(name);
  }
  if (!resumed_from_.empty()) pending_ = restore_snapshot(run, identity_, resumed_from_);
}

void Keeper::take_over_folder() {
  Progress& progress = run_->progress;
  bool lost_best = false;
  if (run_->world.is_main()) {
    const Settings& settings = run_->settings;
    const bool is_fresh = resumed_from_.empty();
    Manifest from = is_fresh ? Manifest{random_hex(16)} : Manifest::read(resumed_from_);
    if (!is_fresh && settings.text("resume_from_checkpoint") != "auto") {
      const int64_t now =
          std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
      from.branched_at = std::max(from.branched_at + 1, now);
    }
    const int64_t resumed_step = is_fresh ? -1 : progress.global_step;
    outputs_->take_over(from.run_id, resumed_step);
    store_.emplace(run_->folder, run_->plugins.services.holds, from.run_id, from.branched_at,
                   resumed_step,
                   settings.is_set("save_total_limit") ? settings.integer("save_total_limit") : 0,
                   settings.flag("overwrite_output_dir"));
    lost_best = has_best() && !store_->find_best_weights(resumed_from_, progress.best_step);
  }
  if (run_->world.bitwise_or(lost_best) == 0) return;
  console::warn(
      fmt::format("the best weights so far, of step {}, are missing or damaged, so the best is "
                  "chosen afresh from here",
                  progress.best_step));
  progress.best_step = -1;
  progress.best_metric = Progress::none;
}

void Keeper::save(bool keep, bool rotates) {
  const Progress& progress = run_->progress;
  // A listener to the save event is promised a checkpoint that is on disk.
  const bool has_listener =
      run_->world.bitwise_or(run_->plugins.has_listener(TRAINHOST_EVENT_SAVE)) != 0;
  wait();
  const bool in_background =
      store_ && !has_listener && run_->events.interrupt() == 0 && has_room_for_copies(*run_);
  const bool has_best_checkpoint =
      store_ && (progress.best_step == progress.global_step || store_->has(progress.best_step));

  share_buffers(*run_);
  run_->optimizer->before_save();
  const OutputFile state =
      run_->events.history.trainer_state(trainer_state_of(*run_, has_best_checkpoint));
  std::vector<OutputFile> files = take_snapshot(*run_, identity_, state, in_background);
  if (store_)
    store_->publish(
        {progress.global_step, keep, progress.best_step, loads_best_, rotates, std::move(files)},
        in_background);
  run_->optimizer->after_save();
  if (!has_listener) return;

  run_->events.agree();  // the other ranks wait here until it is published
  const fs::path folder = run_->folder.checkpoint(progress.global_step);
  trainhost_event event = run_->plugins.blank_event(TRAINHOST_EVENT_SAVE);
  event.checkpoint_dir = folder.c_str();
  run_->events.fire(event);
  run_->events.log_added_metrics();
}

bool Keeper::has_backup() const {
  const bool is_here = std::ranges::any_of(
      run_->plugins.instances(), [](Instance* each) { return fetch_extension(*each) != nullptr; });
  return run_->world.bitwise_or(is_here) != 0;
}

void Keeper::poll() {
  if (store_) store_->poll();
}

void Keeper::wait() {
  if (store_) store_->wait();
}

Files Keeper::companions_to_write() const {
  Files files = run_->source.companion_files;
  if (outputs_->holds_the_tokenizer())
    std::erase_if(files, [](const auto& file) { return file.first != generation_config_name; });
  return files;
}

void Keeper::keep_model() {
  for (const OutputFile& file : run_->model_files(companions_to_write(), false))
    file.write_into(run_->folder.path());
  const Progress& progress = run_->progress;
  kept_weights_ = has_best()
                      ? fmt::format("Kept the best weights: {} {:.4g} at step {}",
                                    run_->settings.text("metric_for_best_model"),
                                    progress.best_metric, progress.best_step)
                      : fmt::format("Kept the last weights, of step {}", progress.global_step);
}

void Keeper::write_final_model() {
  wait();
  share_buffers(*run_);
  // Training is over, so the weights that the optimizer publishes stay in place.
  run_->optimizer->before_save();
  if (has_best()) {
    run_->network.load_weights(run_->world.broadcast(
        store_ ? store_->best_weights(run_->progress.best_step).string() : ""));
  }
  if (store_) keep_model();
}

void Keeper::rescue_best_model() noexcept {
  if (!store_) return;
  try {
    wait();
    if (!has_best()) return;
    run_->network.load_weights(store_->best_weights(run_->progress.best_step));
    keep_model();
  } catch (const std::exception& error) {
    console::warn(message_of(error));
  }
}

void Keeper::write_trainer_state() {
  if (!store_) return;
  run_->events.history.trainer_state(trainer_state_of(*run_, store_->has(run_->progress.best_step)))
      .write_into(run_->folder.path());
}

void Keeper::rotate(bool is_over) {
  if (!store_) return;
  store_->rotate(run_->progress.best_step, is_over && store_->has(run_->progress.best_step));
}

}  // namespace trainhost

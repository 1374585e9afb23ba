#include "host/commands/attempt.hpp"

#include <fmt/format.h>

#include <cmath>
#include <thread>

#include "base/wording.hpp"
#include "host/checkpoint/start_point.hpp"
#include "host/commands/commands.hpp"
#include "host/loop/changed_settings.hpp"
#include "host/loop/evaluation.hpp"
#include "host/loop/identity.hpp"
#include "host/loop/trainer.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

void publish_arguments(Services& services, Json arguments, bool is_dry_run) {
  arguments["flush_only"] = false;
  arguments["dry_run"] = is_dry_run;
  services.arguments.set(arguments);
}

World join_world(const Settings& settings, Roster& roster, Services& services, bool is_dry_run) {
  services.tensors_table = &TensorLender::table;
  publish_arguments(services, public_settings(settings, roster), is_dry_run);
  return {settings, roster, services};
}

fs::path agree_on_output_dir(Settings& settings, World& world) {
  const fs::path own =
      settings.is_set("output_dir") ? fs::path(settings.text("output_dir")) : RunFolder::new_path();
  fs::path agreed = world.broadcast(fs::weakly_canonical(fs::absolute(own)).string());
  if (!agreed.has_filename()) agreed = agreed.parent_path();
  settings.set("output_dir", agreed.string());
  return agreed;
}

/// A closing pass that is done is not repeated while this stays the same.
Json closing_pass_inputs(const Run& run, std::string_view pass) {
  const bool predicts = pass == "do_predict";
  const DataSplit& split = predicts ? *run.data.test : *run.data.validation;
  const bool is_held_out = !predicts && !run.settings.is_set("validation_file");
  Json inputs = {{"file", is_held_out ? Json() : split.identity()}};
  if (!split.also_reads().empty()) inputs["also_reads"] = split.also_reads();
  if (!predicts) inputs["max_eval_samples"] = run.settings["max_eval_samples"];
  return inputs;
}

}  // namespace

Attempt::Attempt(const CommandLine& line)
    : is_dry_run_(line.dry_run),
      settings_(Settings::load(line)),
      roster_(settings_, line),
      world_(join_world(settings_, roster_, plugins_.services, is_dry_run_)),
      folder_(agree_on_output_dir(settings_, world_)) {}

int Attempt::run() {
  Ending ending;
  bool is_shared = true;
  try {
    ending = run_phases();
  } catch (const Interrupted& interrupted) {
    ending = {TRAINHOST_EXIT_INTERRUPTED, signals::interrupted_exit_code, interrupted.message};
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    const bool is_bad_input =
        ours != nullptr && ours->status() == TRAINHOST_INVALID_INPUT && !has_training_begun_;
    ending = {TRAINHOST_EXIT_FAILED, is_bad_input ? 2 : 1, message_of(error)};
    is_shared = world_.size() == 1 || dynamic_cast<const SharedFailure*>(&error) != nullptr;
  }
  return end(std::move(ending), is_shared);
}

Ending Attempt::run_phases() {
  set_up();
  if (!has_work()) return {};
  if (is_dry_run_) return {.message = "Dry run: all is in order, and nothing was written"};

  signals::defer_interrupts();
  plugins_.start();
  run_->events.agree();
  if (world_.is_main()) warn_of_unread_keys(settings_, plugins_.services, false);

  Ending ending = keeper_ ? train() : Ending{.message = "Finished without training"};
  if (ending.exit_code == 0) run_closing_passes();
  run_->events.agree();
  return ending;
}

bool Attempt::has_work() const {
  return settings_.flag("do_train") || settings_.flag("do_eval") || settings_.flag("do_predict");
}

/// The note of a run that auto finds ended; null if there is training to do.
Json Attempt::earlier_ending() {
  if (settings_.text("resume_from_checkpoint") != "auto" || !settings_.flag("do_train"))
    return nullptr;
  const bool has_model = world_.is_main() && RunRecord::read(folder_.path()).exists() &&
                         fs::exists(folder_.path() / weights_name);
  Json note =
      Json::parse(world_.broadcast(dump_json(has_model ? read_ending(folder_.path()) : Json())));
  if (note.is_null() ||
      note.at("conditions") != ending_conditions(settings_, roster_, note.at("stopped_by")))
    return nullptr;
  return note;
}

/// The checkpoint or final model to go on from; empty for a fresh start.
fs::path Attempt::choose_start() {
  outputs_.protect_inputs();
  if (!ending_note_.is_null()) {
    if (!ending_note_["inputs"]["train_file"].is_null() &&
        !fs::exists(settings_.text("train_file"))) {
      settings_.refuse("train_file",
                       "does not exist, so this cannot be checked against the run that has ended "
                       "in output_dir. To use that run's model as it is, add --do_train false");
    }
    return folder_.path();
  }
  fs::path checkpoint = choose_checkpoint(settings_, folder_, roster_, plugins_, !is_dry_run_);
  if (!settings_.flag("do_train")) return checkpoint;
  outputs_.protect_other_runs(checkpoint.empty() ? "" : Manifest::read(checkpoint).run_id);
  if (checkpoint.empty() && settings_.text("resume_from_checkpoint") == "auto")
    console::info("There is no checkpoint to resume from, so this run starts afresh");
  return checkpoint;
}

/// Leaves in the settings only the closing passes that are still owed.
void Attempt::accept_earlier_ending() {
  require_same_run(*run_, identity_, true);
  report_changes(*run_, false);
  if (world_.is_main()) {
    console::info(fmt::format(
        "This run has ended already, so it takes no more steps. {}. Its results are in {}",
        ending_note_.at("message").get<std::string>(), folder_.path().string()));
  }
  settings_.set("do_train", false);
  for (const char* pass : {"do_eval", "do_predict"}) {
    if (settings_.flag(pass) &&
        ending_note_.value(pass, Json()) == closing_pass_inputs(*run_, pass))
      settings_.set(pass, false);
  }
  run_->is_training_over = true;
  plugins_.services.state.max_steps = 0;  // as in any attempt that does not train
  plugins_.services.state.global_step = ending_note_.at("global_step");
  plugins_.services.state.epoch = ending_note_.at("epoch");
}

void Attempt::set_up() {
  if (world_.is_main() && !is_dry_run_ && fs::exists(folder_.path())) folder_.claim();
  ending_note_ = earlier_ending();
  // An ended run is built as if to train, to see that it is the same run. Callbacks need not know.
  Json arguments = public_settings(settings_, roster_);
  if (!ending_note_.is_null()) arguments["do_train"] = false;
  // Readers give large values in float64 only to a model that they know to take it.
  if (settings_["model"].contains("type"))
    arguments["model"] = {{"type", settings_["model"]["type"]}};
  publish_arguments(plugins_.services, arguments, is_dry_run_);
  for (InstanceSpec& spec : roster_.callbacks()) plugins_.add_callback(std::move(spec));

  const fs::path checkpoint = world_.broadcast(world_.is_main() ? choose_start().string() : "");
  Run& run = run_.emplace(settings_, roster_, plugins_, world_, folder_, checkpoint);
  if (settings_.flag("do_train")) {
    identity_ = data_identity(run);
  } else if (world_.is_main()) {
    outputs_.protect_results(run.source.weights);
  }
  if (!ending_note_.is_null()) accept_earlier_ending();
  if (!has_work()) return;

  // A run that resumes loads its weights with the rest, once its settings are known to fit.
  const bool resumes = settings_.flag("do_train") && !checkpoint.empty();
  if (!run.source.weights.empty() && !resumes) run.network.load_weights(run.source.weights);
  publish_arguments(plugins_.services, run.public_settings(), is_dry_run_);
  if (world_.is_main()) check_best_metric(run);
  if (settings_.flag("do_train")) keeper_.emplace(run, outputs_, identity_, checkpoint);
  if (world_.is_main()) {
    roster_.warn_of_unused();
    print_plan(run);
    if (is_dry_run_) warn_of_unread_keys(settings_, plugins_.services, true);
  }
  if (is_dry_run_) return;

  if (world_.is_main()) folder_.claim();
  run.events.agree();  // output_dir now exists for all
  if (keeper_) keeper_->take_over_folder();
}

Ending Attempt::train() {
  has_training_begun_ = true;
  TrainingResult result = Trainer(*run_, *keeper_).train();
  keeper_->write_trainer_state();
  Json results = result.metrics.to_json();
  results["train_samples"] = run_->plan.rows;
  write_results("train", results);
  if (result.ending.exit_code == 0) {
    ending_note_ = {{"message", result.ending.message},
                    {"stopped_by", result.stopped_by},
                    {"conditions", ending_conditions(settings_, roster_, result.stopped_by)},
                    {"inputs",
                     {{"settings", run_->public_settings()},
                      {"train_file", identity_["train_file"]},
                      {"data", identity_}}},
                    {"global_step", run_->progress.global_step},
                    {"epoch", run_->progress.epoch}};
    if (world_.is_main()) {
      folder_.write_ending(ending_note_);
      outputs_.drop_replaced();
    }
  }
  run_->is_training_over = true;
  return result.ending;
}

void Attempt::run_closing_passes() {
  const auto finish = [&](const char* pass, const char* phase, const std::optional<Record>& metrics,
                          int64_t rows) {
    if (!metrics) {
      throw Interrupted{fmt::format(
          "Interrupted by {} during {}. {}", signals::name(run_->events.interrupt()), pass,
          ending_note_.is_null()
              ? "Run it again"
              : "The model is saved: --resume_from_checkpoint auto does the rest")};
    }
    Json results = metrics->to_json();
    results[fmt::format("{}_samples", phase)] = rows;
    if (run_->network.model().task() == Task::causal_lm && results.contains("eval_loss")) {
      const double perplexity = std::exp(number_from_json(results["eval_loss"]));
      results["perplexity"] = json_number(perplexity);
      console::info(fmt::format("Perplexity: {:.4g}", perplexity));
    }
    write_results(phase, results);
    if (ending_note_.is_null() || !world_.is_main()) return;
    ending_note_[pass] = closing_pass_inputs(*run_, pass);
    folder_.write_ending(ending_note_);
  };
  // A run that only evaluates replaces the results that an ended one has noted as done.
  if (Json note = world_.is_main() && ending_note_.is_null() ? read_ending(folder_.path()) : Json();
      !note.is_null()) {
    for (const char* pass : {"do_eval", "do_predict"}) {
      if (settings_.flag(pass)) note.erase(pass);
    }
    folder_.write_ending(note);
  }
  if (settings_.flag("do_eval"))
    finish("do_eval", "eval", evaluate(*run_), run_->data.validation->size());
  if (settings_.flag("do_predict"))
    finish("do_predict", "test", predict(*run_), run_->data.test->size());
}

void Attempt::write_results(const char* phase, const Json& results) {
  if (world_.is_main())
    write_file_atomically(folder_.path() / fmt::format("{}_results.json", phase),
                          dump_json(results, 2) + "\n");
}

int Attempt::end(Ending ending, bool is_shared) {
  // A fault that all ranks meet, such as a bad file, is then told once, by rank 0.
  if (!is_shared && !world_.is_main()) std::this_thread::sleep_for(std::chrono::seconds(1));
  ending.message = console::without_hidden(ending.message);  // trackers get it too
  const bool has_failed = ending.reason == TRAINHOST_EXIT_FAILED;
  if (has_failed && (world_.is_main() || !is_shared)) console::error(ending.message);
  if (ending.exit_code != 0 && keeper_ && has_training_begun_ && ending_note_.is_null())
    keeper_->rescue_best_model();
  plugins_.report_timing();
  if (!has_failed && !ending.message.empty()) console::info(ending.message);

  plugins_.end(ending);
  if (plugins_.failure) {
    console::error(plugins_.failure->what());
    if (ending.exit_code == 0) ending.exit_code = 1;
  }
  if (!is_shared) world_.abort(ending.exit_code);
  if (keeper_ && has_training_begun_ && !has_failed)
    keeper_->rotate(!ending_note_.is_null());  // what plugins held until now
  if (keeper_ && !keeper_->kept_weights().empty()) console::info(keeper_->kept_weights());
  if (run_ && has_work() && !is_dry_run_ && ending.exit_code == 0)
    console::info("Results are in " + short_path(folder_.path()));
  return ending.exit_code;
}

int run_command(const std::vector<std::string>& args) {
  const std::optional<CommandLine> line = parse_command_line(args, version_text());
  if (!line) return 0;
  signals::install();
  {
    Attempt attempt(*line);
    const int code = attempt.run();
    if (code != 0 || !attempt.found_it_ended()) return code;
  }
  // Exit code 0 must not hide a backup that the last attempt left unsent.
  return send_unsent(*line, false);
}

std::string version_text() {
  return fmt::format("trainhost {} (plugin ABI {}.{}, checkpoint format {})\nLibTorch {}, {}",
                     TRAINHOST_VERSION, TRAINHOST_ABI_MAJOR, TRAINHOST_ABI_MINOR, Manifest::format,
                     TORCH_VERSION, cxx_library);
}

}  // namespace trainhost

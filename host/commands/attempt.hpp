// One process's go at a run: set-up, training, the closing passes and an orderly end.
#pragma once

#include <optional>

#include "host/loop/keeper.hpp"
#include "host/loop/run.hpp"

namespace trainhost {

class Attempt {
 public:
  explicit Attempt(const CommandLine& line);
  /// Callbacks and optimizers may use what the run has lent them until they are destroyed.
  ~Attempt() { plugins_.destroy_all_but_models_and_data(); }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  /// Reports its own failures, and returns the exit code.
  int run();
  /// Whether the run had ended before this attempt, on the rank that looks after output_dir.
  [[nodiscard]] bool found_it_ended() const {
    return world_.is_main() && !keeper_ && !ending_note_.is_null();
  }

 private:
  [[nodiscard]] Ending run_phases();
  [[nodiscard]] Json earlier_ending();
  [[nodiscard]] fs::path choose_start();
  void set_up();
  void accept_earlier_ending();
  [[nodiscard]] bool has_work() const;
  [[nodiscard]] Ending train();
  void run_closing_passes();
  void write_results(const char* phase, const Json& results);
  int end(Ending ending, bool is_shared);

  bool is_dry_run_;
  Settings settings_;
  Roster roster_;
  // Destroyed from the bottom up: the model and the data go before the plugins that made them.
  PluginSet plugins_;
  World world_;
  RunFolder folder_;
  RunOutputs outputs_{settings_, folder_};
  std::optional<Run> run_;
  std::optional<Keeper> keeper_;

  Json identity_;
  Json ending_note_;  ///< of a run whose training is over
  bool has_training_begun_ = false;
};

/// The lines that say what a run is about to do.
void print_plan(Run& run);

/// Warns of each key meant for plugins that the user changed and no plugin read.
void warn_of_unread_keys(const Settings& settings, Services& services, bool only_model_and_data);

}  // namespace trainhost

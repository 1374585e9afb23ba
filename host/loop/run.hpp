// The parts of a run, which the loop's own parts share.
#pragma once

#include <memory>
#include <optional>

#include "host/checkpoint/run_folder.hpp"
#include "host/loop/events.hpp"
#include "host/loop/lender.hpp"
#include "host/loop/plan.hpp"
#include "host/loop/progress.hpp"
#include "host/optim/optimizer.hpp"
#include "host/optim/schedule.hpp"

namespace trainhost {

struct Run {
  /// Opens the data and builds the model and, if the run trains, the optimizer. It writes nothing.
  /// The caller loads the source's weights, which are `own_weights` unless that is empty.
  Run(const Settings& run_settings, Roster& run_roster, PluginSet& run_plugins, World& run_world,
      RunFolder& run_folder, const fs::path& own_weights);

  /// Runs `work`, which must not wait for another rank. With several ranks its failure is thrown
  /// by the next `agree`, on all of them, so that rank 0 can end the run in order.
  template <class Work>
  void with_shared_failure(Work&& work) {
    if (world.size() == 1) return work();
    try {
      work();
    } catch (const std::exception& error) {
      if (!plugins.failure) plugins.failure.emplace(message_of(error));
    }
  }

  /// Copies the progress into the state that plugins read.
  void publish_state();
  /// The model, its config and its tokenizer, as from_pretrained wants them; the weights last.
  [[nodiscard]] std::vector<OutputFile> model_files(const Files& companions,
                                                    bool copies_weights) const;
  /// Trainer's estimate so far: 6 for each token and each weight outside the embeddings.
  [[nodiscard]] double floating_point_operations();
  /// The run file with every default filled in, and without secrets.
  [[nodiscard]] Json public_settings() const;

  const Settings& settings;
  Roster& roster;
  PluginSet& plugins;
  World& world;
  RunFolder& folder;

  Device device;
  ModelSource source;
  RunData data;
  Network network;
  Plan plan;  ///< empty, like the two below, in a run that does not train
  std::unique_ptr<Optimizer> optimizer;
  std::optional<Schedule> schedule;
  std::optional<TensorLender> lender;
  Events events;
  Progress progress;
  /// The final weights are in place, and the optimizer must not swap them for an evaluation.
  bool is_training_over = false;
};

/// Run::public_settings before the model, reader and optimizer are known.
Json public_settings(const Settings& settings, const Roster& roster);

}  // namespace trainhost

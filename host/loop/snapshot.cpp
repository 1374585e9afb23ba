#include "host/loop/snapshot.hpp"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <cmath>
#include <fstream>

#include "host/checkpoint/start_point.hpp"
#include "host/checkpoint/tensor_file.hpp"
#include "host/loop/changed_settings.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

std::string rank_prefix(int rank) { return fmt::format("rank{}/", rank); }

/// The tensors of every rank, each under its rank's prefix.
std::vector<NamedTensor> gather(World& world, std::vector<NamedTensor> own) {
  std::vector<NamedTensor> all;
  int rank = 0;
  for (const std::string& part : world.all_gather(tensor_output("", std::move(own)).bytes())) {
    for (const StoredTensor& stored : parse_safetensors(part, "a rank's state"))
      all.push_back({rank_prefix(rank) + stored.name, to_tensor(stored)});
    ++rank;
  }
  return all;
}

/// A rank's tensors, without their prefix.
std::vector<StoredTensor> tensors_of_rank(const TensorFile& file, int rank) {
  std::vector<StoredTensor> own;
  for (const StoredTensor& stored : file.tensors()) {
    if (stored.name.starts_with(rank_prefix(rank)))
      own.emplace_back(stored).name.erase(0, rank_prefix(rank).size());
  }
  return own;
}

/// Each as "<instance>/<plugin id>/<format version>".
std::vector<NamedTensor> plugin_states(PluginSet& plugins) {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, state] : plugins.save_states()) {
    tensors.push_back({fmt::format("{}/{}/{}", name, state.plugin_id, state.version),
                       bytes_to_tensor(state.bytes)});
  }
  return tensors;
}

void restore_plugin_states(Run& run, const TensorFile& file) {
  SavedStates states;
  for (const int rank : {0, run.world.rank()}) {
    for (const StoredTensor& stored : tensors_of_rank(file, rank)) {
      const fs::path name = stored.name;
      states[name.parent_path().parent_path()] = {
          name.parent_path().filename(), static_cast<uint32_t>(std::stoul(name.filename())),
          std::string(stored.bytes)};
    }
  }
  run.plugins.load_states(states);
}

void restore_optimizer(const Run& run, const fs::path& checkpoint) {
  const TensorFile file(checkpoint / "optimizer.safetensors");
  std::map<std::string, const StoredTensor*> saved;
  for (const StoredTensor& stored : file.tensors()) saved[stored.name] = &stored;
  for (const auto& [name, tensor] : run.optimizer->state()) {
    if (!saved.contains(name)) {
      run.settings.refuse(
          "optimizer",
          fmt::format("now needs the state {}, which {} lacks. Put its kwargs back as they were",
                      name, checkpoint.string()));
    }
    file.copy_to(*saved[name], tensor);
  }
}

void restore_random_state(Run& run, const TensorFile& file) {
  std::vector<NamedTensor> states;
  for (const StoredTensor& stored : tensors_of_rank(file, run.world.rank()))
    states.push_back({stored.name, to_tensor(stored)});
  // A rank that is new must not repeat the draws of the run's first steps.
  if (states.empty())
    at::manual_seed(run.settings.integer("seed") + run.world.rank() +
                    (run.progress.global_step << 20));
  run.device.set_random_state(states);
}

/// A stop holds while the plugin that asked for it is there, with the same options.
void restore_stop(Run& run, const Json& stop, Control& pending) {
  if (stop.is_null()) return;
  if (ending_conditions(run.settings, run.roster, stop.at("plugin")) == stop.at("conditions")) {
    run.plugins.services.request_stop(stop.at("plugin"), stop.at("reason"));
    return;
  }
  pending.clear(TRAINHOST_STOP_TRAINING);
  console::info(
      fmt::format("{} had stopped the run, but has been removed or changed, so training goes on",
                  stop.at("plugin").get<std::string>()));
}

int64_t number_in_file(const char* path, const std::string& after = "") {
  std::ifstream file(path);
  for (std::string word; word != after && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? number : INT64_MAX >> 10;
}

}  // namespace

bool has_room_for_copies(const Run& run) {
  int64_t needed = 0;
  for (const NamedTensor& each : run.network.saved_tensors()) needed += each.tensor.nbytes();
  for (const NamedTensor& each : run.optimizer->state()) needed += each.tensor.nbytes();
  if (needed < 64 << 20) return true;

  int64_t available = number_in_file("/proc/meminfo", "MemAvailable:") << 10;
  // A container's or a Slurm job's limit may be set at any level above this process.
  const int64_t resident = number_in_file("/proc/self/status", "VmRSS:") << 10;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (fs::path group = fs::path(line.substr(line.rfind(':') + 1)).relative_path();;
         group = group.parent_path()) {
      const fs::path limit = root / group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes");
      available = std::min(available, number_in_file(limit.c_str()) - resident * run.world.size());
      if (group.empty()) break;
    }
  }
  return available > 2 * needed;
}

Json trainer_state_of(Run& run, bool has_best_checkpoint) {
  const Progress& progress = run.progress;
  const bool saves =
      run.plan.saving != Plan::Strategy::no || run.settings.flag("load_best_model_at_end");
  const bool counts_tokens = run.settings.text("include_num_input_tokens_seen") != "no";
  return {
      {"best_global_step", progress.best_step >= 0 && saves ? Json(progress.best_step) : Json()},
      {"best_metric", std::isnan(progress.best_metric) ? Json() : Json(progress.best_metric)},
      {"best_model_checkpoint",
       has_best_checkpoint ? Json(run.folder.checkpoint(progress.best_step).string()) : Json()},
      {"epoch", progress.epoch},
      {"eval_steps", run.plan.eval_steps},
      {"global_step", progress.global_step},
      {"is_hyper_param_search", false},
      {"is_local_process_zero", true},
      {"is_world_process_zero", true},
      {"logging_steps", run.plan.logging_steps},
      {"max_steps", run.plan.total_steps},
      {"num_input_tokens_seen", counts_tokens ? progress.tokens_seen : 0},
      {"num_train_epochs", run.plan.epochs},
      {"save_steps", run.plan.save_steps},
      {"stateful_callbacks", Json::object()},
      {"total_flos", run.floating_point_operations()},
      {"train_batch_size", run.plan.batch_size},
      {"trial_name", nullptr},
      {"trial_params", nullptr}};
}

std::vector<OutputFile> take_snapshot(Run& run, const Json& identity,
                                      const OutputFile& trainer_state, bool copies) {
  std::vector<NamedTensor> random_states = gather(run.world, run.device.random_state());
  std::vector<NamedTensor> states = gather(run.world, plugin_states(run.plugins));
  run.events.agree();  // no checkpoint without the state of a plugin that must not fail
  const Control pending = run.plugins.control;
  Json stop;
  if (pending.wants(TRAINHOST_STOP_TRAINING)) {
    const StopRequest request = run.events.who_stopped();
    stop = {{"plugin", request.plugin},
            {"reason", request.reason},
            {"conditions", ending_conditions(run.settings, run.roster, request.plugin)}};
  }
  if (!run.world.is_main()) return {};

  const Json resume = {{"progress", run.progress.to_json()},
                       {"schedule", run.schedule->save()},
                       {"requests", pending.requests},
                       {"vetoes", pending.vetoes},
                       {"stop", stop},
                       {"settings", run.public_settings()},
                       {"data", identity},
                       {"world_size", run.world.size()},
                       {"threads", at::get_num_threads()}};
  std::vector<OutputFile> files =
      run.model_files(without_subfolders(run.source.companion_files), copies);
  files.push_back(tensor_output("optimizer.safetensors", run.optimizer->state(), copies));
  files.push_back(tensor_output("rng_state.safetensors", std::move(random_states)));
  files.push_back(tensor_output("plugin_state.safetensors", std::move(states)));
  files.push_back(OutputFile::of_text("resume.json", dump_json(resume, 2) + "\n"));
  files.push_back(trainer_state);
  // Without these two, Trainer resumes with a new optimizer and says nothing. torch.load reads the
  // text as a reference to a global ("c"), refuses it, and quotes its name.
  for (const char* name : {"optimizer.pt", "scheduler.pt"})
    files.push_back(
        OutputFile::of_text(name, "ctrainhost\nonly_trainhost_can_resume_this_checkpoint\n"));
  return files;
}

Control restore_snapshot(Run& run, const Json& identity, const fs::path& checkpoint) {
  const Json resume = read_json_file(checkpoint / "resume.json");
  require_same_run(run, identity, false);
  run.network.load_weights(checkpoint);
  run.progress = Progress::from_json(resume.at("progress"));
  run.schedule->restore(resume.at("schedule"));
  run.plugins.services.state.resumed_step = run.progress.global_step;
  restore_optimizer(run, checkpoint);
  restore_plugin_states(run, TensorFile(checkpoint / "plugin_state.safetensors"));
  run.optimizer->after_save();
  restore_random_state(run, TensorFile(checkpoint / "rng_state.safetensors"));
  if (run.world.is_main()) {
    const Json state = read_json_file(checkpoint / "trainer_state.json");
    for (const Json& record : state.at("log_history")) run.events.history.append(record);
  }
  Control pending{resume.at("requests"), resume.at("vetoes")};
  restore_stop(run, resume.at("stop"), pending);

  const Progress& progress = run.progress;
  if (progress.global_step > run.plan.total_steps) {
    run.settings.refuse(
        run.settings.integer("max_steps") > 0 ? "max_steps" : "num_train_epochs",
        fmt::format(
            "ends the run at step {}, and {} is past that. Raise it, or name an earlier checkpoint",
            run.plan.total_steps, checkpoint.filename().string()));
  }
  if (progress.best_step >= 0) require_same_ranking(run, identity);
  report_changes(run, progress.global_step < run.plan.total_steps &&
                          progress.epoch_index < run.plan.epochs &&
                          !pending.wants(TRAINHOST_STOP_TRAINING));
  if (resume.at("world_size") != run.world.size() ||
      resume.at("threads") != at::get_num_threads()) {
    console::info(
        fmt::format("The checkpoint was made with {} ranks of {} threads, so from here rounding "
                    "and dropout may differ from an unbroken run",
                    dump_json(resume["world_size"]), dump_json(resume["threads"])));
  }
  return pending;
}

}  // namespace trainhost

#include "tools/watch/run_status.hpp"

#include "base/errors.hpp"
#include "host/checkpoint/run_folder.hpp"
#include "lib/control/folder.hpp"

namespace trainhost {
namespace {

/// The step of the newest checkpoint that has a manifest; null if there is none.
Json newest_checkpoint(const RunFolder& run) {
  const std::vector<int64_t> steps = run.checkpoint_steps();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (readable_manifest(run.checkpoint(*step))) return *step;
  }
  return nullptr;
}

void add_metrics(Json& status, const Json& record) {
  for (const auto& [name, value] : record.items()) {
    if (name != "step" && name != "epoch") status["metrics"][name] = value;
  }
}

Json from_trainer_state(const fs::path& folder) {
  Json status = Json::object();
  if (!fs::exists(folder / "trainer_state.json")) return status;
  const Json state = read_json_file(folder / "trainer_state.json");
  for (const char* key : {"max_steps", "epoch", "best_metric"})
    status[key] = state.value(key, Json());
  status["best_step"] = state.value("best_global_step", Json());
  for (const Json& record : state.value("log_history", Json::array())) add_metrics(status, record);
  return status;
}

Json from_ending(const fs::path& folder, const Json& ending) {
  Json status = from_trainer_state(folder);
  status.update({{"state", ending.at("stopped_by") == Json("") ? "finished" : "stopped"},
                 {"step", ending.at("global_step")},
                 {"message", ending.at("message")},
                 {"settings", ending.at("inputs").at("settings")}});
  if (status.contains("metrics"))
    status["seconds"] = status["metrics"].value("train_runtime", Json());
  return status;
}

Json from_checkpoint(const RunFolder& run, int64_t step) {
  Json status = from_trainer_state(run.checkpoint(step));
  const Json resume = read_json_file(run.checkpoint(step) / "resume.json");
  status.update({{"state", "unfinished"},
                 {"step", step},
                 {"seconds", resume.at("progress").at("seconds")},
                 {"settings", resume.at("settings")}});
  return status;
}

/// What the run last reported, unless an attempt without the control plugin came after it.
Json latest_account(const RunFolder& run, const Json& checkpoint) {
  const control::Folder control(run.path());
  Json reported = control.read_status();
  if (control.is_live(reported)) return reported;
  const Json ending = read_ending(run.path());
  if (!ending.is_null() && (reported.is_null() || fs::last_write_time(run.path() / ending_name) >
                                                      fs::last_write_time(control.status_file())))
    return from_ending(run.path(), ending);
  if (!reported.is_null() && reported.at("state") == "running") {
    reported["state"] = "killed";
    if (checkpoint > reported.at("step")) reported["step"] = checkpoint;
  }
  if (!checkpoint.is_null() && (reported.is_null() || checkpoint > reported.at("step")))
    return from_checkpoint(run, checkpoint);
  if (!reported.is_null()) return reported;
  if (control.is_private_to_another())
    throw input_error("{} is another user's run. Ask them for its status", run.path().string());
  throw input_error("{} holds no run that has begun to train. Name a run's output_dir",
                    run.path().string());
}

}  // namespace

Json read_run_status(const fs::path& folder) {
  if (!fs::is_directory(folder))
    throw input_error("{} is no folder. Name a run's output_dir", folder.string());
  const RunFolder run(folder);
  Json status = {{"run", folder.string()},
                 {"checkpoint", newest_checkpoint(run)},
                 {"message", ""},
                 {"metrics", Json::object()},
                 {"plugin_seconds", Json::object()}};
  for (const char* key :
       {"max_steps", "epoch", "seconds", "best_metric", "best_step", "machine", "pid", "updated"})
    status[key] = nullptr;
  status.update(latest_account(run, status["checkpoint"]));
  status["format"] = control::format;
  if (status["state"] != "running") status["seconds_left"] = nullptr;
  for (const char* key : {"dry_run", "flush_only"}) status["settings"].erase(key);
  if (status["state"] != "finished" && status["state"] != "stopped") return status;
  for (const char* name : {"eval_results.json", "test_results.json"}) {
    if (fs::exists(folder / name)) add_metrics(status, read_json_file(folder / name));
  }
  return status;
}

}  // namespace trainhost

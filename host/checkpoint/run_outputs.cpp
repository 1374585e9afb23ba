#include "host/checkpoint/run_outputs.hpp"

#include <fmt/format.h>

#include "base/errors.hpp"
#include "base/logging.hpp"
#include "base/manifest.hpp"
#include "base/wording.hpp"

namespace trainhost {
namespace {

constexpr const char* owner_name = ".owner.json";
constexpr int owner_format = 1;

constexpr const char* result_names[] = {
    "predictions.jsonl",  "predictions.csv",  "test_results.json", "eval_results.json",
    "train_results.json", "all_results.json", "trainer_state.json"};

bool lies_in(const fs::path& inner, const fs::path& outer) {
  return (fs::weakly_canonical(inner) / "")
      .string()
      .starts_with((fs::weakly_canonical(outer) / "").string());
}

bool is_same_place(const fs::path& one, const fs::path& other) {
  std::error_code missing;
  return fs::equivalent(one, other, missing);
}

}  // namespace

/// In the order in which they are moved away: the record that the run has ended goes last.
std::vector<std::string> RunOutputs::names(std::vector<std::string> companions) const {
  std::vector<std::string> all = std::move(companions);
  all.insert(all.begin(), std::begin(result_names), std::end(result_names));
  std::ranges::copy(pretrained_->weights_names(), std::back_inserter(all));
  all.insert(all.end(), {"config.json", adapter_base_name, ending_name});
  return all;
}

/// A companion with no model beside it is not a run's work.
std::vector<std::string> RunOutputs::present() const {
  const auto is_missing = [&](const std::string& name) {
    return !fs::exists(folder_->path() / name);
  };
  std::vector<std::string> found = is_missing(config_file(folder_->path()).filename())
                                       ? names({})
                                       : names(pretrained_->companion_names());
  std::erase_if(found, is_missing);
  return found;
}

/// "" if it is not known. A folder without the mark is the run's whose checkpoints it holds.
std::string RunOutputs::owner() const {
  try {
    if (fs::exists(folder_->path() / owner_name))
      return read_json_file(folder_->path() / owner_name).at("run_id");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the checkpoints tell too
  }
  for (const int64_t step : folder_->checkpoint_steps()) {
    if (const std::optional<Manifest> manifest = readable_manifest(folder_->checkpoint(step)))
      return manifest->run_id;
  }
  return "";
}

bool RunOutputs::is_unfinished() const {
  return fs::exists(folder_->path() / owner_name) && !fs::exists(folder_->path() / ending_name);
}

void RunOutputs::refuse_inputs_in(const fs::path& path, const std::string& what_happens) const {
  if (!fs::exists(path)) return;
  const std::string problem =
      fmt::format("{}, which {}. Choose another output_dir", short_path(path), what_happens);
  if (!settings_->run_file.empty() && lies_in(settings_->run_file, path))
    throw InputError("the run file is " + problem);
  for (const Setting* key : settings_->all()) {
    if (!key->has(input_path) || !key->is_set() ||
        key == &settings_->checkpoints.resume_from_checkpoint)
      continue;
    const fs::path place = key->json().get<std::string>();
    std::error_code unreadable;
    if (!fs::exists(place, unreadable)) continue;
    for (const fs::path& file :
         fs::is_directory(place) ? pretrained_->files_read(key->name, place) : std::vector{place}) {
      if (lies_in(file, path)) key->refuse("reads {}", problem);
    }
  }
}

void RunOutputs::protect_inputs() const {
  std::vector<std::string> written;
  if (settings_->run.do_train()) {
    written = present();
    refuse_inputs_in(replaced(), "this run would delete");
  }
  if (settings_->run.do_eval()) written.emplace_back("eval_results.json");
  if (settings_->run.do_predict())
    written.insert(written.end(), {"predictions.jsonl", "predictions.csv", "test_results.json"});
  for (const std::string& name : written)
    refuse_inputs_in(folder_->path() / name, "this run would replace");
  refuse_inputs_in(folder_->path() / log_name, "this run would write its log to");
}

void RunOutputs::protect_other_runs(const std::string& run_id) const {
  if (!settings_->run.do_train()) return;
  const bool overwrites = settings_->run.overwrite_output_dir();
  for (const int64_t step : folder_->checkpoint_steps()) {
    // One without a manifest may be our own, damaged; it is set aside if it is in the way.
    const std::optional<Manifest> manifest = readable_manifest(folder_->checkpoint(step));
    if (manifest ? manifest->run_id == run_id : !run_id.empty()) continue;
    if (!overwrites) {
      throw input_error(
          "{} holds checkpoint-{} of another run. Continue that run with "
          "--resume_from_checkpoint auto, choose another output_dir, or set overwrite_output_dir",
          folder_->path().string(), step);
    }
    refuse_inputs_in(folder_->checkpoint(step), "overwrite_output_dir would delete");
  }

  const std::vector<std::string> work = present();
  const bool is_auto = settings_->checkpoints.resume_from_checkpoint() == "auto";
  const bool is_ours = run_id.empty() ? is_auto && is_unfinished() : owner() == run_id;
  if (work.empty() || is_ours || overwrites) return;
  throw input_error(
      "{} holds {} of another run{}. Choose another output_dir, or set overwrite_output_dir",
      folder_->path().string(),
      fs::exists(weights_file(folder_->path())) ? "the model" : work.front(),
      is_auto && run_id.empty() ? ", and no checkpoint to go on from" : "");
}

void RunOutputs::protect_results(const fs::path& weights) const {
  const fs::path& here = folder_->path();
  const auto exists = [&](const std::string& name) { return fs::exists(here / name); };
  const bool has_model =
      exists(ending_name) || std::ranges::any_of(pretrained_->weights_names(), exists);
  const bool is_model = is_same_place(weights, here) || is_same_place(weights, weights_file(here));
  const bool is_checkpoint = !weights.empty() && lies_in(weights, here);
  const bool is_own = has_model ? is_model || (is_checkpoint && is_unfinished())
                                : is_checkpoint || folder_->checkpoint_steps().empty();
  if (is_own) return;
  throw input_error(
      "{} belongs to a trained model, and this would put the results of {} there. To score the "
      "trained model, add --resume_from_checkpoint auto; to score the other, choose another "
      "output_dir",
      here.string(), weights.empty() ? "an untrained one" : short_path(weights));
}

void RunOutputs::protect_stray_files(const Json& config) const {
  if (fs::exists(config_file(folder_->path()))) return;
  for (const auto& [name, bytes] : pretrained_->companion_files(config, false)) {
    const fs::path file = folder_->path() / name;
    refuse_inputs_in(file, "this run would replace");
    if (fs::exists(file) && !settings_->run.overwrite_output_dir()) {
      throw input_error(
          "{} would be replaced by the model's own. Move it, or choose another output_dir",
          file.string());
    }
  }
}

fs::path RunOutputs::next_set_aside_folder() const {
  for (int number = 1;; ++number) {
    fs::path place = replaced().parent_path() / fmt::format("model-{}", number);
    if (!fs::exists(place)) return place;
  }
}

void RunOutputs::move_outputs(const fs::path& place, const char* how_long) const {
  const std::vector<std::string> work = present();
  if (work.empty()) return;
  fs::create_directories(place);
  for (const std::string& name : work) {
    fs::remove_all(place / name);
    fs::rename(folder_->path() / name, place / name);
  }
  sync_directory(place);
  logging::info("The earlier model and results are now in {}{}", short_path(place), how_long);
}

void RunOutputs::take_over(const std::string& run_id, int64_t resumed_step) const {
  const fs::path& here = folder_->path();
  const bool overwrites = settings_->run.overwrite_output_dir();
  const bool resumes = resumed_step >= 0 && owner() == run_id;
  // Another run moved it there, and this one was not asked to delete it.
  if (!resumes && !overwrites && fs::exists(replaced()))
    fs::rename(replaced(), next_set_aside_folder());

  const Json ending = read_ending(here);
  const bool is_superseded =
      resumes && !ending.is_null() && ending.at("global_step") <= resumed_step;
  if (resumes && is_unfinished()) {
    // The best weights that were left before a restart stay until there are newer ones.
    for (const char* name : result_names) fs::remove(here / name);
  } else if (!fs::exists(weights_file(here)) && is_unfinished()) {
    for (const std::string& name : present()) fs::remove_all(here / name);
  } else if (!overwrites && !is_superseded) {
    move_outputs(next_set_aside_folder(), "");
  } else if (is_unfinished() && fs::exists(weights_file(replaced()))) {
    // The model that waits there is worth more than what an unfinished run left.
    for (const std::string& name : present()) fs::remove_all(here / name);
  } else {
    move_outputs(replaced(), ", until this run has finished");
  }
  if (fs::exists(here / owner_name) && owner() == run_id) return;
  write_file_atomically(here / owner_name,
                        dump_json({{"format", owner_format}, {"run_id", run_id}}) + "\n");
}

void RunOutputs::drop_replaced() const {
  if (!fs::exists(replaced())) return;
  for (const std::string& name : names(pretrained_->companion_names()))
    fs::remove_all(replaced() / name);
  std::error_code has_other_files;
  fs::remove(replaced(), has_other_files);
  fs::remove(replaced().parent_path(), has_other_files);
}

}  // namespace trainhost

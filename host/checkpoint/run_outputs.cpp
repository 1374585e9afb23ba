#include "host/checkpoint/run_outputs.hpp"

#include <fmt/format.h>

#include "base/manifest.hpp"
#include "base/wording.hpp"
#include "host/model/model_files.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

constexpr const char* owner_name = ".owner.json";
constexpr int owner_format = 1;

// In the order in which they are moved away: the note that the run has ended goes last.
constexpr const char* result_names[] = {"predictions.jsonl", "test_results.json",
                                        "eval_results.json", "train_results.json",
                                        "all_results.json",  "trainer_state.json"};
constexpr const char* model_names[] = {weights_name, shard_index_name, "pytorch_model.bin",
                                       "config.json", ending_name};

bool lies_in(const fs::path& inner, const fs::path& outer) {
  return (fs::weakly_canonical(inner) / "")
      .string()
      .starts_with((fs::weakly_canonical(outer) / "").string());
}

bool is_same_place(const fs::path& one, const fs::path& other) {
  std::error_code missing;
  return fs::equivalent(one, other, missing);
}

/// The file that a key names, or those that the run reads from the folder that it names.
std::vector<fs::path> files_read(std::string_view key, const fs::path& place) {
  std::error_code unreadable;
  if (!fs::exists(place, unreadable)) return {};
  if (!fs::is_directory(place) || key.ends_with("_file")) return {place};
  if (key == "tokenizer_name") return {place / "tokenizer.json"};
  if (key == "config_name") return {place / "config.json"};
  return {place / weights_name, place / shard_index_name, place / "config.json"};
}

}  // namespace

bool RunOutputs::holds_the_tokenizer() const {
  const std::string named = settings_->text("tokenizer_name");
  return is_same_place(named, folder_->path()) ||
         is_same_place(named, folder_->path() / "tokenizer.json");
}

std::vector<std::string> RunOutputs::names(bool with_companions) const {
  std::vector<std::string> all(std::begin(result_names), std::end(result_names));
  if (with_companions) all.emplace_back(generation_config_name);
  if (with_companions && !holds_the_tokenizer())
    all.insert(all.end(), std::begin(tokenizer_names), std::end(tokenizer_names));
  all.insert(all.end(), std::begin(model_names), std::end(model_names));
  return all;
}

/// A vocab.txt with no model beside it is not a run's work.
std::vector<std::string> RunOutputs::present() const {
  const auto is_missing = [&](const std::string& name) {
    return !fs::exists(folder_->path() / name);
  };
  std::vector<std::string> found = names(!is_missing("config.json"));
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

void RunOutputs::refuse_inputs_in(const fs::path& doomed, const std::string& fate) const {
  if (!fs::exists(doomed)) return;
  const std::string problem =
      fmt::format("{}, which {}. Choose another output_dir", short_path(doomed), fate);
  if (!settings_->run_file().empty() && lies_in(settings_->run_file(), doomed))
    throw InputError("the run file is " + problem);
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) {
      if ((key.traits & input_path) == 0 || key.name == std::string_view("resume_from_checkpoint"))
        continue;
      for (const fs::path& file : files_read(key.name, settings_->text(key.name))) {
        if (lies_in(file, doomed)) settings_->refuse(key.name, "reads " + problem);
      }
    }
  }
}

void RunOutputs::protect_inputs() const {
  std::vector<std::string> written;
  if (settings_->flag("do_train")) {
    written = present();
    refuse_inputs_in(replaced(), "this run would delete");
  }
  if (settings_->flag("do_eval")) written.emplace_back("eval_results.json");
  if (settings_->flag("do_predict"))
    written.insert(written.end(), {"predictions.jsonl", "test_results.json"});
  for (const std::string& name : written)
    refuse_inputs_in(folder_->path() / name, "this run would replace");
}

void RunOutputs::protect_other_runs(const std::string& run_id) const {
  if (!settings_->flag("do_train")) return;
  const bool overwrites = settings_->flag("overwrite_output_dir");
  for (const int64_t step : folder_->checkpoint_steps()) {
    // One without a manifest may be our own, damaged; it is set aside if it is in the way.
    const std::optional<Manifest> manifest = readable_manifest(folder_->checkpoint(step));
    if (manifest ? manifest->run_id == run_id : !run_id.empty()) continue;
    if (!overwrites) {
      throw InputError(fmt::format(
          "{} holds checkpoint-{} of another run. Continue that run with "
          "--resume_from_checkpoint auto, choose another output_dir, or set overwrite_output_dir",
          folder_->path().string(), step));
    }
    refuse_inputs_in(folder_->checkpoint(step), "overwrite_output_dir would delete");
  }

  const std::vector<std::string> work = present();
  const bool is_auto = settings_->text("resume_from_checkpoint") == "auto";
  const bool is_ours = run_id.empty() ? is_auto && is_unfinished() : owner() == run_id;
  if (work.empty() || is_ours || overwrites) return;
  throw InputError(fmt::format(
      "{} holds {} of another run{}. Choose another output_dir, or set overwrite_output_dir",
      folder_->path().string(),
      std::ranges::count(work, weights_name) > 0 ? "the model" : work.front(),
      is_auto && run_id.empty() ? ", and no checkpoint to go on from" : ""));
}

void RunOutputs::protect_results(const fs::path& weights) const {
  const fs::path& here = folder_->path();
  const bool has_model = std::ranges::any_of(model_names, [&](const char* name) {
    return name != std::string_view("config.json") && fs::exists(here / name);
  });
  const bool is_model = is_same_place(weights, here) || is_same_place(weights, here / weights_name);
  const bool is_checkpoint = !weights.empty() && lies_in(weights, here);
  const bool is_own = has_model ? is_model || (is_checkpoint && is_unfinished())
                                : is_checkpoint || folder_->checkpoint_steps().empty();
  if (is_own) return;
  throw InputError(fmt::format(
      "{} belongs to a trained model, and this would put the results of {} there. To score the "
      "trained model, add --resume_from_checkpoint auto; to score the other, choose another "
      "output_dir",
      here.string(), weights.empty() ? "an untrained one" : short_path(weights)));
}

void RunOutputs::protect_stray_file(const std::string& name) const {
  const fs::path file = folder_->path() / name;
  if (!fs::exists(file) || fs::exists(folder_->path() / "config.json")) return;
  refuse_inputs_in(file, "this run would replace");
  if (!settings_->flag("overwrite_output_dir"))
    throw InputError(
        file.string() +
        " would be replaced by the model's own. Move it, or choose another output_dir");
}

fs::path RunOutputs::place_to_keep() const {
  for (int number = 1;; ++number) {
    fs::path place = replaced().parent_path() / fmt::format("model-{}", number);
    if (!fs::exists(place)) return place;
  }
}

void RunOutputs::move_work(const fs::path& place, const char* how_long) const {
  const std::vector<std::string> work = present();
  if (work.empty()) return;
  fs::create_directories(place);
  for (const std::string& name : work) {
    fs::remove_all(place / name);
    fs::rename(folder_->path() / name, place / name);
  }
  sync_directory(place);
  console::info(
      fmt::format("The earlier model and results are now in {}{}", short_path(place), how_long));
}

void RunOutputs::take_over(const std::string& run_id, int64_t resumed_step) const {
  const fs::path& here = folder_->path();
  const bool overwrites = settings_->flag("overwrite_output_dir");
  const bool goes_on = resumed_step >= 0 && owner() == run_id;
  // Another run moved it there, and this one was not asked to delete it.
  if (!goes_on && !overwrites && fs::exists(replaced())) fs::rename(replaced(), place_to_keep());

  const Json ending = read_ending(here);
  const bool is_superseded =
      goes_on && !ending.is_null() && ending.at("global_step") <= resumed_step;
  if (goes_on && is_unfinished()) {
    // The best weights that an earlier attempt left stay until there are newer ones.
    for (const char* name : result_names) fs::remove(here / name);
  } else if (!fs::exists(here / weights_name) && is_unfinished()) {
    for (const std::string& name : present()) fs::remove_all(here / name);
  } else if (!overwrites && !is_superseded) {
    move_work(place_to_keep(), "");
  } else if (is_unfinished() && fs::exists(replaced() / weights_name)) {
    // The model that waits there is worth more than what an unfinished run left.
    for (const std::string& name : present()) fs::remove_all(here / name);
  } else {
    move_work(replaced(), ", until this run has finished");
  }
  if (fs::exists(here / owner_name) && owner() == run_id) return;
  write_file_atomically(here / owner_name,
                        dump_json({{"format", owner_format}, {"run_id", run_id}}) + "\n");
}

void RunOutputs::drop_replaced() const {
  if (!fs::exists(replaced())) return;
  for (const std::string& name : names(true)) fs::remove_all(replaced() / name);
  std::error_code has_other_files;
  fs::remove(replaced(), has_other_files);
  fs::remove(replaced().parent_path(), has_other_files);
}

}  // namespace trainhost

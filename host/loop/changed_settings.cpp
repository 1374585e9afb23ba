#include "host/loop/changed_settings.hpp"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "host/config/keys.hpp"
#include "host/runtime/console.hpp"
#include "support/manifest.hpp"
#include "support/text.hpp"

namespace trainhost {
namespace {

struct Change {
  std::string name;  ///< "optimizer.kwargs.lr"
  Json before, after;

  [[nodiscard]] std::string key() const { return name.substr(0, name.find('.')); }
  [[nodiscard]] std::string describe() const {
    return fmt::format("{} ({} to {})", name, dump_json(before), dump_json(after));
  }
};

/// A member that only one side has is no change, since later releases add keys and options.
void list_changes(const std::string& name, const Json& before, const Json& after,
                  std::vector<Change>& changes) {
  if (!before.is_object() || !after.is_object()) {
    if (before != after) changes.push_back({name, before, after});
    return;
  }
  for (const auto& [member, value] : after.items()) {
    if (before.contains(member))
      list_changes(name.empty() ? member : name + "." + member, before[member], value, changes);
  }
}

[[noreturn]] void refuse(const Run& run, const Change& change, const fs::path& checkpoint) {
  const std::string place = run.settings.origin(change.key());
  throw InputError(fmt::format(
      "{}{} is {}, and was {} when {} was saved. It cannot change within a run: put it back, or "
      "start a new run with that checkpoint as model_weights",
      place.empty() ? "" : place + ": ", change.name, dump_json(change.after),
      dump_json(change.before), checkpoint.filename().string()));
}

bool is_fixed(const Change& change) {
  const Key* key = find_key(change.key());
  return (key != nullptr && (key->traits & fixed_in_run) != 0) || change.key() == "model" ||
         change.name == "optimizer.name";
}

/// Places move with the run folder, and what is in them is compared instead.
bool is_place(const Change& change) {
  const Key* key = find_key(change.key());
  return change.name == "output_dir" || (key != nullptr && (key->traits & input_path) != 0);
}

void compare_data(const Run& run, const Json& identity, const Json& saved,
                  const std::string& checkpoint) {
  const Json& before = saved.at("data");
  const Json& settings = saved.at("settings");
  if (before.at("rows_per_update") != identity["rows_per_update"]) {
    run.settings.refuse(
        "per_device_train_batch_size",
        fmt::format("x gradient_accumulation_steps x world size is {} x {} x {}, and was {} x {} x "
                    "{} when {} was saved. "
                    "The global batch cannot change within a run: make the product {} again",
                    run.plan.batch_size, run.settings.integer("gradient_accumulation_steps"),
                    run.world.size(), dump_json(settings.at("per_device_train_batch_size")),
                    dump_json(settings.at("gradient_accumulation_steps")),
                    dump_json(saved.at("world_size")), checkpoint,
                    dump_json(before["rows_per_update"])));
  }
  if (before.at("train_file") != identity["train_file"]) {
    run.settings.refuse(
        "train_file",
        fmt::format(
            "has other content than when {} was saved. Put it back, or start a new run with "
            "that checkpoint as model_weights",
            checkpoint));
  }
  if (before.at("rows") != identity["rows"] ||
      before.at("updates_per_epoch") != identity["updates_per_epoch"]) {
    run.settings.refuse(
        "train_file",
        fmt::format("gives {} rows in {} updates, and gave {} in {} when {} was saved. Put back "
                    "validation_split_percentage, validation_file, eval_strategy or the tokenizer",
                    run.plan.rows, run.plan.updates_per_epoch, dump_json(before["rows"]),
                    dump_json(before["updates_per_epoch"]), checkpoint));
  }
  const auto differs = [&](const char* name) {
    return before.contains(name) && before[name] != identity[name];
  };
  if (differs("tokenizer")) {
    run.settings.refuse("tokenizer_name",
                        fmt::format("gives another tokenizer.json than when {} was saved. Put it "
                                    "back, or name that checkpoint here",
                                    checkpoint));
  }
  // Not refused: two exports of one module differ too.
  if (differs("model_file"))
    console::warn(run.source.path + " has changed, so make sure that it is still the same model");
  if (differs("validation_file")) {
    console::warn(
        "validation_file has changed, so new evaluations may not compare with the best so far");
  }
}

}  // namespace

Json file_identity(const fs::path& path) {
  constexpr size_t sample = 1 << 20;
  constexpr size_t samples = 64;
  if (!fs::is_regular_file(path)) return nullptr;
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  Fingerprint print;
  for (size_t first = 0; first < bytes.size(); first += std::max(sample, bytes.size() / samples)) {
    print.extend(bytes.substr(first, sample));
    file.evict(bytes.substr(first, sample));
  }
  return {{"size", bytes.size()}, {"crc32c", print.crc32c}};
}

Json data_identity(const Run& run) {
  return {
      {"rows", run.plan.rows},
      {"rows_per_update", run.plan.rows_per_update()},
      {"updates_per_epoch", run.plan.updates_per_epoch},
      {"train_file", file_identity(run.settings.text("train_file"))},
      {"validation_file", file_identity(run.settings.text("validation_file"))},
      {"model_file", file_identity(run.source.path)},
      {"tokenizer", run.source.tokenizer_dir.empty()
                        ? Json()
                        : file_identity(fs::path(run.source.tokenizer_dir) / "tokenizer.json")}};
}

void compare_settings(const Run& run, const Json& identity, const Json& saved,
                      const fs::path& checkpoint) {
  std::vector<Change> changes;
  list_changes("", saved.at("settings"), run.public_settings(), changes);
  std::vector<std::string> applied;
  for (const Change& change : changes) {
    if (is_fixed(change)) refuse(run, change, checkpoint);
    if (!is_place(change)) applied.push_back(change.describe());
  }
  compare_data(run, identity, saved, checkpoint.filename());

  changes.clear();
  list_changes("the model's config", read_json_file(checkpoint / "config.json"),
               run.network.config(), changes);
  for (const Change& change : changes) {
    if (!change.name.ends_with("_version") && !change.name.ends_with("_name_or_path"))
      refuse(run, change, checkpoint);
  }

  if (!applied.empty())
    console::info("Changed since the checkpoint, and applied: " + join(applied));
  if (saved.at("world_size") != run.world.size() || saved.at("threads") != at::get_num_threads()) {
    console::info(
        fmt::format("The checkpoint was made with {} ranks of {} threads, so from here rounding "
                    "and dropout may differ from an unbroken run",
                    dump_json(saved["world_size"]), dump_json(saved["threads"])));
  }
}

void warn_of_late_changes(const Json& trained, const Json& now) {
  std::vector<Change> changes;
  list_changes("", trained.at("settings"), now.at("settings"), changes);
  std::vector<std::string> late;
  for (const Change& change : changes) {
    if (!is_place(change) && !change.name.starts_with("do_")) late.push_back(change.describe());
  }
  if (trained.at("train_file") != now.at("train_file")) late.emplace_back("train_file's content");
  if (late.empty()) return;
  console::warn(fmt::format(
      "these changes come too late for training: {}. To train with them, choose another output_dir",
      join(late)));
}

}  // namespace trainhost

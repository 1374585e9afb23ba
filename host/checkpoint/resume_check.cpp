#include "host/checkpoint/resume_check.hpp"

#include "base/text.hpp"
#include "base/wording.hpp"
#include "host/checkpoint/run_folder.hpp"
#include "host/data/file_identity.hpp"
#include "host/plugins/holds.hpp"

namespace trainhost {
namespace {

using Change = ResumeCheck::Change;

constexpr const char* fixed_advice =
    "It cannot change within a run: put it back, or start a new run in another output_dir, with "
    "these weights as model_weights";

/// Later releases add keys and options, so a member that only one side has is a change only where
/// the user wrote the whole object.
void list_changes(const std::string& name, const Json& before, const Json& after,
                  bool is_user_written, std::vector<Change>& changes) {
  if (!before.is_object() || !after.is_object()) {
    if (before != after) changes.push_back({name, before, after});
    return;
  }
  Json members = before;
  members.update(after);
  for (const auto& [member, unused] : members.items()) {
    if (!is_user_written && !(before.contains(member) && after.contains(member))) continue;
    list_changes(name.empty() ? member : name + "." + member, before.value(member, Json()),
                 after.value(member, Json()),
                 member == "lr_scheduler_kwargs" || (is_user_written && member != "data_schema"),
                 changes);
  }
}

std::string key_of(const Change& change) { return change.name.substr(0, change.name.find('.')); }

}  // namespace

bool starts_from_own_checkpoint(const RunRecord& own, const ModelSource& source) {
  const std::optional<Manifest> resumed = readable_manifest(own.folder);
  const std::optional<Manifest> initial = readable_manifest(source.initial_weights);
  return resumed && initial && resumed->run_id == initial->run_id;
}

ResumeCheck::ResumeCheck(const Settings& settings, const Pretrained& pretrained,
                         const ModelSource& source, const RunRecord& saved, RunRecord current,
                         bool has_ended)
    : settings_(settings),
      pretrained_(pretrained),
      source_(source),
      saved_(saved),
      current_(std::move(current)),
      has_ended_(has_ended),
      when_(has_ended ? "when the model in " + short_path(saved.folder) + " was trained"
                      : "when " + saved.folder.filename().string() + " was saved") {
  Json before = saved.settings;
  // run_ending.json of 1.0.0 lacks what these held.
  for (const char* key : {"model", "data", "optimizer"}) {
    if (before.at(key).is_null()) before.erase(key);
  }
  list_changes("", before, current_.settings, false, changes_);
  // Paths move with the run folder, and their content is compared instead.
  std::erase_if(changes_, [&](const Change& change) {
    return has_trait(change, input_path | output_path) || change.name.starts_with("data.test_") ||
           change.name.starts_with("data.validation_");
  });
}

bool ResumeCheck::has_trait(const Change& change, uint32_t trait) const {
  const Setting* setting = settings_.find(key_of(change));
  return setting != nullptr && setting->has(trait);
}

void ResumeCheck::refuse(const Change& change, const char* advice) const {
  const Setting* setting = settings_.find(key_of(change));
  throw input_error("{} is {}, and was {} {}. {}",
                    setting == nullptr ? change.name : setting->at_origin(change.name),
                    dump_json(change.after), dump_json(change.before), when_, advice);
}

/// What the record lacks is not compared. `path` is the file, for a record that sampled it.
bool ResumeCheck::input_differs(const char* name, const fs::path& path) const {
  if (!saved_.data.contains(name)) return false;
  const bool is_sampled = saved_.has_format_1() && !path.empty();
  return saved_.data[name] != (is_sampled ? sampled_identity(path) : current_.data[name]);
}

/// Format 1 has only the name of the initial weights, whose last part survives a move.
bool ResumeCheck::names_other_weights(const TextSetting& key) const {
  if (!saved_.has_format_1() || source_.initial_weights.empty() ||
      starts_from_own_checkpoint(saved_, source_))
    return false;
  const Json& before = saved_.settings.at(key.name);
  return before.is_null() || last_part(before.get<std::string>()) != last_part(key());
}

void ResumeCheck::require_same_batch() const {
  if (!input_differs("rows_per_update")) return;
  const auto describe = [](const RunRecord& record) {
    const int64_t size = record.settings.at("per_device_train_batch_size");
    const int64_t accumulation = record.settings.at("gradient_accumulation_steps");
    const int64_t rows = record.data.at("rows_per_update");
    return fmt::format("{} x {} x {}", size, accumulation, rows / size / accumulation);
  };
  settings_.training.per_device_train_batch_size.refuse(
      "x gradient_accumulation_steps x world size is {}, and was {} {}. The global batch cannot "
      "change within a run: make the product {} again",
      describe(current_), describe(saved_), when_, dump_json(saved_.data["rows_per_update"]));
}

void ResumeCheck::require_same_inputs() const {
  const ModelSettings& model = settings_.model;
  const TextSetting& train_file = settings_.data.train_file;
  const std::string ending =
      " than " + when_ + ". Put it back, or start a new run in another output_dir";
  const TextSetting& weights =
      model.model_weights.is_set() ? model.model_weights : model.model_name_or_path;
  if (input_differs("weights") || names_other_weights(weights))
    weights.refuse("has other weights{}", ending);
  if (input_differs("base_weights")) model.model_name_or_path.refuse("has other weights{}", ending);
  // Two exports of one module differ in their initial weights, which a checkpoint replaces.
  const bool compares_graphs = !has_ended_ && saved_.config.contains("graph_checksum") &&
                               current_.config.contains("graph_checksum");
  if (!compares_graphs &&
      (input_differs("model_file", source_.path) || input_differs("model_also_reads")))
    model.model_name_or_path.refuse("is another model{}", ending);
  if (input_differs("train_file", train_file())) train_file.refuse("has other content{}", ending);
  if (input_differs("train_also_reads"))
    train_file.refuse("comes with another labels file{}", ending);
  pretrained_.require_same_tokenizer(saved_.folder, !input_differs("tokenizer"), ending);
  if (input_differs("rows") || (!has_ended_ && input_differs("updates_per_epoch"))) {
    train_file.refuse(
        "gives {} rows in {} updates, and gave {} in {} {}. Put back what its reader depends on",
        dump_json(current_.data["rows"]), dump_json(current_.data["updates_per_epoch"]),
        dump_json(saved_.data["rows"]), dump_json(saved_.data["updates_per_epoch"]), when_);
  }
}

void ResumeCheck::require_same_config() const {
  std::vector<Change> changes;
  list_changes("the model's config", pretrained_.saved_config(saved_.config), current_.config, true,
               changes);
  for (const Change& change : changes) {
    if (pretrained_.may_change(change.name)) continue;
    if (!change.name.ends_with(".graph_checksum")) refuse(change, fixed_advice);
    if (change.before.is_null()) continue;  // the files have been compared instead
    settings_.model.model_name_or_path.refuse("has another graph than {}. {}", when_, fixed_advice);
  }
}

void ResumeCheck::require_same_run() const {
  for (const Change& change : changes_) {
    if (has_trait(change, fixed_in_run) || key_of(change) == "model" ||
        change.name == "optimizer.name")
      refuse(change, fixed_advice);
  }
  if (!has_ended_) require_same_batch();
  require_same_inputs();
  require_same_config();
}

void ResumeCheck::require_same_ranking() const {
  constexpr const char* advice =
      "New scores cannot be ranked against the best so far: put it back, or start a new run in "
      "another output_dir, with these weights as model_weights";
  const TextSetting& file = settings_.data.validation_file;
  if (input_differs("validation_file", file()) || input_differs("validation_also_reads"))
    file.refuse("has other rows than {}. {}", when_, advice);
  for (const Change& change : changes_) {
    if (change.name == "max_eval_samples" ||
        (settings_.ranks_by_loss() && change.name == "label_smoothing_factor"))
      refuse(change, advice);
  }
}

std::string ResumeCheck::describe_changes(bool has_steps_left) const {
  std::vector<std::string> listed;
  for (const Change& change : changes_) {
    if (!has_steps_left && has_trait(change, changes_weights)) {
      refuse(
          change,
          "The run has no steps left to apply that to: put it back, or choose another output_dir");
    }
    if (change.name.starts_with("do_")) continue;
    listed.push_back(fmt::format("{} ({} to {})", change.name, dump_json(change.before),
                                 dump_json(change.after)));
  }
  if (listed.empty()) return "";
  return (has_steps_left ? "Changed since the checkpoint, and applied: "
                         : "Changed, with no steps left to take: ") +
         join(listed);
}

}  // namespace trainhost

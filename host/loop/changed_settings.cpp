#include "host/loop/changed_settings.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "host/config/keys.hpp"
#include "host/loop/identity.hpp"
#include "host/model/config_fitting.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

struct Change {
  std::string name;  ///< "optimizer.kwargs.lr"
  Json before, after;

  [[nodiscard]] std::string key() const { return name.substr(0, name.find('.')); }
  [[nodiscard]] bool has_trait(uint32_t trait) const {
    const Key* known = find_key(key());
    return known != nullptr && (known->traits & trait) != 0;
  }
  [[nodiscard]] std::string describe() const {
    return fmt::format("{} ({} to {})", name, dump_json(before), dump_json(after));
  }
};

/// Later releases add keys and options, so a member that only one side has is a change only where
/// the user wrote the whole object.
void list_changes(const std::string& name, const Json& before, const Json& after, bool is_the_users,
                  std::vector<Change>& changes) {
  if (!before.is_object() || !after.is_object()) {
    if (before != after) changes.push_back({name, before, after});
    return;
  }
  Json members = before;
  members.update(after);
  for (const auto& [member, unused] : members.items()) {
    if (!is_the_users && !(before.contains(member) && after.contains(member))) continue;
    list_changes(name.empty() ? member : name + "." + member, before.value(member, Json()),
                 after.value(member, Json()),
                 member == "lr_scheduler_kwargs" || (is_the_users && member != "data_schema"),
                 changes);
  }
}

std::vector<Change> changed_settings(const Run& run) {
  Json before = run.source.own.settings;
  // The note of an ended run in format 1 lacks what these held.
  for (const char* key : {"model", "data", "optimizer"}) {
    if (before.at(key).is_null()) before.erase(key);
  }
  std::vector<Change> changes;
  list_changes("", before, run.public_settings(), false, changes);
  // Places move with the run folder, and what is in them is compared instead.
  std::erase_if(changes, [](const Change& change) {
    return change.has_trait(input_path | output_path) || change.name.starts_with("data.test_") ||
           change.name.starts_with("data.validation_");
  });
  return changes;
}

[[noreturn]] void refuse(const Run& run, const Change& change, const char* advice) {
  const std::string place = run.settings.origin(change.key());
  throw InputError(fmt::format("{}{} is {}, and was {} {}. {}", place.empty() ? "" : place + ": ",
                               change.name, dump_json(change.after), dump_json(change.before),
                               when_saved(run), advice));
}

constexpr const char* fixed_advice =
    "It cannot change within a run: put it back, or start a new run in another output_dir, with "
    "these weights as model_weights";

void require_same_batch(const Run& run) {
  const RunRecord& own = run.source.own;
  const int64_t rows = own.data.at("rows_per_update");
  if (rows == run.plan.rows_per_update()) return;
  const int64_t size = own.settings.at("per_device_train_batch_size");
  const int64_t accumulation = own.settings.at("gradient_accumulation_steps");
  run.settings.refuse(
      "per_device_train_batch_size",
      fmt::format("x gradient_accumulation_steps x world size is {} x {} x {}, and was {} x {} x "
                  "{} {}. The global batch cannot change within a run: make the product {} again",
                  run.plan.batch_size, run.settings.integer("gradient_accumulation_steps"),
                  run.world.size(), size, accumulation, rows / size / accumulation, when_saved(run),
                  rows));
}

void require_same_config(const Run& run) {
  std::vector<Change> changes;
  list_changes("the model's config",
               with_special_ids(run.source.own.config, run.source.special_ids),
               run.network.config(), true, changes);
  for (const Change& change : changes) {
    if (change.name.ends_with("_version") || change.name.ends_with("_name_or_path")) continue;
    if (!change.name.ends_with(".graph_checksum")) refuse(run, change, fixed_advice);
    if (change.before.is_null()) continue;  // the files have been compared instead
    run.settings.refuse("model_name_or_path", fmt::format("has another graph than {}. {}",
                                                          when_saved(run), fixed_advice));
  }
}

}  // namespace

void require_same_run(const Run& run, const Json& identity, bool has_ended) {
  for (const Change& change : changed_settings(run)) {
    if (change.has_trait(fixed_in_run) || change.key() == "model" ||
        change.name == "optimizer.name")
      refuse(run, change, fixed_advice);
  }
  if (!has_ended) require_same_batch(run);
  require_same_inputs(run, identity, has_ended);
  require_same_config(run);
}

void require_same_ranking(const Run& run, const Json& identity) {
  constexpr const char* advice =
      "New scores cannot be ranked against the best so far: put it back, or start a new run in "
      "another output_dir, with these weights as model_weights";
  if (has_other_validation(run, identity))
    run.settings.refuse("validation_file",
                        fmt::format("has other rows than {}. {}", when_saved(run), advice));
  const bool ranks_by_loss = run.settings.text("metric_for_best_model") == "eval_loss" ||
                             run.settings.text("metric_for_best_model") == "eval_perplexity";
  for (const Change& change : changed_settings(run)) {
    if (change.name == "max_eval_samples" ||
        (ranks_by_loss && change.name == "label_smoothing_factor"))
      refuse(run, change, advice);
  }
}

void report_changes(const Run& run, bool has_steps_left) {
  std::vector<std::string> listed;
  for (const Change& change : changed_settings(run)) {
    if (!has_steps_left && change.has_trait(steers)) {
      refuse(
          run, change,
          "The run has no steps left to apply that to: put it back, or choose another output_dir");
    }
    if (!change.name.starts_with("do_")) listed.push_back(change.describe());
  }
  if (listed.empty() || !run.world.is_main()) return;
  console::info((has_steps_left ? "Changed since the checkpoint, and applied: "
                                : "Changed, with no steps left to take: ") +
                join(listed));
}

}  // namespace trainhost

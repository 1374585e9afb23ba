#include "host/loop/identity.hpp"

#include <fmt/format.h>

#include "base/wording.hpp"

namespace trainhost {
namespace {

Json identity_of_weights(const fs::path& place) {
  Json identity;
  if (place.empty()) return identity;
  for (const fs::path& file : weight_files(place)) identity.push_back(file_identity(file));
  return identity;
}

/// The files that the model plugin's options name.
Json identity_of_options(const InstanceSpec& plugin) {
  Json identity = Json::object();
  for (const trainhost_option& option : plugin.library->options) {
    const Json& value = plugin.options.at(option.name);
    if ((option.flags & TRAINHOST_OPTION_PATH) != 0 && value.is_string() &&
        fs::is_regular_file(value.get<std::string>()))
      identity[option.name] = file_identity(value.get<std::string>());
  }
  return identity;
}

/// Trainer's users often name the checkpoint as the model too.
bool starts_from_own_checkpoint(const ModelSource& source) {
  const std::optional<Manifest> own = readable_manifest(source.own.folder);
  const std::optional<Manifest> first = readable_manifest(source.first_weights);
  return own && first && own->run_id == first->run_id;
}

/// Format 1 has only the name of the first weights, whose last part survives a move.
bool names_other_weights(const Run& run, const char* key) {
  const ModelSource& source = run.source;
  if (!source.own.has_format_1() || source.first_weights.empty() ||
      starts_from_own_checkpoint(source))
    return false;
  const auto last_part = [](const fs::path& path) {
    return (path / "").lexically_normal().parent_path().filename();
  };
  const Json& before = source.own.settings.at(key);
  return before.is_null() ||
         last_part(before.get<std::string>()) != last_part(run.settings.text(key));
}

/// What a record lacks is not compared. `path` is the file, for a record that sampled it.
bool differs(const RunRecord& record, const Json& identity, const char* name,
             const fs::path& path = {}) {
  if (!record.data.contains(name)) return false;
  const bool is_sampled = record.has_format_1() && !path.empty();
  return record.data[name] != (is_sampled ? sampled_identity(path) : identity[name]);
}

}  // namespace

std::string when_saved(const Run& run) {
  const fs::path& folder = run.source.own.folder;
  return folder == run.folder.path() ? "when the model in " + short_path(folder) + " was trained"
                                     : "when " + folder.filename().string() + " was saved";
}

Json data_identity(const Run& run) {
  const ModelSource& source = run.source;
  const bool has_validation_file = run.settings.is_set("validation_file");
  const bool keeps_weights = source.own.data.contains("weights") &&
                             (source.first_weights.empty() || starts_from_own_checkpoint(source));
  return {
      {"format", identity_format},
      {"rows", run.plan.rows},
      {"rows_per_update", run.plan.rows_per_update()},
      {"updates_per_epoch", run.plan.updates_per_epoch},
      {"train_file", run.data.train->identity()},
      {"train_also_reads", run.data.train->also_reads()},
      {"validation_file", has_validation_file ? run.data.validation->identity() : Json()},
      {"validation_also_reads", has_validation_file ? run.data.validation->also_reads() : Json()},
      {"weights",
       keeps_weights ? source.own.data["weights"] : identity_of_weights(source.first_weights)},
      {"model_file", fs::is_regular_file(source.path) ? file_identity(source.path) : Json()},
      {"model_also_reads", identity_of_options(source.plugin)},
      {"tokenizer", source.tokenizer_dir.empty()
                        ? Json()
                        : file_identity(fs::path(source.tokenizer_dir) / "tokenizer.json")}};
}

void require_same_inputs(const Run& run, const Json& identity, bool has_ended) {
  const Settings& settings = run.settings;
  const ModelSource& source = run.source;
  const RunRecord& own = source.own;
  const auto refuse = [&](const char* key, const char* what) {
    settings.refuse(
        key, fmt::format("{} than {}. Put it back, or start a new run in another output_dir", what,
                         when_saved(run)));
  };
  const char* weights_key =
      settings.is_set("model_weights") ? "model_weights" : "model_name_or_path";
  if (differs(own, identity, "weights") || names_other_weights(run, weights_key))
    refuse(weights_key, "has other weights");
  // Two exports of one module differ in their first weights, which a checkpoint replaces.
  const bool compares_graphs = !has_ended && own.config.contains("graph_checksum") &&
                               run.network.config().contains("graph_checksum");
  if (!compares_graphs && (differs(own, identity, "model_file", source.path) ||
                           differs(own, identity, "model_also_reads")))
    refuse("model_name_or_path", "is another model");

  if (differs(own, identity, "train_file", settings.text("train_file")))
    refuse("train_file", "has other content");
  if (differs(own, identity, "train_also_reads"))
    refuse("train_file", "comes with another labels file");
  if (differs(own, identity, "tokenizer")) refuse("tokenizer_name", "gives another tokenizer.json");
  if (!source.tokenizer_dir.empty() && tokenizer_settings(read_tokenizer_files(own.folder)) !=
                                           tokenizer_settings(source.companion_files))
    refuse("tokenizer_name", "gives another tokenizer_config.json or special_tokens_map.json");
  if (differs(own, identity, "rows") ||
      (!has_ended && differs(own, identity, "updates_per_epoch"))) {
    settings.refuse(
        "train_file",
        fmt::format("gives {} rows in {} updates, and gave {} in {} {}. Put back what its reader "
                    "depends on",
                    run.plan.rows, run.plan.updates_per_epoch, dump_json(own.data["rows"]),
                    dump_json(own.data["updates_per_epoch"]), when_saved(run)));
  }
}

bool has_other_validation(const Run& run, const Json& identity) {
  const RunRecord& own = run.source.own;
  return differs(own, identity, "validation_file", run.settings.text("validation_file")) ||
         differs(own, identity, "validation_also_reads");
}

}  // namespace trainhost

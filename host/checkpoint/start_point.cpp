#include "host/checkpoint/start_point.hpp"

#include <ranges>

#include "base/errors.hpp"
#include "base/logging.hpp"
#include "base/manifest.hpp"
#include "host/checkpoint/run_record.hpp"
#include "host/plugins/fetch.hpp"

namespace trainhost {
namespace {

Manifest verified(const fs::path& checkpoint) {
  Manifest manifest = Manifest::read(checkpoint);
  manifest.verify(checkpoint);
  // A checksum cannot tell of a file that was wrong when it was written.
  for (const char* name : {"resume.json", "trainer_state.json"}) read_json_file(checkpoint / name);
  return manifest;
}

fs::path newest_that_verifies(const RunFolder& folder) {
  const std::vector<int64_t> steps = folder.checkpoint_steps();
  for (const int64_t step : std::views::reverse(steps)) {
    try {
      if (verified(folder.checkpoint(step)).global_step != step)
        throw InputError("it has been renamed");
      return folder.checkpoint(step);
    } catch (const NewerFormatError&) {
      throw;
    } catch (const InputError& error) {
      logging::warn("checkpoint-{} does not verify and is passed over: {}", step, error.what());
    }
  }
  if (steps.empty()) return {};
  throw input_error(
      "{} has {} checkpoint folders and none of them verifies. Nothing was deleted. "
      "Restore one from a copy, or choose another output_dir",
      folder.path().string(), steps.size());
}

bool is_ahead(const Manifest& one, const Manifest& other) {
  return one.run_id == other.run_id && one.place() > other.place();
}

/// Empty if the source has nothing, or nothing that is ahead of `local`.
fs::path download(const RunOutputs& outputs, RunFolder& folder, Instance& source,
                  const std::string& location, const fs::path& local = {}) {
  folder.claim();
  fs::remove_all(folder.staging());
  fs::create_directory(folder.staging());
  const std::optional<fs::path> fetched =
      fetch(source, TRAINHOST_FETCH_CHECKPOINT, location, folder.staging(), local);
  if (!fetched) {
    fs::remove_all(folder.staging());
    return {};
  }
  Manifest manifest;
  try {
    manifest = verified(*fetched);
  } catch (const InputError& error) {
    throw input_error(
        "the checkpoint that {} fetched does not verify: {}. Name an older one in "
        "resume_from_checkpoint",
        source.name(), error.what());
  }
  if (!local.empty() && !is_ahead(manifest, Manifest::read(local))) {
    fs::remove_all(folder.staging());
    return {};
  }
  outputs.protect_other_runs(manifest.run_id);
  if (*fetched != folder.staging()) return *fetched;
  folder.publish_staged(manifest.global_step);
  return folder.checkpoint(manifest.global_step);
}

/// The run may have gone further on another machine since this one saved `checkpoint`.
fs::path newer_or_same(const RunOutputs& outputs, RunFolder& folder, Instance& source,
                       const fs::path& checkpoint) {
  try {
    const fs::path newer = download(outputs, folder, source, "", checkpoint);
    return newer.empty() ? checkpoint : newer;
  } catch (const Error& error) {
    fs::remove_all(folder.staging());
    logging::warn("cannot get a later checkpoint than {}, if there is one: {}",
                  checkpoint.filename().string(), error.what());
    return checkpoint;
  }
}

fs::path download_url(const TextSetting& url, RunFolder& folder, const RunOutputs& outputs,
                      PluginRegistry& registry, PluginSet& plugins) {
  const std::string scheme = url().substr(0, url().find("://"));
  std::optional<InstanceSpec> spec = registry.find_provider("fetch", scheme, url);
  if (!spec) url.refuse("is a {}:// URL, which no plugin can fetch. Download it first", scheme);
  const std::unique_ptr<Instance> source = plugins.create(std::move(*spec));
  fs::path checkpoint = download(outputs, folder, *source, url());
  if (checkpoint.empty())
    url.refuse("names a place with no checkpoint: {}", source->error("fetch"));
  return checkpoint;
}

}  // namespace

fs::path choose_checkpoint(const Settings& settings, RunFolder& folder, const RunOutputs& outputs,
                           PluginRegistry& registry, PluginSet& plugins, bool may_fetch) {
  const TextSetting& wanted = settings.checkpoints.resume_from_checkpoint;
  if (!wanted.is_set()) return {};
  if (wanted().find("://") != std::string::npos)
    return may_fetch ? download_url(wanted, folder, outputs, registry, plugins) : fs::path();
  if (wanted() != "auto") {
    try {
      if (!fs::is_directory(wanted())) throw InputError(wanted() + " is no folder");
      verified(wanted());
    } catch (const InputError& error) {
      wanted.refuse("does not verify: {}. Name another checkpoint, or auto", error.what());
    }
    return fs::canonical(wanted());
  }
  const bool trains = settings.run.do_train();
  const bool has_weights = fs::exists(weights_file(folder.path()));
  if (!trains && has_weights && !read_ending(folder.path()).is_null()) return folder.path();
  fs::path checkpoint = newest_that_verifies(folder);
  for (Instance* instance : plugins.instances()) {
    if (!may_fetch || fetch_extension(*instance) == nullptr) continue;
    checkpoint = checkpoint.empty() ? download(outputs, folder, *instance, "")
                                    : newer_or_same(outputs, folder, *instance, checkpoint);
  }
  if (trains || !checkpoint.empty()) return checkpoint;
  if (has_weights && RunRecord::read(folder.path()).exists()) return folder.path();
  wanted.refuse(
      "is auto, and {} has no trained weights. Check output_dir, or set it to false to score the "
      "model as it starts",
      folder.path().string());
}

Json ending_conditions(const Settings& settings, const PluginRegistry& registry,
                       const std::string& stopped_by) {
  if (stopped_by.empty()) return {{settings.length().name, settings.length().json()}};
  for (const InstanceSpec& spec : registry.callbacks()) {
    if (spec.name == stopped_by) return spec.public_options();
  }
  return nullptr;
}

}  // namespace trainhost

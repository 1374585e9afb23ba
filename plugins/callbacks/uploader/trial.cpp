#include "plugins/callbacks/uploader/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "lib/delivery/worker.hpp"
#include "lib/tracking/settings.hpp"
#include "plugins/callbacks/uploader/remote.hpp"

namespace trainhost::uploader {
namespace {

/// How long a silent store may hold up the start of training.
constexpr http::Seconds longest_silence{10};

std::optional<Manifest> newest_manifest(const fs::path& output_dir) {
  std::optional<Manifest> newest;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(output_dir, missing)) {
    if (!entry.path().filename().string().starts_with("checkpoint-")) continue;
    try {
      Manifest manifest = Manifest::read(entry);
      if (!newest || manifest.global_step > newest->global_step) newest = std::move(manifest);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the host reports damage
    }
  }
  return newest;
}

/// The id of the run that resume_from_checkpoint continues: "" for a fresh run, and nothing if it
/// is the store's own or cannot be told yet.
std::optional<std::string> continued_run(Host host, Patience patience) try {
  const std::string start = host.argument("resume_from_checkpoint").text_or("");
  if (start.empty()) return "";
  if (start == "auto") {
    const std::optional<Manifest> local = newest_manifest(host.argument("output_dir").text());
    return local ? std::optional(local->run_id) : std::nullopt;
  }
  if (start.find("://") == std::string::npos) return Manifest::read(start).run_id;
  const std::unique_ptr<Store> source = open_store(start, host, patience);
  if (const auto text = source->read_text(Index::key)) return Index::parse(*text, start).run_id;
  return Manifest::parse(source->read_text(manifest_name).value_or(""), start).run_id;
} catch (const std::exception&) {  // the host says what is wrong with the checkpoint
  return std::nullopt;
}

/// The step of a fresh run's first checkpoint, if the settings alone tell it.
std::optional<int64_t> first_save(Host host) {
  const Value every = host.argument("save_steps");
  const Value last = host.argument("max_steps");
  const std::string start = host.argument("resume_from_checkpoint").text_or("");
  const bool is_fresh =
      start.empty() || (start == "auto" && !newest_manifest(host.argument("output_dir").text()));
  if (!is_fresh || host.argument("save_strategy").text_or("") != "steps" || !every.is_set() ||
      every.number() < 1) {
    return std::nullopt;
  }
  const double end = last.is_set() && last.number() > 0 ? last.number() : 1e15;
  return static_cast<int64_t>(std::min(every.number(), end));
}

void examine(Host host, const std::string& location, Patience patience) {
  const std::unique_ptr<Store> store = open_store(location, host, patience);
  Remote remote(*store, {.location = location, .overwrite = host.option("overwrite").boolean()});
  store->try_writing();
  remote.survey();
  if (!remote.is_empty()) {
    if (const auto run_id = continued_run(host, patience)) remote.check_owner(*run_id);
  } else if (const std::optional<int64_t> step = first_save(host)) {
    remote.check_free(*step);
  }
}

}  // namespace

void try_store(Host host, const std::string& location) {
  const bool is_dry_run = is_on(host, "dry_run");
  Patience patience = Patience::of(host);
  if (!is_dry_run) patience.timeout = std::min(patience.timeout, longest_silence);
  try {
    examine(host, location, patience);
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    const auto* setback = dynamic_cast<const delivery::Setback*>(&error);
    if (setback != nullptr && setback->lasting) {
      throw InputError(fmt::format("cannot upload to {}: {}", location, error.what()));
    }
    if (is_dry_run) {
      throw InputError(fmt::format(
          "cannot tell whether uploads to {} work: {}. Check the address, or try again later",
          location, error.what()));
    }
  }
}

}  // namespace trainhost::uploader

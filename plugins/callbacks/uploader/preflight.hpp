// Tries a store before training, so that a backup which cannot work does not show hours later.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <trainhost/plugin.hpp>

#include "base/errors.hpp"
#include "lib/http/retry.hpp"
#include "lib/tracking/run_config.hpp"
#include "plugins/callbacks/uploader/remote.hpp"

namespace trainhost::uploader {

/// How long a silent store may hold up the start of training.
inline constexpr http::Seconds longest_silence{10};

/// The id of the run that resume_from_checkpoint continues: "" for a fresh run, and nothing if it
/// is the store's own or cannot be told yet.
inline std::optional<std::string> continued_run(Host host, const RequestLimits& limits) try {
  const std::string start = host.argument("resume_from_checkpoint").text_or("");
  if (start.empty()) return "";
  if (start == "auto") {
    const auto local = list_checkpoints(host.argument("output_dir").text());
    return local.empty() ? std::nullopt : std::optional(local.rbegin()->second.second.run_id);
  }
  if (start.find("://") == std::string::npos) return Manifest::read(start).run_id;
  const std::unique_ptr<Store> source = open_store(start, host, limits);
  if (const auto text = source->read_text(Index::key)) return Index::parse(*text, start).run_id;
  return Manifest::parse(source->read_text(manifest_name).value_or(""), start).run_id;
} catch (const std::exception&) {  // the host says what is wrong with the checkpoint
  return std::nullopt;
}

/// The step of a fresh run's first checkpoint, if the settings alone tell it.
inline std::optional<int64_t> first_save(Host host) {
  const Value every = host.argument("save_steps");
  const Value last = host.argument("max_steps");
  const std::string start = host.argument("resume_from_checkpoint").text_or("");
  const bool is_fresh =
      start.empty() ||
      (start == "auto" && list_checkpoints(host.argument("output_dir").text()).empty());
  if (!is_fresh || host.argument("save_strategy").text_or("") != "steps" || !every.is_set() ||
      every.number() < 1) {
    return std::nullopt;
  }
  const double end = last.is_set() && last.number() > 0 ? last.number() : 1e15;
  return static_cast<int64_t>(std::min(every.number(), end));
}

inline void check_store(Host host, const std::string& location, const RequestLimits& limits) {
  const std::unique_ptr<Store> store = open_store(location, host, limits);
  Remote remote(*store, {.location = location, .overwrite = host.option("overwrite").boolean()});
  store->check_writable();
  remote.read_index();
  if (!remote.is_empty()) {
    if (const auto run_id = continued_run(host, limits)) remote.check_owner(*run_id);
  } else if (const std::optional<int64_t> step = first_save(host)) {
    remote.check_free(*step);
  }
}

/// Throws InputError if this run could never upload to `location`. A transient error is left to
/// the background retries, except in a dry run, which has none.
inline void preflight_check(Host host, const std::string& location) {
  const bool is_dry_run = flag_argument(host, "dry_run");
  RequestLimits limits = RequestLimits::of(host);
  if (!is_dry_run) limits.timeout = std::min(limits.timeout, longest_silence);
  try {
    check_store(host, location, limits);
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    const auto* failed = dynamic_cast<const http::RequestError*>(&error);
    if (failed != nullptr && failed->is_permanent) {
      throw input_error("cannot upload to {}: {}", location, error.what());
    }
    if (is_dry_run) {
      throw input_error(
          "cannot tell whether uploads to {} work: {}. Check the address, or try again later",
          location, error.what());
    }
  }
}

}  // namespace trainhost::uploader

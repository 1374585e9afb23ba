#include "host/checkpoint/run_folder.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <ctime>

#include "base/errors.hpp"
#include "base/logging.hpp"
#include "base/text.hpp"

namespace trainhost {
namespace {

constexpr int ending_format = 1;

/// The number in "<prefix><number><suffix>", written as we write it.
std::optional<int64_t> number_between(const std::string& name, std::string_view prefix,
                                      std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  int64_t number = -1;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  if (number < 0 || name != fmt::format("{}{}{}", prefix, number, suffix)) return std::nullopt;
  return number;
}

/// Whether write_file_atomically made this name: ".<name>.<pid>.partial".
bool is_partial_file(const fs::path& name) {
  return name.string().starts_with('.') && name.extension() == ".partial" &&
         number_between(name.stem().extension(), ".", "").has_value();
}

bool looks_like_checkpoint(const fs::path& folder) {
  constexpr const char* signs[] = {manifest_name, weights_name, "trainer_state.json",
                                   "optimizer.safetensors"};
  return std::ranges::any_of(signs, [&](const char* name) { return fs::exists(folder / name); });
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  if (!fs::is_directory(folder)) return {};
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

void rename_or_throw(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) throw_system_error("rename", from);
}

}  // namespace

fs::path RunFolder::new_path() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  return fmt::format("runs/{:%Y-%m-%d_%H-%M-%S}_{}", *::localtime_r(&now, &local), random_hex(4));
}

fs::path RunFolder::checkpoint(int64_t step) const {
  return path_ / fmt::format("checkpoint-{}", step);
}

fs::path RunFolder::hidden(int64_t step, const char* suffix) const {
  return path_ / fmt::format(".checkpoint-{}{}", step, suffix);
}

void RunFolder::claim() {
  if (lock_.get() >= 0) return;
  std::error_code problem;
  fs::create_directories(path_, problem);
  const fs::path lock = path_ / ".lock";
  if (!problem) lock_ = FileDescriptor(::open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock_.get() < 0) {
    throw input_error("cannot write to output_dir {}: {}. Choose another", path_.string(),
                      problem ? problem.message() : std::generic_category().message(errno));
  }
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) {
      throw input_error(
          "another run is using {} right now. Wait for it to end, or choose another output_dir",
          path_.string());
    }
    logging::warn("the file system of {} has no locks, so make sure that no other run uses it",
                  path_.string());
  }
  recover();
}

void RunFolder::recover() const {
  fs::remove_all(staging());
  for (const fs::path& entry : entries_of(path_)) {
    if (is_partial_file(entry.filename())) fs::remove(entry);
    if (const auto step = number_between(entry.filename(), ".checkpoint-", ".trash"))
      empty_trash(*step);
  }
  for (const fs::path& entry : entries_of(path_)) {
    const auto step = number_between(entry.filename(), ".checkpoint-", ".replaced");
    if (!step) continue;
    const bool has_successor = fs::exists(checkpoint(*step));
    rename_or_throw(entry, has_successor ? hidden(*step, ".trash") : checkpoint(*step));
    if (has_successor) empty_trash(*step);
  }
}

std::vector<int64_t> RunFolder::checkpoint_steps() const {
  std::vector<int64_t> steps;
  for (const fs::path& entry : entries_of(path_)) {
    const auto step = number_between(entry.filename(), "checkpoint-", "");
    if (step && looks_like_checkpoint(entry)) steps.push_back(*step);
  }
  std::ranges::sort(steps);
  return steps;
}

void RunFolder::publish_staged(int64_t step) const {
  const bool replaces = fs::exists(checkpoint(step));
  if (replaces) rename_or_throw(checkpoint(step), hidden(step, ".replaced"));
  try {
    rename_or_throw(staging(), checkpoint(step));
  } catch (const Error&) {
    if (replaces) rename_or_throw(hidden(step, ".replaced"), checkpoint(step));
    throw;
  }
  sync_directory(path_);
  if (!replaces) return;
  rename_or_throw(hidden(step, ".replaced"), hidden(step, ".trash"));
  empty_trash(step);
}

void RunFolder::remove_checkpoint(int64_t step) const {
  // Renamed first, so that no half-deleted folder passes for a damaged checkpoint.
  rename_or_throw(checkpoint(step), hidden(step, ".trash"));
  empty_trash(step);
}

void RunFolder::empty_trash(int64_t step) const {
  const fs::path trash = hidden(step, ".trash");
  if (fs::is_symlink(trash)) {  // the user moved the folder elsewhere, and it is theirs now
    fs::remove(trash);
    return;
  }
  try {
    for (const auto& [name, print] : Manifest::read(trash).files) fs::remove(trash / name);
    fs::remove(trash / manifest_name);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): without a manifest nothing is
                                 // known to be ours
  }
  for (const fs::path& foreign : entries_of(trash)) {
    const fs::path home = checkpoint(step) / foreign.filename();
    fs::create_directory(checkpoint(step));
    rename_or_throw(foreign,
                    fs::exists(home) ? fs::path(home.string() + "." + random_hex(16)) : home);
  }
  fs::remove(trash);
}

fs::path RunFolder::set_aside(int64_t step) const {
  fs::path place = path_ / "set-aside" / checkpoint(step).filename();
  fs::create_directory(place.parent_path());
  if (fs::exists(place)) place += "." + random_hex(4);
  rename_or_throw(checkpoint(step), place);
  return place;
}

std::optional<Manifest> readable_manifest(const fs::path& checkpoint) {
  try {
    return Manifest::read(checkpoint);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Json read_ending(const fs::path& folder) {
  if (!fs::exists(folder / ending_name)) return nullptr;
  try {
    Json ending = read_json_file(folder / ending_name);
    if (ending.contains("format") && ending["format"] == ending_format) return ending;
  } catch (const InputError& error) {
    logging::warn(error.what());
  }
  return nullptr;  // the checkpoints lead to the same end
}

void RunFolder::write_ending(Json ending) const {
  ending["format"] = ending_format;
  write_file_atomically(path_ / ending_name, dump_json(ending, 2) + "\n");
}

}  // namespace trainhost

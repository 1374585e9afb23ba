#include "plugins/callbacks/uploader/background_uploader.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "lib/tracking/tracker.hpp"

namespace trainhost::uploader {
namespace {

// How long older checkpoints may delay the last one at exit; a batch system's grace is short.
constexpr http::Seconds longest_delay_of_last{5};

std::string flush_command(Host host) {
  std::string flags = "--output_dir " + shell_word(host.argument("output_dir").text());
  // Only a run file can name an instance, and a secret must not be printed.
  const bool is_named = host.instance_name() != "uploader";
  if (is_named || host.option("headers").is_set() || host.option("secret_access_key").is_set())
    flags = "RUN.json " + flags;
  if (!is_named) flags += " --plugin uploader";
  return "trainhost flush " + flags +
         set_flags(host, {"to", "endpoint", "region", "profile", "keep", "overwrite"});
}

}  // namespace

BackgroundUploader::BackgroundUploader(Host host, const std::string& location, bool is_fresh)
    : host_(host),
      location_(location),
      is_fresh_(is_fresh),
      worker_([host](uint32_t level, const std::string& text) {
        host.raw()->log(host.raw(), level, text.c_str());
      }),
      store_(open_store(location, host, RequestLimits::of(host, worker_.stop_token()))),
      queue_(host, host.option("backlog").integer()),
      remote_(*store_, {.location = location,
                        .limit = host.option("keep").is_set() ? host.option("keep").integer() : 0,
                        .overwrite = host.option("overwrite").boolean(),
                        .warn = [this](const std::string& text) {
                          if (!worker_.stop_token().stop_requested()) host_.warn(text);
                        }}) {
  worker_.start([this] { return work(); });
}

void BackgroundUploader::add(CheckpointQueue::Item item) {
  queue_.add(std::move(item));
  worker_.wake();
}

std::string BackgroundUploader::fatal_error() const {
  const std::lock_guard lock(fatal_error_mutex_);
  return fatal_error_;
}

bool BackgroundUploader::work() {
  if (!fatal_error().empty()) return false;
  try {
    return advance();
  } catch (const InputError& error) {
    host_.error(fmt::format("nothing will be uploaded: {}", error.what()));
    const std::lock_guard lock(fatal_error_mutex_);
    fatal_error_ = error.what();
    return false;
  }
}

bool BackgroundUploader::advance() {
  if (Clock::now() >= skip_older_from_.load()) queue_.skip_to_newest();
  const std::optional<CheckpointQueue::Item> item = queue_.first();
  if (!item) {
    // If the store was down at start-up, what it holds should show before the first save.
    if (has_read_index_) return false;
    remote_.read_index();
    if (is_fresh_) remote_.check_owner("");
    has_read_index_ = true;
    return false;
  }
  if (item->serial != serial_ && !open(*item)) return true;
  if (remote_.advance(*upload_)) {
    if (upload_->files_sent > 0) ++sent_;
    upload_.reset();
    queue_.remove(*item);
    has_read_index_ = true;
  }
  return true;
}

bool BackgroundUploader::open(const CheckpointQueue::Item& item) {
  upload_.reset();
  serial_ = 0;
  try {
    upload_ = Upload{open_checkpoint(item.folder, worker_.stop_token()), item.is_late};
    serial_ = item.serial;
    read_error_.clear();
    return true;
  } catch (const Error& error) {
    // If the step was just saved again, the new save is about to take this one's place.
    if (http::sleep_for(http::Seconds(1), worker_.stop_token()) && queue_.remove(item)) {
      read_error_ =
          fmt::format("{} was not uploaded: {}", item.folder.filename().string(), error.what());
      host_.error(read_error_);
    }
    return false;
  }
}

void BackgroundUploader::finish(http::Seconds timeout, bool is_flush) {
  if (!queue_.first()) {
    worker_.stop();
  } else if (is_flush) {
    worker_.drain(timeout);
  } else {
    const http::Seconds delay = std::min(timeout / 4, longest_delay_of_last);
    skip_older_from_ = Clock::now() + std::chrono::ceil<Clock::duration>(delay);
    worker_.finish(timeout);
  }
  queue_.skip_to_newest();

  const std::vector<fs::path> unsent = queue_.folders();
  if (sent_ > 0 || (is_flush && unsent.empty())) {
    const int64_t skipped = queue_.skipped();
    host_.info(fmt::format("uploaded {} to {}{}", counted(sent_, "checkpoint"), location_,
                           skipped > 0 ? fmt::format(", and skipped {}", skipped) : ""));
  }
  if (unsent.empty()) {
    if (!read_error_.empty()) throw Error(read_error_);
    return;
  }
  std::string cause = fatal_error_.empty() ? worker_.last_error() : fatal_error_;
  if (cause.empty()) cause = fmt::format("flush_timeout, {:g} s, was too short", timeout.count());
  throw Error(
      fmt::format("not uploaded: {}\nKept on disk: {}. To send what is left, run this with the "
                  "same environment and secret options:\n  {}",
                  cause, join({unsent.begin(), unsent.end()}), flush_command(host_)));
}

}  // namespace trainhost::uploader

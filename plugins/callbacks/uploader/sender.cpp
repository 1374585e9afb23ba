#include "plugins/callbacks/uploader/sender.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/wording.hpp"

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
  for (const char* name : {"to", "endpoint", "region", "profile", "keep", "overwrite"}) {
    const Value value = host.option(name);
    if (!value.is_set() || value.json() == "false") continue;
    const std::string text = value.type() == TRAINHOST_TYPE_STRING ? value.text() : value.json();
    flags += " --set " + shell_word(fmt::format("{}.{}={}", host.instance_name(), name, text));
  }
  return "trainhost flush " + flags;
}

}  // namespace

Sender::Sender(Host host, const std::string& location, bool is_fresh)
    : host_(host),
      location_(location),
      is_fresh_(is_fresh),
      worker_([host](uint32_t level, const std::string& text) {
        host.raw()->log(host.raw(), level, text.c_str());
      }),
      store_(open_store(location, host, Patience::of(host, &worker_.cancellation()))),
      outbox_(host, host.option("backlog").integer()),
      remote_(*store_, {.location = location,
                        .limit = host.option("keep").is_set() ? host.option("keep").integer() : 0,
                        .overwrite = host.option("overwrite").boolean(),
                        .warn = [this](const std::string& text) {
                          if (!worker_.cancellation().cancelled()) host_.warn(text);
                        }}) {
  worker_.start([this] { return work(); });
}

void Sender::add(Outbox::Item item) {
  outbox_.add(std::move(item));
  worker_.wake();
}

std::string Sender::refusal() const {
  const std::lock_guard lock(refusal_mutex_);
  return refusal_;
}

bool Sender::work() {
  if (!refusal().empty()) return false;
  try {
    return advance();
  } catch (const InputError& error) {
    host_.error(fmt::format("nothing will be uploaded: {}", error.what()));
    const std::lock_guard lock(refusal_mutex_);
    refusal_ = error.what();
    return false;
  }
}

bool Sender::advance() {
  if (Clock::now() >= hurry_from_.load()) outbox_.skip_to_newest();
  const std::optional<Outbox::Item> item = outbox_.first();
  if (!item) {
    // If the store was down at start-up, what it holds should show before the first save.
    if (has_surveyed_) return false;
    remote_.survey();
    if (is_fresh_) remote_.check_owner("");
    has_surveyed_ = true;
    return false;
  }
  if (item->serial != serial_ && !open(*item)) return true;
  if (remote_.advance(*upload_)) {
    if (upload_->files_sent > 0) ++sent_;
    upload_.reset();
    outbox_.remove(*item);
    has_surveyed_ = true;
  }
  return true;
}

bool Sender::open(const Outbox::Item& item) {
  upload_.reset();
  serial_ = 0;
  try {
    upload_ = Upload{open_checkpoint(item.folder, worker_.cancellation()), item.is_late};
    serial_ = item.serial;
    damage_.clear();
    return true;
  } catch (const Error& error) {
    // If the step was just saved again, the new save is about to take this one's place.
    if (worker_.cancellation().sleep(http::Seconds(1)) && outbox_.remove(item)) {
      damage_ =
          fmt::format("{} was not uploaded: {}", item.folder.filename().string(), error.what());
      host_.error(damage_);
    }
    return false;
  }
}

void Sender::finish(http::Seconds timeout, bool is_patient) {
  if (!outbox_.first()) {
    worker_.stop();
  } else if (is_patient) {
    worker_.drain(timeout);
  } else {
    const http::Seconds delay = std::min(timeout / 4, longest_delay_of_last);
    hurry_from_ = Clock::now() + std::chrono::ceil<Clock::duration>(delay);
    worker_.finish(timeout);
  }
  outbox_.skip_to_newest();

  const std::vector<fs::path> unsent = outbox_.folders();
  if (sent_ > 0 || (is_patient && unsent.empty())) {
    const int64_t skipped = outbox_.skipped();
    host_.info(fmt::format("uploaded {} to {}{}", counted(sent_, "checkpoint"), location_,
                           skipped > 0 ? fmt::format(", and skipped {}", skipped) : ""));
  }
  if (unsent.empty()) {
    if (!damage_.empty()) throw Error(damage_);
    return;
  }
  std::string cause = refusal_.empty() ? worker_.trouble() : refusal_;
  if (cause.empty()) cause = fmt::format("flush_timeout, {:g} s, was too short", timeout.count());
  throw Error(
      fmt::format("not uploaded: {}\nKept on disk: {}. To send what is left, run this with the "
                  "same environment and secret options:\n  {}",
                  cause, join({unsent.begin(), unsent.end()}), flush_command(host_)));
}

}  // namespace trainhost::uploader

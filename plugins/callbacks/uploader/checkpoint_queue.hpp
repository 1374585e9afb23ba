#pragma once

#include <fmt/format.h>
#include <trainhost/ext/holds.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/files.hpp"

namespace trainhost::uploader {

/// The checkpoints that are still to be sent, oldest first, each held against rotation. The
/// training thread adds to it and the background thread takes from it.
class CheckpointQueue {
 public:
  struct Item {
    fs::path folder;
    bool keep = false;     ///< exempt from rotation, so it is never skipped
    bool is_late = false;  ///< a newer one may go before it
    uint64_t serial = 0;   ///< tells two saves of one step apart
  };

  /// `backlog` checkpoints may wait behind the one that is being sent.
  CheckpointQueue(Host host, int64_t backlog)
      : host_(host),
        holds_(host.extension<trainhost_holds_ext>(TRAINHOST_EXT_HOLDS)),
        backlog_(backlog) {}

  void add(Item item) {
    check(holds_.hold(host_.raw(), item.folder.c_str()));
    const std::lock_guard lock(mutex_);
    const auto replaced = std::ranges::find(items_, item.folder, &Item::folder);
    if (replaced != items_.end()) release(replaced);
    item.serial = ++added_;
    items_.push_back(std::move(item));

    const auto may_skip = [](const Item& each) { return !each.keep; };
    while (std::count_if(items_.begin() + 1, items_.end(), may_skip) > backlog_) {
      skip(std::find_if(items_.begin() + 1, items_.end(), may_skip));
    }
  }

  /// The one to send; it stays until it is removed.
  [[nodiscard]] std::optional<Item> first() const {
    const std::lock_guard lock(mutex_);
    return items_.empty() ? std::nullopt : std::optional(items_.front());
  }

  /// False if it had been replaced or skipped meanwhile.
  bool remove(const Item& item) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(items_, item.serial, &Item::serial);
    if (found == items_.end()) return false;
    release(found);
    return true;
  }

  /// When time is short: the newest goes first, and only kept ones follow.
  void skip_to_newest() {
    const std::lock_guard lock(mutex_);
    const auto newest = std::ranges::find(items_, added_, &Item::serial);
    if (newest == items_.end()) return;
    std::rotate(items_.begin(), newest, newest + 1);
    for (auto each = items_.begin() + 1; each != items_.end();) {
      each->is_late = true;
      each = each->keep ? each + 1 : skip(each);
    }
  }

  [[nodiscard]] std::vector<fs::path> folders() const {
    const std::lock_guard lock(mutex_);
    std::vector<fs::path> folders;
    for (const Item& item : items_) folders.push_back(item.folder);
    return folders;
  }

  [[nodiscard]] int64_t skipped() const {
    const std::lock_guard lock(mutex_);
    return skipped_;
  }

 private:
  using Items = std::deque<Item>;

  Items::iterator release(const Items::iterator& item) {
    holds_.release(host_.raw(), item->folder.c_str());
    return items_.erase(item);
  }

  Items::iterator skip(const Items::iterator& item) {
    ++skipped_;
    if (const auto now = std::chrono::steady_clock::now(); now >= next_notice_) {
      next_notice_ = now + std::chrono::minutes(1);
      host_.warn(fmt::format("uploads are behind, so {} is skipped for a newer one{}",
                             item->folder.filename().string(),
                             skipped_ > 1 ? fmt::format(" ({} so far)", skipped_) : ""));
    }
    return release(item);
  }

  Host host_;
  const trainhost_holds_ext& holds_;
  int64_t backlog_;
  mutable std::mutex mutex_;
  Items items_;
  uint64_t added_ = 0;
  int64_t skipped_ = 0;
  std::chrono::steady_clock::time_point next_notice_;
};

}  // namespace trainhost::uploader

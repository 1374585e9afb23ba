#include "plugins/callbacks/uploader/checkpoint_queue.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace trainhost::uploader {

CheckpointQueue::CheckpointQueue(Host host, int64_t backlog)
    : host_(host),
      holds_(host.extension<trainhost_holds_ext>(TRAINHOST_EXT_HOLDS)),
      backlog_(backlog) {}

void CheckpointQueue::add(Item item) {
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

std::optional<CheckpointQueue::Item> CheckpointQueue::first() const {
  const std::lock_guard lock(mutex_);
  return items_.empty() ? std::nullopt : std::optional(items_.front());
}

bool CheckpointQueue::remove(const Item& item) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(items_, item.serial, &Item::serial);
  if (found == items_.end()) return false;
  release(found);
  return true;
}

void CheckpointQueue::skip_to_newest() {
  const std::lock_guard lock(mutex_);
  const auto newest = std::ranges::find(items_, added_, &Item::serial);
  if (newest == items_.end()) return;
  std::rotate(items_.begin(), newest, newest + 1);
  for (auto each = items_.begin() + 1; each != items_.end();) {
    each->is_late = true;
    each = each->keep ? each + 1 : skip(each);
  }
}

std::vector<fs::path> CheckpointQueue::folders() const {
  const std::lock_guard lock(mutex_);
  std::vector<fs::path> folders;
  for (const Item& item : items_) folders.push_back(item.folder);
  return folders;
}

int64_t CheckpointQueue::skipped() const {
  const std::lock_guard lock(mutex_);
  return skipped_;
}

CheckpointQueue::Items::iterator CheckpointQueue::release(const Items::iterator& item) {
  holds_.release(host_.raw(), item->folder.c_str());
  return items_.erase(item);
}

CheckpointQueue::Items::iterator CheckpointQueue::skip(const Items::iterator& item) {
  ++skipped_;
  if (const auto now = std::chrono::steady_clock::now(); now >= next_notice_) {
    next_notice_ = now + std::chrono::minutes(1);
    host_.warn(fmt::format("uploads are behind, so {} is skipped for a newer one{}",
                           item->folder.filename().string(),
                           skipped_ > 1 ? fmt::format(" ({} so far)", skipped_) : ""));
  }
  return release(item);
}

}  // namespace trainhost::uploader

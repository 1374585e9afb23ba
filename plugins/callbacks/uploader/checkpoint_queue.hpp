#pragma once

#include <trainhost/ext/holds.h>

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
  CheckpointQueue(Host host, int64_t backlog);

  void add(Item item);
  /// The one to send; it stays until it is removed.
  [[nodiscard]] std::optional<Item> first() const;
  /// False if it had been replaced or skipped meanwhile.
  bool remove(const Item& item);
  /// When time is short: the newest goes first, and only kept ones follow.
  void skip_to_newest();

  [[nodiscard]] std::vector<fs::path> folders() const;
  [[nodiscard]] int64_t skipped() const;

 private:
  using Items = std::deque<Item>;
  Items::iterator release(const Items::iterator& item);
  Items::iterator skip(const Items::iterator& item);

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

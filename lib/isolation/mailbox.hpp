// Messages between two processes, through shared memory.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace trainhost::isolation {

enum Side : uint32_t { child_side, host_side };

/// The two sides take turns, and the child has the first. It starts as zeros.
struct Slot {
  std::atomic<uint32_t> turn;
  std::atomic<uint32_t> sleeps[2];
  std::atomic<int32_t> cpu[2];
  std::atomic<uint32_t> size, has_more, is_unread;
  char bytes[64 << 10];
};

/// The start of the shared file. Tensors follow it.
struct Channel {
  Slot main;    ///< for the training thread
  Slot others;  ///< for the plugin's own threads, one at a time
};

/// The other side has gone, or has taken too long.
struct GaveUp : std::exception {};

struct DamagedMessage : std::runtime_error {
  DamagedMessage() : std::runtime_error("a damaged message") {}
};

/// Owns a mapping of part of the shared file.
class Mapping {
 public:
  Mapping(int file, uint64_t offset, uint64_t size);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  void* data_;
  uint64_t size_;
};

/// One side's end of a slot. A message of any length goes in pieces.
class Mailbox {
 public:
  /// `keeps_waiting` is asked before each sleep of at most `nap`. False throws GaveUp.
  Mailbox(Slot& slot, Side side, std::chrono::milliseconds nap, std::function<bool()> keeps_waiting)
      : slot_(slot), side_(side), nap_(nap), keeps_waiting_(std::move(keeps_waiting)) {}

  /// It must be this side's turn.
  void send(std::string_view message);
  /// A copy, which the other side can no longer change.
  std::string receive();
  /// Makes a `receive` on another thread return at once, with no useful message.
  void interrupt();
  [[nodiscard]] bool is_unread() const { return slot_.is_unread != 0; }

 private:
  [[nodiscard]] Side other() const { return side_ == host_side ? child_side : host_side; }
  void give_turn(Side to);
  void await_turn();

  Slot& slot_;
  Side side_;
  std::chrono::milliseconds nap_;
  std::function<bool()> keeps_waiting_;
};

}  // namespace trainhost::isolation

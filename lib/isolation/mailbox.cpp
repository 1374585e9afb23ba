#include "lib/isolation/mailbox.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>

namespace trainhost::isolation {
namespace {

/// About what it costs to sleep and be woken.
constexpr std::chrono::microseconds longest_spin{50};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

Mapping::Mapping(int file, uint64_t offset, uint64_t size)
    : data_(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset)), size_(size) {
  if (data_ == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "cannot map shared memory");
}

Mapping::~Mapping() { ::munmap(data_, size_); }

void Mailbox::give_turn(Side to) {
  slot_.cpu[side_].store(::sched_getcpu(), std::memory_order_relaxed);
  slot_.turn = to;
  if (slot_.sleeps[to] != 0) ::syscall(SYS_futex, &slot_.turn, FUTEX_WAKE, 1);
}

void Mailbox::await_turn() {
  using Clock = std::chrono::steady_clock;
  // On a shared core, spinning would only keep the other side from running.
  if (slot_.cpu[other()] != ::sched_getcpu()) {
    const Clock::time_point end = Clock::now() + longest_spin;
    while (slot_.turn != side_ && Clock::now() < end) relax();
  }
  const timespec nap{nap_.count() / 1000, nap_.count() % 1000 * 1'000'000};
  for (uint32_t turn = slot_.turn; turn != side_; turn = slot_.turn) {
    // The other side may have answered just before it ended.
    if (!keeps_waiting_() && slot_.turn != side_) throw GaveUp();
    slot_.sleeps[side_] = 1;
    ::syscall(SYS_futex, &slot_.turn, FUTEX_WAIT, turn, &nap);
    slot_.sleeps[side_] = 0;
  }
}

void Mailbox::send(std::string_view message) {
  for (;;) {
    const size_t size = message.copy(slot_.bytes, sizeof slot_.bytes);
    message.remove_prefix(size);
    slot_.size.store(size, std::memory_order_relaxed);
    slot_.has_more.store(message.empty() ? 0 : 1, std::memory_order_relaxed);
    slot_.is_unread.store(1, std::memory_order_relaxed);
    give_turn(other());
    if (message.empty()) return;
    await_turn();
  }
}

std::string Mailbox::receive() {
  for (std::string message;; give_turn(other())) {
    await_turn();
    const uint32_t size = slot_.size;
    if (size > sizeof slot_.bytes) throw DamagedMessage();
    message.append(slot_.bytes, size);
    slot_.is_unread.store(0, std::memory_order_relaxed);
    if (slot_.has_more == 0) return message;
  }
}

void Mailbox::interrupt() {
  slot_.has_more = 0;
  give_turn(side_);
}

}  // namespace trainhost::isolation

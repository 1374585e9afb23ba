// A copy of some bytes that ends at a guard page, so that reading past it crashes.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <string_view>

namespace trainhost {

class GuardedBuffer {
 public:
  explicit GuardedBuffer(std::string_view bytes) {
    const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
    const size_t usable = (bytes.size() / page + 1) * page;
    size_ = usable + page;
    start_ = ::mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start_ == MAP_FAILED || ::mprotect(start_, usable, PROT_READ | PROT_WRITE) != 0) {
      throw std::bad_alloc();
    }
    data_ = static_cast<char*>(start_) + usable - bytes.size();
    std::ranges::copy(bytes, data_);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { ::munmap(start_, size_); }

  [[nodiscard]] char* data() const { return data_; }

 private:
  void* start_;
  size_t size_;
  char* data_;
};

}  // namespace trainhost

#include "host/model/allocator.hpp"

#include <c10/core/CPUAllocator.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

namespace trainhost {
namespace {

constexpr size_t mebibyte = 1 << 20;

c10::DataPtr allocate(size_t bytes) {
  install_caching_allocator();
  return c10::GetCPUAllocator()->allocate(bytes);
}

#ifdef __SANITIZE_ADDRESS__

TEST(Allocator, LeavesMemoryToTheSanitizer) {
  const c10::DataPtr block = allocate(mebibyte);
  EXPECT_EQ(allocator_usage().in_use, 0);
}

#else

TEST(Allocator, KeepsOnlySizesThatRecur) {
  constexpr size_t size = 100 * mebibyte;
  const size_t before = allocator_usage().cached;
  allocate(size).clear();
  EXPECT_LE(allocator_usage().cached, before);

  static_cast<char*>(allocate(size).get())[size / 2] = 'x';
  EXPECT_GE(allocator_usage().cached, size);
  EXPECT_EQ(static_cast<char*>(allocate(size - 1000).get())[size / 2], 'x');
}

TEST(Allocator, RefusesWhatCannotFit) {
  EXPECT_THROW(allocate(size_t{1} << 60), c10::OutOfMemoryError);
  EXPECT_THROW(allocate(SIZE_MAX), c10::OutOfMemoryError);
  EXPECT_EQ(allocate(0).get(), nullptr);
}

TEST(Allocator, GivesThreadsSeparateAlignedBlocksAndStaysBounded) {
  const auto churn = [](char mark) {
    std::mt19937 random(mark);
    std::vector<std::pair<c10::DataPtr, size_t> > live(8);
    for (int round = 0; round < 1000; ++round) {
      auto& [block, size] = live[random() % live.size()];
      const auto* old = static_cast<const char*>(block.get());
      ASSERT_TRUE(old == nullptr || (old[0] == mark && old[size - 1] == mark));
      size = 1 + random() % (size_t{1} << random() % 27);
      block = allocate(size);
      auto* bytes = static_cast<char*>(block.get());
      ASSERT_EQ(reinterpret_cast<uintptr_t>(bytes) % 64, 0);
      bytes[0] = bytes[size - 1] = mark;
      const AllocatorUsage usage = allocator_usage();
      ASSERT_LE(usage.in_use + usage.cached, usage.peak + std::max(usage.peak / 2, 128 * mebibyte));
    }
  };
  install_caching_allocator();
  std::thread other(churn, 'a');
  churn('b');
  other.join();
  EXPECT_EQ(allocator_usage().in_use, 0);
}

#endif

}  // namespace
}  // namespace trainhost

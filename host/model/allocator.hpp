// A CPU allocator for LibTorch that reuses large blocks. A training step asks for the same sizes
// each time, and fresh pages for them can cost a third of it.
#pragma once

#include <cstddef>

namespace trainhost {

/// Call it before the first tensor is made. It does nothing under AddressSanitizer, which has to
/// see every release.
void install_caching_allocator();

/// Bytes in large blocks. in_use + cached passes the peak of in_use by at most half of it, or by
/// 128 MiB if that is more.
struct AllocatorUsage {
  size_t in_use = 0, cached = 0, peak = 0;
};
AllocatorUsage allocator_usage();

}  // namespace trainhost

// How much memory this process can still take.
#pragma once

#include <cstdint>

namespace trainhost {

/// In bytes, under the limits of a container or a batch job that `processes` like this one share.
int64_t available_memory(int processes);

}  // namespace trainhost

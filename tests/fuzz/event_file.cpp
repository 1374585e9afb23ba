// The old TensorBoard event files that a resume reads to cut them back.
#include "plugins/callbacks/tensorboard/event_file.hpp"

#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // Framed as well, since a fuzzer would never find the checksums that guard the event's fields.
  for (const std::string& file : {std::string(bytes), tensorboard::framed(bytes)}) {
    ResumeFilter filter(LogPosition{.step = 100, .records_at_step = 1});
    require(tensorboard::size_to_keep(file, filter) <= file.size(), "a file never grows");
  }
  return 0;
}

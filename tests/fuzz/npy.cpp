// The array serves as inputs and as its own labels.
#include "lib/tasks/encoders/arrays.hpp"
#include "plugins/data/npy/parser.hpp"
#include "tests/fuzz/tables.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return accept_or_refuse(data, size, [](std::string_view bytes) {
    const rows::Array array = npy::parse(bytes, "file");
    check_table(*tasks::pair_with_labels(array, array, {}));
  });
}

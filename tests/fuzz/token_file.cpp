// The first byte picks the width that the user named.
#include "plugins/data/tokens/token_file.hpp"

#include <vector>

#include "tests/fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  return accept_or_refuse(data + 1, size - 1, [choice = data[0]](std::string_view bytes) {
    constexpr size_t widths[] = {0, 2, 4, 8};
    const auto tokens = trainhost::parse_tokens(bytes, widths[choice % 4], "train.bin");
    require(tokens.rows() * tokens.type.size() == tokens.bytes.size(), "no token is cut in half");
    std::vector<int64_t> ids(tokens.rows());
    tokens.copy_to(0, ids);
  });
}

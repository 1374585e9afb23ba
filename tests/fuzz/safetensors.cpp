#include "base/safetensors.hpp"

#include "lib/tasks/encoders/arrays.hpp"
#include "plugins/data/safetensors/parser.hpp"
#include "tests/fuzz/tables.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return accept_or_refuse(data, size, [](std::string_view bytes) {
    const std::vector<StoredTensor> tensors = parse_safetensors(bytes, "file");
    std::string rewritten = safetensors_header(tensors);
    for (const StoredTensor& tensor : tensors) rewritten += tensor.bytes;
    require(parse_safetensors(rewritten, "file").size() == tensors.size(), "tensors read back");
    check_table(*tasks::encode_named_arrays(safetensors::parse(bytes, "file"),
                                            {.limits = {.vocabulary = 100, .positions = 8}}));
  });
}

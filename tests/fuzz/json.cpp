#include "base/json.hpp"

#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return accept_or_refuse(data, size, [](std::string_view bytes) {
    const Json value = parse_json(bytes, "file");
    require(value == Json::parse(bytes), "the library's own parser agrees");
    require(value == Json::parse(dump_json(value)), "it reads back");
  });
}

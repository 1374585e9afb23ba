// Libraries: yaml-cpp
#include "base/yaml.hpp"

#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return accept_or_refuse(data, size, [](std::string_view bytes) {
    for (const YamlMember& member : parse_yaml_mapping(std::string(bytes), "file"))
      require(Json::accept(dump_json(member.value)), "each value is JSON");
  });
}

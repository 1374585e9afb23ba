#include "base/json.hpp"
#include "base/text.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return accept_or_refuse(data, size, [](std::string_view bytes) {
    // The JSON library has a UTF-8 decoder of its own, and replaces what that refuses.
    const auto survives = [](std::string_view text) {
      return Json::parse(dump_json(text)) == text;
    };
    require((find_invalid_utf8(bytes) == std::string_view::npos) == survives(bytes),
            "both decoders accept the same text");
    const std::string text = decode_text(bytes, "file");
    require(survives(text), "decoded text is UTF-8");
    suggest(trim(text), split(text.substr(0, 200), ", "));
  });
}

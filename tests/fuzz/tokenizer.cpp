// A zero byte divides tokenizer.json from a text to encode with it.
// Sources: lib/tokenizer/*.cpp
// Libraries: pcre2-8
#include "lib/tokenizer/tokenizer.hpp"

#include "base/text.hpp"
#include "lib/tokenizer/decoder.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return accept_or_refuse(data, size, [](std::string_view bytes) {
    const std::string_view definition = bytes.substr(0, bytes.find('\0'));
    const Tokenizer tokenizer = parse_tokenizer(parse_json(definition, "file"), {}, "file");
    std::string_view text = bytes.substr(definition.size());
    text = text.substr(0, find_invalid_utf8(text));

    Encoder encoder(tokenizer);
    TokenIds first;
    TokenIds again;
    encoder.encode(text, first);
    encoder.encode(text, again);
    require(first == again, "remembered words have the ids of new ones");
    for (const int32_t id : first) require(id >= 0, "no id is negative");

    const TextDecoder decoder(parse_json(definition, "file"), {}, "file");
    const std::vector<int64_t> reversed(first.rbegin(), first.rend());
    require(find_invalid_utf8(decoder.decode(reversed, false)) == std::string::npos,
            "any ids decode to UTF-8");
  });
}

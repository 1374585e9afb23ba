// The input is a chat template.
// Sources: lib/jinja/*.cpp
#include "base/text.hpp"
#include "lib/jinja/template.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto variables =
      nlohmann::ordered_json::parse(R"({"eos_token": "</s>", "tools": null,
      "messages": [{"role": "user", "content": " é\n"},
                   {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"a": [1, 2.5]}}]}]})");
  return accept_or_refuse(data, size, [](std::string_view source) {
    const jinja::Rendering result = jinja::Template(source).render(variables, 0, 20'000);
    require(find_invalid_utf8(result.text) == std::string::npos, "the text is UTF-8");
    for (const auto [begin, end] : result.generated)
      require(begin <= end && end <= result.text.size(), "a span lies within the text");
  });
}

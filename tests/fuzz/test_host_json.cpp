// The SDK's test host has a JSON reader of its own, since it may depend on nothing.
#include <trainhost/testing.h>

#include <nlohmann/json.hpp>

#include "tests/fuzz/fuzz.hpp"

namespace {

void compare(const trainhost_value& ours, const nlohmann::json& theirs) {
  require(nlohmann::json::parse(ours.json) == theirs, "a value keeps its JSON text");
  if (theirs.is_number()) require(ours.number == theirs.get<double>(), "numbers agree");
  if (theirs.is_string()) {
    require(std::strcmp(ours.text, theirs.get_ref<const std::string&>().c_str()) == 0,
            "texts agree");
  }
  require(!theirs.is_array() || ours.item_count == theirs.size(), "lists are as long");
  for (uint64_t i = 0; i < ours.item_count; ++i) {
    compare(*ours.items[i],
            theirs.is_array() ? theirs[i] : nlohmann::json::parse(ours.items[i]->json));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const std::string text = " " + bytes.substr(0, bytes.find('\0'));  // so no byte order mark leads
  trainhost_mock_memory memory = {nullptr, PTHREAD_MUTEX_INITIALIZER};
  const trainhost_value* ours = trainhost_mock_parse(&memory, text.c_str());
  const bool is_shallow = std::ranges::count_if(text, [](char c) {
                            return c == '[' || c == '{';
                          }) <= TRAINHOST_MOCK_MAX_DEPTH;
  if (is_shallow && nlohmann::json::accept(text)) {
    require(ours != nullptr, "valid JSON is accepted");
    compare(*ours, nlohmann::json::parse(text));
  }
  trainhost_mock_release(&memory);
  return 0;
}

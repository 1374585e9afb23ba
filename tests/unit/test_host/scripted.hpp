// A test host whose plugin does what each test tells it to.
#pragma once

#include <gtest/gtest.h>
#include <trainhost/testing.h>

#include <functional>
#include <trainhost/plugin.hpp>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace trainhost {

inline std::vector<std::string> seen;
inline std::function<void(Host, Event&)> act;

struct Scripted {
  Host host;
  void on_event(Event& event) const {
    seen.emplace_back(event->name);
    if (act) act(host, event);
  }
};

class TestHost : public testing::Test {
 protected:
  TestHost() {
    seen.clear();
    trainhost_test_set_argument(test, "output_dir", dump_json(folder.string()).c_str());
  }
  ~TestHost() override {
    act = nullptr;
    trainhost_test_free(test);
    fs::remove_all(folder);
  }
  static void at(uint32_t type, const std::function<void(Host, Event&)>& action) {
    act = [=](Host host, Event& event) {
      if (event->type == type) action(host, event);
    };
  }
  static std::string events() { return join(std::exchange(seen, {}), " "); }

  detail::Descriptor<Scripted> descriptor{
      {.id = "scripted",
       .options = {option("sizes", TRAINHOST_TYPE_LIST, "[1, 2.5]", ""),
                   option("text", TRAINHOST_TYPE_STRING, nullptr, ""),
                   choice("mode", "min|max", "min", "")}}};
  trainhost_test* test = trainhost_test_new(descriptor.raw());
  fs::path folder = fs::temp_directory_path() / ("trainhost-test-host-" + std::to_string(getpid()));
};

}  // namespace trainhost

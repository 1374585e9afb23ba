// One instance of a plugin on the SDK's test host, with a tiny model whose loss is the sum of its
// squared weights. Every function throws if the plugin has failed or broken a rule.
#pragma once

#include <trainhost/ext/optimizer.h>
#include <trainhost/ext/state.h>
#include <trainhost/testing.h>

#include <array>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "tools/check_plugin/guarded_buffer.hpp"
#include "tools/check_plugin/plugin_under_test.hpp"

namespace trainhost {

class MockRun {
 public:
  static constexpr int64_t steps = 6;  ///< it logs at each, and evaluates and saves at each third
  static constexpr int64_t width = 4;

  struct Parameter {
    const char* name;
    bool has_gradient = true;
    std::array<float, width * width> weights{};
    std::array<float, width * width> gradient{};
  };

  /// `folder` becomes the output_dir.
  MockRun(const PluginUnderTest& tested, const std::string& folder);
  MockRun(const MockRun&) = delete;
  MockRun& operator=(const MockRun&) = delete;

  [[nodiscard]] trainhost_test* get() const { return test_.get(); }
  trainhost_test* operator->() const { return test_.get(); }
  void throw_if_failed() const;

  /// create, and an optimizer's setup. `start` does it if it is still to do.
  void create();
  void start();
  /// Does nothing once the plugin has asked to stop or to pause, or is gone.
  void step(double loss);
  void train();
  void finish();

  [[nodiscard]] const trainhost_state_ext* state_extension() const;
  [[nodiscard]] const trainhost_optimizer_ext* optimizer() const;
  std::string save_state();

  /// Throws if a call that did not go through the test host failed.
  void check_status(const char* function, trainhost_status status) const;

  /// The last takes part in no update.
  std::array<Parameter, 3> parameters{{{"linear.weight"}, {"linear.bias"}, {"idle.weight", false}}};

 private:
  void set_up_batch(bool is_language_model);
  void set_up_optimizer();

  const Library& library_;
  std::vector<float> logits_{2, 1, 0, 0, 1, 2};
  std::vector<int64_t> labels_{0, 1};
  std::vector<float> features_{1, 0, 0, 1, 0, 1, 1, 0};
  std::vector<int64_t> input_ids_{'a', 'b', 'c', 'd', 'e', 'f', 'g', 0};
  std::array<trainhost_optimizer_parameter, 3> parameter_views_{};
  std::array<const trainhost_optimizer_parameter*, 3> parameter_pointers_{};
  std::list<GuardedBuffer> cut_views_;  ///< on a 1.0 host, in place of parameter_views_
  std::list<std::vector<float>> optimizer_state_;
  std::unique_ptr<trainhost_test, void (*)(trainhost_test*)> test_;  // last: it destroys the plugin
};

}  // namespace trainhost

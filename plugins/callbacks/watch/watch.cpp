// Adds the norm and histogram of each parameter, of its gradient, or of both to the log.
#include <fmt/format.h>
#include <fnmatch.h>
#include <trainhost/ext/tensors.h>

#include <algorithm>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/errors.hpp"
#include "lib/tracking/run_config.hpp"
#include "plugins/callbacks/watch/distribution.hpp"

namespace trainhost {
namespace {

constexpr int64_t max_buckets = 512;  // the most that W&B shows

class Watch {
 public:
  explicit Watch(Host host)
      : host_(host),
        tensors_(host.extension<trainhost_tensors_ext>(TRAINHOST_EXT_TENSORS)),
        every_steps_(number_option(host, "every_steps", 1, 1e15)),
        buckets_(number_option(host, "buckets", 0, max_buckets)),
        watches_weights_(host.option("log").text() != "gradients") {
    for (const Value& pattern : host.option("only").items()) patterns_.push_back(pattern.text());
    if (host.option("log").text() == "parameters") {
      host.ignore_event(TRAINHOST_EVENT_GRADIENTS_READY);
    }
  }

  void on_train_begin(Event& event) {
    choose_parameters();
    if (event.state().max_steps < every_steps_) {
      host_.warn(fmt::format("every_steps is {} and the run ends at step {}, so nothing is logged",
                             every_steps_, event.state().max_steps));
    }
  }

  // The step advances after the update, so its gradients wait for step_end to be logged.
  void on_gradients_ready(Event& event) {
    if ((event.step() + 1) % every_steps_ == 0) gradients_ = measure(tensors_.gradient);
  }

  void on_step_end(Event& event) {
    if (event.step() % every_steps_ != 0) return;
    log("gradient", std::exchange(gradients_, {}));
    if (watches_weights_) log("parameter", measure(tensors_.weights));
  }

 private:
  using Measurements = std::vector<std::pair<std::string, Distribution>>;

  void choose_parameters() {
    std::vector<std::string> unmatched = patterns_;
    const char* example = nullptr;
    for (uint64_t i = 0; const auto* parameter = tensors_.parameter(host_.raw(), i); ++i) {
      if (parameter->trainable == 0) continue;
      example = parameter->name;
      const auto matches = [&](const std::string& pattern) {
        return ::fnmatch(pattern.c_str(), parameter->name, 0) == 0;
      };
      if (patterns_.empty() || std::ranges::any_of(patterns_, matches))
        watched_.push_back(parameter);
      std::erase_if(unmatched, matches);
    }
    if (example == nullptr || unmatched.empty()) return;
    throw input_error(
        R"(only has "{}", which matches no trainable parameter. Names look like "{}", and * )"
        "stands for any text",
        unmatched.front(), example);
  }

  [[nodiscard]] Measurements measure(decltype(trainhost_tensors_ext::weights) borrow) const {
    Measurements measurements;
    for (const trainhost_parameter_info* parameter : watched_) {
      DLTensor tensor{.device = {kDLCPU, 0}};
      const trainhost_status status =
          borrow(host_.raw(), parameter->name, TRAINHOST_READ_ON_CPU, &tensor);
      if (status == TRAINHOST_NOT_FOUND) continue;  // it took no part in this update
      check(status);
      const auto* first = reinterpret_cast<const float*>(static_cast<const char*>(tensor.data) +
                                                         tensor.byte_offset);
      measurements.emplace_back(
          parameter->name,
          Distribution({first, static_cast<size_t>(parameter->element_count)}, buckets_));
    }
    return measurements;
  }

  void log(std::string_view kind, const Measurements& measurements) const {
    for (const auto& [name, distribution] : measurements) {
      host_.add_metric(fmt::format("{}_norms/{}", kind, name), distribution.norm());
      if (distribution.has_histogram()) {
        host_.add_histogram(fmt::format("{}s/{}", kind, name), distribution.histogram());
      }
    }
  }

  Host host_;
  const trainhost_tensors_ext& tensors_;
  int64_t every_steps_;
  int64_t buckets_;
  bool watches_weights_;
  std::vector<std::string> patterns_;
  std::vector<const trainhost_parameter_info*> watched_;
  Measurements gradients_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::Watch,
    {.id = "watch",
     .version = TRAINHOST_VERSION,
     .description = "Logs norms and histograms of gradients and parameters",
     .flags = TRAINHOST_PLUGIN_LOGGER,
     .options = {
         trainhost::choice("log", "gradients|parameters|all", "gradients", "What to measure"),
         trainhost::option("every_steps", TRAINHOST_TYPE_INT, "100",
                           "Measure at multiples of this step"),
         trainhost::option("buckets", TRAINHOST_TYPE_INT, "64",
                           "Buckets in each histogram, up to 512; 0 logs the norms alone"),
         trainhost::option("only", TRAINHOST_TYPE_LIST, nullptr,
                           "Shell patterns for the parameters to measure; by default every "
                           "trainable one"),
     }})

// An exponential moving average of the weights. The host keeps it, saves it, and swaps it in for
// evaluations and the final model.
#include <cmath>
#include <string>
#include <trainhost/training.hpp>
#include <vector>

namespace trainhost {
namespace {

class Ema {
 public:
  explicit Ema(Host host) : host_(host) {
    if (decay_ < 0 || decay_ >= 1) {
      throw InputError("decay must be at least 0 and below 1, not " + host.option("decay").json());
    }
  }

  void on_train_begin(Event& event) {
    // Also those that are frozen for now: the average must start before their first update.
    for (const Tensors::Parameter& parameter : tensors_.parameters()) {
      if (!training_.group_of(parameter.name)) continue;
      training_.evaluation_weights(parameter.name);
      names_.push_back(parameter.name);
    }
    const int64_t steps = event.state().max_steps;
    const double share = std::pow(decay_, steps);
    if (share > 0.1 && event.step() == 0 && event.state().rank == 0) {
      host_.warn("after this run's " + std::to_string(steps) + " steps, the first weights are " +
                 std::to_string(std::lround(100 * share)) +
                 "% of the average, and so of the final model. Lower decay");
    }
  }

  /// A skipped update has no such event.
  void on_optimizer_step(Event& /*event*/) {
    const auto rate = static_cast<float>(1 - decay_);
    for (const std::string& name : names_) {
      const std::span<const float> weights = tensors_.weights(name).values();
      const std::span<float> average = training_.evaluation_weights(name).values();
      // In this form, a weight that has not moved keeps its bits.
      for (size_t i = 0; i < average.size(); ++i) average[i] += rate * (weights[i] - average[i]);
    }
  }

 private:
  Host host_;
  Tensors tensors_{host_};
  Training training_{host_};
  double decay_ = host_.option("decay").number();
  std::vector<std::string> names_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::Ema,
                 {.id = "ema",
                  .version = TRAINHOST_VERSION,
                  .description = "Evaluates and saves a moving average of the weights",
                  .flags = TRAINHOST_PLUGIN_EVERY_RANK,
                  .options = {trainhost::option("decay", TRAINHOST_TYPE_FLOAT, "0.999",
                                                "The share of the average that each update keeps")},
                  .required_host_minor = 1})

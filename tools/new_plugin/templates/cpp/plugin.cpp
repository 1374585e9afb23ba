// Logs a moving average of the training loss. trainhost/plugin.h lists the other events.
#include <cmath>
#include <cstring>
#include <string>
#include <string_view>
#include <trainhost/media.hpp>
#include <trainhost/plugin.hpp>

namespace {

// A library can have several instances, so keep everything in members and nothing in globals.
class Plugin {
 public:
  explicit Plugin(trainhost::Host host) : host_(host), decay_(host.option("decay").number()) {
    if (decay_ < 0 || decay_ >= 1) {
      throw trainhost::InputError("decay must be at least 0 and below 1");
    }
  }

  // event.request(TRAINHOST_SAVE) would ask for a checkpoint.
  void on_step_end(trainhost::Event& event) {
    const double loss = event.state().loss;
    if (!std::isfinite(loss)) return;
    average_ = std::isnan(average_) ? loss : decay_ * average_ + (1 - decay_) * loss;
  }

  // Whenever the loss is logged, every logger gets our metric too.
  void on_log(trainhost::Event& event) {
    if (event.metric("loss")) host_.add_metric("my_plugin/smoothed_loss", average_);
  }

  // Trackers show text, images and tables too. trainhost/inference.hpp, run.hpp, tensors.hpp and
  // training.hpp are used in the same way.
  void on_train_end(trainhost::Event& /*event*/) {
    if (!trainhost::Media::is_offered(host_)) return;  // a 1.0 host
    trainhost::Media(host_).add_text("my_plugin/summary",
                                     "The smoothed loss ended at " + std::to_string(average_));
  }

  // The average goes into each checkpoint, so a resumed run logs what an unbroken one logs.
  static constexpr uint32_t state_version = 1;

  [[nodiscard]] std::string save_state() const {
    return {reinterpret_cast<const char*>(&average_), sizeof average_};
  }

  void load_state(std::string_view bytes, uint32_t /*version*/) {
    if (bytes.size() != sizeof average_) throw trainhost::InputError("its saved state is damaged");
    std::memcpy(&average_, bytes.data(), bytes.size());
  }

 private:
  trainhost::Host host_;
  double decay_;
  double average_ = NAN;
};

}  // namespace

TRAINHOST_PLUGIN(Plugin, {.id = "my_plugin",
                          .version = "0.1.0",
                          .description = "Logs a moving average of the training loss",
                          .options = {
                              trainhost::option("decay", TRAINHOST_TYPE_FLOAT, "0.9",
                                                "How much of the average each step keeps"),
                          }})

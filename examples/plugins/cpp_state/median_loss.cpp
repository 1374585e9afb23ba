// Logs the median loss of the latest updates. The window is saved in each checkpoint, so a resumed
// run logs the same numbers as an unbroken one.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <string_view>
#include <trainhost/plugin.hpp>
#include <vector>

namespace {

class MedianLoss {
 public:
  explicit MedianLoss(trainhost::Host host)
      : host_(host), window_(host.option("window").integer()) {
    if (window_ < 1) throw trainhost::InputError("window must be at least 1");
  }

  void on_step_end(trainhost::Event& event) {
    if (std::isfinite(event.state().loss)) losses_.push_back(event.state().loss);
    if (std::ssize(losses_) > window_) losses_.erase(losses_.begin(), losses_.end() - window_);
  }

  void on_log(trainhost::Event& event) {
    if (!event.metric("loss") || losses_.empty()) return;
    std::vector<double> sorted = losses_;
    std::sort(sorted.begin(), sorted.end());
    const size_t count = sorted.size();
    host_.add_metric("median_loss", (sorted[(count - 1) / 2] + sorted[count / 2]) / 2);
  }

  // Raise this when the bytes change, and go on reading the older versions in load_state.
  static constexpr uint32_t state_version = 1;

  [[nodiscard]] std::string save_state() const {
    return {reinterpret_cast<const char*>(losses_.data()), losses_.size() * sizeof(double)};
  }

  void load_state(std::string_view bytes, uint32_t /*version*/) {
    if (bytes.size() % sizeof(double) != 0) {
      throw trainhost::InputError("its saved state is damaged");
    }
    losses_.resize(bytes.size() / sizeof(double));
    if (!bytes.empty()) std::memcpy(losses_.data(), bytes.data(), bytes.size());
  }

 private:
  trainhost::Host host_;
  int64_t window_;
  std::vector<double> losses_;
};

}  // namespace

TRAINHOST_PLUGIN(MedianLoss, {.id = "median_loss",
                              .version = "1.0.0",
                              .description = "Logs the median loss of the latest updates",
                              .options = {
                                  trainhost::option("window", TRAINHOST_TYPE_INT, "50",
                                                    "How many updates the median covers"),
                              }})

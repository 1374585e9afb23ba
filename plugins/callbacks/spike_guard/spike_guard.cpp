// Skips an update whose loss has jumped, and can go back to the last checkpoint.
#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <optional>
#include <sstream>
#include <string>
#include <trainhost/training.hpp>
#include <utility>
#include <vector>

namespace trainhost {
namespace {

// Spikes enter both windows, so a jump that lasts, or keeps coming, soon counts as usual.
constexpr size_t level_steps = 10;
constexpr size_t window_steps = 100;
constexpr int64_t most_spikes_in_a_row = level_steps / 2;  // then they are the median
constexpr int64_t most_spikes_in_window = window_steps / 10;

struct Step {
  double loss = 0;
  double rise = 0;  // above the level at that time
  bool is_spike = false;
};

double quantile(std::vector<double> values, size_t index) {
  std::ranges::nth_element(values, values.begin() + index);
  return values[index];
}

std::string rounded(double value) {
  std::ostringstream text;
  text.precision(4);
  text << value;
  return text.str();
}

class SpikeGuard {
 public:
  static constexpr uint32_t state_version = 1;

  explicit SpikeGuard(Host host) : host_(host) {
    if (threshold_ < 1) throw InputError("threshold must be 1 or more, not " + rounded(threshold_));
    if (min_rise_ < 0) throw InputError("min_rise must be 0 or more, not " + rounded(min_rise_));
    if (const Value after = host.option("rollback_after"); after.is_set()) {
      rollback_after_ = after.integer();
      if (rollback_after_ < 1 || rollback_after_ > most_spikes_in_a_row) {
        throw InputError("rollback_after must be from 1 to " +
                         std::to_string(most_spikes_in_a_row) + ", not " + after.json() +
                         ": a longer jump counts as the new level");
      }
    }
    if (const Value most = host.option("max_rollbacks"); most.is_set()) {
      max_rollbacks_ = most.integer();
      if (max_rollbacks_ < 1) throw InputError("max_rollbacks must be 1 or more");
      if (rollback_after_ == 0) throw InputError("max_rollbacks needs rollback_after. Set that");
    }
  }

  void on_gradients_ready(Event& event) {
    const double loss = event.state().loss;
    const bool is_finite = std::isfinite(loss);  // the host itself skips and reports the others
    current_ = {loss, steps_.empty() ? 0 : loss - level(), !is_finite};
    if (!is_finite || steps_.size() < level_steps || current_.rise <= allowed_rise() ||
        std::ranges::count(steps_, true, &Step::is_spike) >= most_spikes_in_window) {
      return;
    }
    current_.is_spike = true;
    event.request(TRAINHOST_SKIP_UPDATE);
    host_.warn("step " + std::to_string(event.step() + 1) + ": the loss jumped from about " +
               rounded(level()) + " to " + rounded(loss) + ", so the update is skipped");
  }

  /// The state changes only here, so that a checkpoint never holds an update that was abandoned.
  void on_step_end(Event& event) {
    if (std::isfinite(current_.loss)) steps_.push_back(current_);
    if (steps_.size() == level_steps) first_level_ = std::abs(level());
    if (steps_.size() > window_steps) steps_.pop_front();
    spikes_in_a_row_ = current_.is_spike ? spikes_in_a_row_ + 1 : 0;
    if (current_.is_spike && spikes_in_a_row_ == rollback_after_) roll_back(event.step());
  }

  [[nodiscard]] std::string save_state() const {
    std::ostringstream text;
    text.precision(std::numeric_limits<double>::max_digits10);
    text << first_level_ << ' ' << spikes_in_a_row_ << ' ' << rollbacks_ << ' ' << steps_.size();
    for (const Step& step : steps_) {
      text << '\n' << step.loss << ' ' << step.rise << ' ' << step.is_spike;
    }
    return text.str();
  }

  void load_state(std::string_view bytes, uint32_t /*version*/) {
    std::istringstream text{std::string(bytes)};
    size_t count = 0;
    text >> first_level_ >> spikes_in_a_row_ >> rollbacks_ >> count;
    steps_.resize(std::min(count, window_steps));
    for (Step& step : steps_) text >> step.loss >> step.rise >> step.is_spike;
    if (text.fail() || !text.eof()) throw InputError("its saved state is damaged");
  }

 private:
  [[nodiscard]] std::vector<double> last(size_t count, double Step::* member) const {
    std::vector<double> values;
    for (size_t i = steps_.size() - std::min(count, steps_.size()); i < steps_.size(); ++i) {
      values.push_back(steps_[i].*member);
    }
    return values;
  }

  /// The median of the last losses.
  [[nodiscard]] double level() const {
    const std::vector<double> losses = last(level_steps, &Step::loss);
    return quantile(losses, losses.size() / 2);
  }

  /// Near a loss of 0 every hard batch is far above the usual rise, and min_rise lets those pass.
  [[nodiscard]] double allowed_rise() const {
    const std::vector<double> rises = last(window_steps, &Step::rise);
    const double usual = quantile(rises, rises.size() - 1 - rises.size() / 10);
    return std::max(threshold_ * usual, min_rise_ * first_level_);
  }

  void roll_back(int64_t step) {
    const std::string place = "step " + std::to_string(step) + ": ";
    if (rollbacks_ >= max_rollbacks_) {
      host_.warn(place + "max_rollbacks is used up, so the run goes on from these weights");
    } else if (const std::optional<int64_t> target = training_.request_rollback()) {
      ++rollbacks_;
      host_.add_metric(host_.instance_name() + "/rolled_back_to", *target);
      host_.warn(place + "the weights go back to those of step " + std::to_string(*target));
    } else {
      host_.warn(place + "there is no checkpoint to go back to. Lower save_steps");
    }
  }

  Host host_;
  Training training_{host_};
  double threshold_ = host_.option("threshold").number();
  double min_rise_ = host_.option("min_rise").number();
  int64_t rollback_after_ = 0;
  int64_t max_rollbacks_ = 3;
  Step current_;

  std::deque<Step> steps_;
  double first_level_ = 0;
  int64_t spikes_in_a_row_ = 0;
  int64_t rollbacks_ = 0;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::SpikeGuard,
    {.id = "spike_guard",
     .version = TRAINHOST_VERSION,
     .description = "Skips the update, or goes back to the last checkpoint, when the loss jumps",
     .options =
         {
             trainhost::option("threshold", TRAINHOST_TYPE_FLOAT, "5",
                               "A spike rises above the recent losses by this many times the "
                               "usual rise"),
             trainhost::option("min_rise", TRAINHOST_TYPE_FLOAT, "0.25",
                               "It also rises by this share of the run's first losses"),
             trainhost::option("rollback_after", TRAINHOST_TYPE_INT, nullptr,
                               "Go back to the last checkpoint at this many spikes in a row, from "
                               "1 to 5; by default never"),
             trainhost::option("max_rollbacks", TRAINHOST_TYPE_INT, nullptr,
                               "The most times that a run goes back; by default 3"),
         },
     .required_host_minor = 1})

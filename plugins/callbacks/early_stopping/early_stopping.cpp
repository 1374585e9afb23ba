// Stops training when metric_for_best_model has ceased to improve, by the rule of Trainer's
// EarlyStoppingCallback.
#include <fmt/format.h>

#include <cmath>
#include <trainhost/plugin.hpp>

#include "base/wording.hpp"
#include "lib/tracking/run_config.hpp"

namespace trainhost {
namespace {

class EarlyStopping {
 public:
  static constexpr uint32_t state_version = 1;

  explicit EarlyStopping(Host host)
      : host_(host),
        patience_(number_option(host, "patience", 1, 1e15)),
        threshold_(number_option(host, "threshold", 0)) {
    if (!host.argument("do_train").boolean()) return;
    if (host.argument("eval_strategy").text() == "no") {
      throw InputError(
          R"(it counts evaluations, and this run has none. Set eval_strategy to "steps" or "epoch")");
    }
    metric_ = host.argument("metric_for_best_model").text_or("");
    if (metric_.empty()) {
      throw InputError(
          R"(it needs a metric to follow. Set metric_for_best_model, for example to "loss")");
    }
    greater_is_better_ = host.argument("greater_is_better").boolean();
  }

  void on_train_begin(Event&) { counting_ = true; }
  void on_train_end(Event&) { counting_ = false; }

  void on_evaluate(Event& event) {
    if (!counting_) return;
    const std::optional<double> value = event.metric(metric_);
    if (!value) {
      host_.warn(fmt::format("the evaluation at step {} has no {}, so it does not count",
                             event.step(), metric_));
      return;
    }
    misses_ = improves(*value, event.state().best_metric) ? 0 : misses_ + 1;
    if (misses_ >= patience_ && event.step() < event.state().max_steps) {
      host_.request_stop(reason(*value, event.state().best_metric));
    }
  }

  [[nodiscard]] std::string save_state() const {
    return dump_json({{"evaluations_without_improvement", misses_}});
  }
  void load_state(std::string_view bytes, uint32_t) {
    misses_ = parse_json(bytes, "its saved state").at("evaluations_without_improvement");
  }

 private:
  [[nodiscard]] bool improves(double value, double best) const {
    if (!std::isfinite(value)) return false;
    return std::isnan(best) || (greater_is_better_ ? value - best : best - value) > threshold_;
  }

  [[nodiscard]] std::string reason(double value, double best) const {
    std::string text = metric_ + " has not improved";
    if (threshold_ > 0) text += fmt::format(" by more than {}", threshold_);
    text += " in " + counted(misses_, "evaluation");
    // A gain under the threshold is about to become the best.
    if (std::isfinite(value)) {
      best = greater_is_better_ ? std::fmax(best, value) : std::fmin(best, value);
    }
    return std::isnan(best) ? text : fmt::format("{} (best {:.4g})", text, best);
  }

  Host host_;
  int64_t patience_;
  double threshold_;
  std::string metric_;
  bool greater_is_better_ = false;
  bool counting_ = false;
  int64_t misses_ = 0;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::EarlyStopping,
                 {.id = "early_stopping",
                  .version = TRAINHOST_VERSION,
                  .description = "Stops training when metric_for_best_model no longer improves",
                  .options = {
                      trainhost::option("patience", TRAINHOST_TYPE_INT, "1",
                                        "Stop after this many evaluations in a row without an "
                                        "improvement"),
                      trainhost::option("threshold", TRAINHOST_TYPE_FLOAT, "0",
                                        "An improvement beats the best value by more than this"),
                  }})

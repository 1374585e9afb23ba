#include "host/optim/greedy_rate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace trainhost {

bool is_improvement(double metric, std::optional<double> best, const Json& kwargs) {
  if (!std::isfinite(metric)) return false;
  if (!best) return true;
  const double sign = kwargs["mode"] == "max" ? 1 : -1;
  const double margin =
      kwargs["threshold"].get<double>() * (kwargs["threshold_mode"] == "rel" ? *best : 1);
  return sign * metric > sign * (*best + sign * margin);
}

double GreedyRate::smoothed(double metric, size_t window) {
  if (!std::isfinite(metric)) return metric;
  recent_.push_back(metric);
  while (recent_.size() > window) recent_.pop_front();
  return std::accumulate(recent_.begin(), recent_.end(), 0.0) / recent_.size();
}

double GreedyRate::observe(double metric, double rate, double first_rate, const Json& kwargs) {
  if (kwargs["smooth"] == true) metric = smoothed(metric, kwargs["window_size"]);
  if (pause_ > 0) {
    --pause_;
    return rate;
  }
  const bool is_better = is_improvement(metric, best_, kwargs);
  if (is_better) best_ = metric;
  streak_ = is_better ? std::max<int64_t>(streak_, 0) + 1 : std::min<int64_t>(streak_, 0) - 1;
  if (std::abs(streak_) <= kwargs["patience"]) return rate;

  streak_ = 0;
  const double factor = kwargs["factor"];
  if (is_better) {
    pause_ = kwargs["warmup"];
    falls_at_floor_ = 0;
    const double raised = std::min<double>(rate / factor, kwargs["max_lr"]);
    return raised - rate > kwargs["eps"] ? raised : rate;
  }
  const double lowered = std::max<double>(rate * factor, kwargs["min_lr"]);
  if (rate - lowered > kwargs["eps"]) rate = lowered;
  if (rate <= kwargs["min_lr"] && ++falls_at_floor_ >= kwargs["reset_start"]) {
    *this = {};
    rate = first_rate;
  }
  pause_ = kwargs["cooldown"];
  return rate;
}

Json GreedyRate::save() const {
  return {{"recent", recent_},
          {"best", best_ ? Json(*best_) : Json()},
          {"streak", streak_},
          {"pause", pause_},
          {"falls_at_floor", falls_at_floor_}};
}

void GreedyRate::restore(const Json& saved) {
  saved.at("recent").get_to(recent_);
  best_ = saved.at("best").is_null() ? std::nullopt : std::optional(saved["best"].get<double>());
  streak_ = saved.at("streak");
  pause_ = saved.at("pause");
  falls_at_floor_ = saved.at("falls_at_floor");
}

}  // namespace trainhost

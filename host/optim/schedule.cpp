#include "host/optim/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <trainhost/plugin.hpp>

#include "host/plugins/options.hpp"

namespace trainhost {
namespace {

using Factor = std::function<double(double)>;

std::vector<trainhost_option> keywords(const ScheduleShape& shape) {
  const std::string& type = shape.type;
  const auto number = [](const char* name, const char* value) {
    return option(name, TRAINHOST_TYPE_FLOAT, value, "");
  };
  const auto whole = [](const char* name, const char* value) {
    return option(name, TRAINHOST_TYPE_INT, value, "");
  };
  constexpr const char* curves = "linear|cosine|1-sqrt";
  if (type == "cosine") return {number("num_cycles", "0.5")};
  if (type == "cosine_with_restarts") return {number("num_cycles", "1")};
  if (type == "cosine_with_min_lr")
    return {number("num_cycles", "0.5"), number("min_lr", nullptr), number("min_lr_rate", nullptr)};
  if (type == "cosine_warmup_with_min_lr") {
    return {number("num_cycles", "0.5"), number("min_lr", nullptr), number("min_lr_rate", nullptr),
            number("warmup_lr_rate", nullptr)};
  }
  if (type == "polynomial") return {number("lr_end", "1e-7"), number("power", "1")};
  if (type == "inverse_sqrt") return {whole("timescale", nullptr)};
  if (type == "warmup_stable_decay") {
    return {option("num_decay_steps", TRAINHOST_TYPE_INT, nullptr, "It is the length of the decay",
                   TRAINHOST_OPTION_REQUIRED),
            whole("num_stable_steps", nullptr),
            choice("warmup_type", curves, "linear", ""),
            choice("decay_type", curves, "cosine", ""),
            number("min_lr_ratio", "0"),
            number("num_cycles", "0.5")};
  }
  const trainhost_option mode =
      choice("mode", "min|max", shape.greater_is_better ? "max" : "min", "");
  if (type == "greedy") {
    return {mode,
            number("factor", "0.95"),
            whole("patience", "10"),
            number("threshold", "1e-6"),
            choice("threshold_mode", "rel|abs", "abs", ""),
            whole("cooldown", "0"),
            whole("warmup", "0"),
            number("min_lr", "1e-3"),
            number("max_lr", "1"),
            number("eps", "1e-8"),
            option("verbose", TRAINHOST_TYPE_BOOL, "false", ""),
            option("smooth", TRAINHOST_TYPE_BOOL, "false", ""),
            whole("window_size", "50"),
            whole("reset_start", "500")};
  }
  if (type == "reduce_lr_on_plateau") {
    return {mode,
            number("factor", "0.1"),
            whole("patience", "10"),
            number("threshold", "1e-4"),
            choice("threshold_mode", "rel|abs", "rel", ""),
            whole("cooldown", "0"),
            number("min_lr", "0"),
            number("eps", "1e-8")};
  }
  return {};
}

void check_keywords(const ScheduleShape& shape, const std::string& owner) {
  const Json& with = shape.kwargs;
  const auto require = [&](bool holds, const std::string& problem) {
    if (!holds) throw InputError(owner + ": " + problem);
  };
  for (const auto& [name, value] : with.items())
    require(!value.is_number() || value >= 0, name + " must not be negative");
  if (shape.type.ends_with("_with_min_lr")) {
    require(with["min_lr"].is_null() != with["min_lr_rate"].is_null(),
            "set exactly one of min_lr and min_lr_rate");
    require(shape.peak_rate > 0, "the learning rate must be above 0");
  }
  if (shape.type == "polynomial")
    require(with["lr_end"] < shape.peak_rate, "lr_end must be below the learning rate");
  if (shape.type == "inverse_sqrt") require(with["timescale"] != 0, "timescale must be above 0");
  if (with.contains("factor")) require(with["factor"] < 1, "factor must be below 1");
  if (shape.type == "greedy") {
    require(with["factor"] > 0 && with["window_size"] > 0,
            "factor and window_size must be above 0");
    require(with["verbose"] == false,
            "verbose is not supported, as every log has the rate. Remove it");
  }
}

double half_cosine(double x) { return 0.5 * (1 + std::cos(std::numbers::pi * x)); }

/// From 1 at 0 to 0 at 1.
Factor falling(const std::string& curve, double cycles) {
  if (curve == "cosine") return [=](double x) { return half_cosine(cycles * 2 * x); };
  if (curve == "1-sqrt") return [](double x) { return 1 - std::sqrt(x); };
  return [](double x) { return 1 - x; };
}

Factor warmup_stable_decay(const ScheduleShape& shape) {
  const Json& with = shape.kwargs;
  const double warmup = shape.warmup_steps;
  const double decay = with["num_decay_steps"];
  const double decay_start = with["num_stable_steps"].is_null()
                                 ? shape.total_steps - decay
                                 : warmup + with["num_stable_steps"].get<double>();
  const double floor = with["min_lr_ratio"];
  const Factor mirrored_rise = falling(with["warmup_type"], 0.5);
  const Factor fall = falling(with["decay_type"], with["num_cycles"]);
  return [=](double step) {
    if (step < warmup) return mirrored_rise(1 - step / warmup) * (1 - floor) + floor;
    if (step < decay_start) return 1.0;
    if (step < decay_start + decay) return fall((step - decay_start) / decay) * (1 - floor) + floor;
    return floor;
  };
}

/// The factor from the end of the warmup on, by the steps since then.
Factor after_warmup(const ScheduleShape& shape) {
  const Json& with = shape.kwargs;
  const double length = std::max<int64_t>(1, shape.total_steps - shape.warmup_steps);
  const double cycles = with.value("num_cycles", 0.0);
  if (shape.type == "linear")
    return [=](double step) { return std::max(0.0, (length - step) / length); };
  if (shape.type == "cosine")
    return [=](double step) { return half_cosine(cycles * 2 * (step / length)); };
  if (shape.type == "cosine_with_restarts") {
    return [=](double step) {
      return step >= length ? 0 : half_cosine(std::fmod(cycles * (step / length), 1.0));
    };
  }
  if (shape.type.ends_with("_with_min_lr")) {
    const double floor = with["min_lr"].is_null() ? with["min_lr_rate"].get<double>()
                                                  : with["min_lr"].get<double>() / shape.peak_rate;
    return [=](double step) {
      return half_cosine(cycles * 2 * (step / length)) * (1 - floor) + floor;
    };
  }
  if (shape.type == "polynomial") {
    const double floor = with["lr_end"].get<double>() / shape.peak_rate;
    const double power = with["power"];
    return [=](double step) {
      return floor + (1 - floor) * std::pow(std::max(0.0, 1 - step / length), power);
    };
  }
  if (shape.type == "inverse_sqrt") {
    const int64_t usual = shape.warmup_steps > 0 ? shape.warmup_steps : 10'000;
    const double timescale = with["timescale"].is_null() ? usual : with["timescale"].get<int64_t>();
    return [=](double step) { return 1 / std::sqrt((step + timescale) / timescale); };
  }
  return [](double /*step*/) { return 1.0; };
}

/// It runs one step ahead of cosine_with_min_lr, so that the first update has a rate above 0.
Factor cosine_warmup_with_min_lr(const ScheduleShape& shape) {
  const double warmup = shape.warmup_steps;
  const Json& given = shape.kwargs["warmup_lr_rate"];
  const double first = given.is_null() ? 1 / std::max(1.0, warmup) : given.get<double>();
  return [warmup, first, rest = after_warmup(shape)](double step) {
    return step < warmup ? first + (1 - first) * step / std::max(1.0, warmup - 1)
                         : rest(step - warmup + 1);
  };
}

Factor make_factor(const ScheduleShape& shape) {
  if (shape.type == "cosine_warmup_with_min_lr") return cosine_warmup_with_min_lr(shape);
  if (shape.type == "warmup_stable_decay") return warmup_stable_decay(shape);
  const bool warms_up =
      shape.type != "constant" && shape.type != "reduce_lr_on_plateau" && shape.type != "greedy";
  const double warmup = warms_up ? shape.warmup_steps : 0;
  return [warmup, rest = after_warmup(shape)](double step) {
    return step < warmup ? step / warmup : rest(step - warmup);
  };
}

Json to_json(std::optional<double> value) { return value ? Json(*value) : Json(); }
std::optional<double> from_json(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<double>());
}

}  // namespace

Schedule::Schedule(ScheduleShape shape, const std::string& owner) : shape_(std::move(shape)) {
  shape_.kwargs = resolve_options(keywords(shape_), shape_.kwargs, owner);
  check_keywords(shape_, owner);
  factor_ = make_factor(shape_);
}

double Schedule::rate() const {
  return adjustment_.rate_for_one_update.value_or(shape_.peak_rate * factor_(step_) *
                                                  adjustment_.scale);
}

void Schedule::advance() {
  ++step_;
  adjustment_.rate_for_one_update.reset();
}

void Schedule::set_rate(double rate) {
  adjustment_.rate_for_one_update = rate;
  if (const double unscaled = shape_.peak_rate * factor_(step_); unscaled > 0)
    adjustment_.scale = rate / unscaled;
}

void Schedule::require_no_higher_peak(double rate) const {
  const double now = factor_(step_);
  if (now <= 0 || rate <= shape_.peak_rate * now * std::max(adjustment_.scale, 1.0)) return;
  double highest = now;
  const int64_t stride = 1 + shape_.total_steps / 100'000;
  for (int64_t step = step_; step < shape_.total_steps; step += stride)
    highest = std::max(highest, factor_(step));
  if (highest == now) return;
  throw Error(fmt::format(
      "the schedule is still to rise, so a rate of {:g} now would take its peak to {:g}. Ask again "
      "after the peak, or resume with another learning_rate",
      rate, rate * highest / now));
}

void Schedule::observe(double metric) {
  const Json& with = shape_.kwargs;
  if (shape_.type == "greedy") set_rate(greedy_.observe(metric, rate(), shape_.peak_rate, with));
  if (shape_.type != "reduce_lr_on_plateau") return;
  if (is_improvement(metric, plateau_best_, with)) {
    plateau_best_ = metric;
    plateau_bad_evaluations_ = 0;
  } else {
    ++plateau_bad_evaluations_;
  }
  if (plateau_cooldown_ > 0) {
    --plateau_cooldown_;
    plateau_bad_evaluations_ = 0;
  }
  if (plateau_bad_evaluations_ <= with["patience"]) return;
  const double reduced = std::max<double>(rate() * with["factor"].get<double>(), with["min_lr"]);
  if (rate() - reduced > with["eps"]) set_rate(reduced);
  plateau_cooldown_ = with["cooldown"];
  plateau_bad_evaluations_ = 0;
}

Json Schedule::save() const {
  return {{"step", step_},
          {"scale", adjustment_.scale},
          {"rate_for_one_update", to_json(adjustment_.rate_for_one_update)},
          {"greedy", greedy_.save()},
          {"plateau_best", to_json(plateau_best_)},
          {"plateau_bad_evaluations", plateau_bad_evaluations_},
          {"plateau_cooldown", plateau_cooldown_}};
}

void Schedule::restore(const Json& saved) {
  step_ = saved.at("step");
  adjustment_.scale = saved.at("scale");
  adjustment_.rate_for_one_update = from_json(saved.at("rate_for_one_update"));
  if (saved.contains("greedy")) greedy_.restore(saved["greedy"]);
  plateau_best_ = from_json(saved.at("plateau_best"));
  plateau_bad_evaluations_ = saved.at("plateau_bad_evaluations");
  plateau_cooldown_ = saved.at("plateau_cooldown");
}

}  // namespace trainhost

#include "host/optim/schedule.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>

#include "base/text.hpp"
#include "host/config/settings.hpp"

namespace trainhost {
namespace {

using rc::gen::inRange;
using testing::DoubleNear;
using testing::Pointwise;

ScheduleShape any_shape() {
  static const std::string types = Settings(PLUGIN_KEYS).optimizer.lr_scheduler_type.choices;
  ScheduleShape shape{*rc::gen::elementOf(split(types, "|")), nullptr, 0.5};
  shape.total_steps = *inRange(2, 200);
  shape.warmup_steps = *inRange<int64_t>(0, shape.total_steps);
  if (shape.type.ends_with("_with_min_lr")) shape.kwargs = {{"min_lr_rate", 0.1}};
  if (shape.type == "greedy") shape.kwargs = {{"patience", 0}, {"smooth", true}, {"cooldown", 1}};
  if (shape.type == "warmup_stable_decay")
    shape.kwargs = {
        {"num_decay_steps", *inRange<int64_t>(0, shape.total_steps - shape.warmup_steps)}};
  return shape;
}

TEST(Schedule, RisesToThePeakAndNeverAfter) {
  EXPECT_TRUE(rc::check([] {
    const ScheduleShape shape = any_shape();
    Schedule schedule(shape, "");
    double previous = 0;
    const int64_t lead = shape.type == "cosine_warmup_with_min_lr" ? 1 : 0;
    for (int64_t step = lead; step <= shape.total_steps; ++step, schedule.advance()) {
      const double rate = schedule.rate();
      RC_ASSERT(rate >= 0 && rate <= shape.peak_rate);
      RC_ASSERT((step <= std::max(shape.warmup_steps, lead) ? rate >= previous : rate <= previous));
      if (step == shape.warmup_steps) RC_ASSERT(std::abs(rate - shape.peak_rate) < 1e-12);
      previous = rate;
    }
  }));
}

TEST(Schedule, RestoredThroughTextItGoesOnTheSame) {
  EXPECT_TRUE(rc::check([] {
    const ScheduleShape shape = any_shape();
    Schedule unbroken(shape, "");
    Schedule resumed(shape, "");
    for (int64_t step = 0; step < shape.total_steps; ++step) {
      const double metric = *inRange(0, 4);
      const bool sets_rate = *inRange(0, 30) == 0;
      for (Schedule* each : {&unbroken, &resumed}) {
        each->advance();
        each->observe(metric);
        if (sets_rate) each->set_rate(0.1);
      }
      const Json saved = Json::parse(dump_json(resumed.save()));
      resumed = Schedule(shape, "");
      resumed.restore(saved);
      RC_ASSERT(resumed.rate() == unbroken.rate());
    }
  }));
}

/// With a peak of 1, 2 steps of warmup and 6 in all.
void expect_rates(const std::string& type, const Json& kwargs,
                  const std::vector<double>& expected) {
  Schedule schedule({type, kwargs, 1, 2, 6}, "");
  std::vector<double> rates;
  for (; rates.size() < expected.size(); schedule.advance()) rates.push_back(schedule.rate());
  EXPECT_THAT(rates, Pointwise(DoubleNear(1e-12), expected)) << type;
}

TEST(Schedule, FollowsItsFormula) {
  const double high = (2 + std::sqrt(2)) / 4;  // (1 + cos(pi / 4)) / 2
  expect_rates("linear", nullptr, {0, 0.5, 1, 0.75, 0.5, 0.25, 0, 0});
  expect_rates("constant", nullptr, {1, 1, 1, 1});
  expect_rates("constant_with_warmup", nullptr, {0, 0.5, 1, 1, 1, 1, 1});
  expect_rates("cosine", nullptr, {0, 0.5, 1, high, 0.5, 1 - high, 0});
  expect_rates("cosine_with_restarts", {{"num_cycles", 2}}, {0, 0.5, 1, 0.5, 1, 0.5, 0});
  expect_rates("cosine_with_min_lr", {{"min_lr", 0.5}},
               {0, 0.5, 1, 0.5 + high / 2, 0.75, 1 - high / 2, 0.5});
  expect_rates("polynomial", {{"power", 2}, {"lr_end", 0}}, {0, 0.5, 1, 0.5625, 0.25, 0.0625, 0});
  expect_rates("inverse_sqrt", nullptr, {0, 0.5, 1, std::sqrt(2.0 / 3), std::sqrt(0.5)});
  expect_rates("warmup_stable_decay", {{"num_decay_steps", 2}, {"decay_type", "linear"}},
               {0, 0.5, 1, 1, 1, 0.5, 0});
}

TEST(Schedule, APlateauLowersTheRateOnceItsPatienceIsOver) {
  Schedule schedule({"reduce_lr_on_plateau", {{"patience", 1}, {"factor", 0.5}}, 1, 0, 9}, "");
  std::vector<double> rates;
  for (const double loss : {3, 2, 2, 2, 1, 1, 1}) {
    schedule.observe(loss);
    schedule.advance();
    rates.push_back(schedule.rate());
  }
  EXPECT_EQ(rates, (std::vector{1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25}));
}

TEST(Schedule, ARateThatAPluginSetsRescalesTheRest) {
  Schedule schedule({"linear", nullptr, 1, 0, 4}, "");
  schedule.set_rate(2);
  EXPECT_EQ(schedule.rate(), 2);
  schedule.advance();
  EXPECT_EQ(schedule.rate(), 1.5);
}

}  // namespace
}  // namespace trainhost

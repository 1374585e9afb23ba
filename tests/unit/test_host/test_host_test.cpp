#include <gmock/gmock.h>
#include <trainhost/testing.h>

#include <array>
#include <cmath>

#include "base/manifest.hpp"
#include "tests/unit/test_host/scripted.hpp"

namespace trainhost {
namespace {

using testing::HasSubstr;

TEST_F(TestHost, SendsEventsInTheOrderOfTheAbi) {
  test->state.eval_steps = test->state.save_steps = 1;
  trainhost_test_start(test);
  trainhost_test_step(test, 1);
  EXPECT_EQ(trainhost_test_finish(test), TRAINHOST_OK);
  EXPECT_EQ(events(),
            "init_end train_begin epoch_begin step_begin substep_end gradients_ready "
            "pre_optimizer_step optimizer_step step_end log evaluate_begin prediction_step "
            "prediction_step log evaluate save epoch_end log train_end exit");
}

TEST_F(TestHost, WritesAManifestThatTheHostReads) {
  trainhost_test_start(test);
  trainhost_test_step(test, 1);
  trainhost_test_save(test);
  EXPECT_EQ(Manifest::read(folder / "checkpoint-1").global_step, 1);
}

TEST_F(TestHost, FollowsRequestsAndVetoes) {
  trainhost_test_start(test);
  events();
  at(TRAINHOST_EVENT_STEP_BEGIN, [](Host, Event& event) {
    event.request(TRAINHOST_SKIP_UPDATE | TRAINHOST_SAVE);
    event.veto(TRAINHOST_LOG);
  });
  trainhost_test_step(test, 1);
  EXPECT_EQ(events(), "step_begin substep_end gradients_ready pre_optimizer_step step_end save");
  EXPECT_EQ(test->vetoed, TRAINHOST_LOG);

  at(TRAINHOST_EVENT_STEP_BEGIN, [](Host, Event& event) { event.request(TRAINHOST_DETACH); });
  trainhost_test_step(test, 1);
  EXPECT_EQ(events(), "step_begin exit");
}

TEST_F(TestHost, AfterAFailureSendsOnlyExit) {
  at(TRAINHOST_EVENT_TRAIN_BEGIN, [](Host host, Event&) { host.add_metric("loss", 1); });
  trainhost_test_start(test);
  trainhost_test_step(test, 1);
  EXPECT_EQ(trainhost_test_finish(test), TRAINHOST_ERROR);
  EXPECT_THAT(test->error, HasSubstr("on_train_begin at step 0: that metric's name is the host's"));
  EXPECT_EQ(events(), "init_end train_begin exit");
}

TEST_F(TestHost, GivesAnEvaluationsMetricsItsPrefix) {
  at(TRAINHOST_EVENT_PREDICTION_STEP, [](Host host, Event& event) {
    host.add_metric("f1", static_cast<double>(event->batch_index));
    host.request_stop("good enough");
  });
  trainhost_test_set_argument(test, "metric_for_best_model", R"("eval_f1")");
  trainhost_test_start(test);
  trainhost_test_evaluate(test, 2);
  EXPECT_EQ(trainhost_test_metric(test, "eval_f1"), 1);
  EXPECT_EQ(test->state.best_metric, 1);
  EXPECT_TRUE(std::isnan(trainhost_test_metric(test, "f1")));
  EXPECT_TRUE(trainhost_test_said(test, "good enough"));
  EXPECT_EQ(test->requested, TRAINHOST_STOP_TRAINING);
}

TEST_F(TestHost, LendsGradientsOnlyAtTheirEvents) {
  std::array<float, 2> weights{1, 2}, gradient{3, 4};
  trainhost_test_add_parameter(test, "w", weights.data(), gradient.data(), 2);
  std::vector<std::string> allowed;
  act = [&](Host host, Event& event) {
    DLTensor lent;
    const auto& tensors = host.extension<trainhost_tensors_ext>(TRAINHOST_EXT_TENSORS);
    if (tensors.gradient(host.raw(), "w", TRAINHOST_WRITE, &lent) != TRAINHOST_OK) return;
    allowed.emplace_back(event->name);
    static_cast<float*>(lent.data)[1] *= 2;
  };
  trainhost_test_start(test);
  trainhost_test_step(test, 1);
  EXPECT_EQ(join(allowed, " "), "gradients_ready pre_optimizer_step");
  EXPECT_EQ(gradient[1], 16);
}

TEST_F(TestHost, ParsesOptionsAndArguments) {
  const std::string text = "a \"b\"\n\\ \xc3\xa9";
  trainhost_test_set_option(test, "text", text.c_str());
  trainhost_test_set_argument(test, "seed", R"({"a": ["\ud83d\ude00", -3]})");
  ASSERT_EQ(trainhost_test_create(test), TRAINHOST_OK);
  const Host host(&test->host);
  EXPECT_EQ(host.option("sizes").items()[1].number(), 2.5);
  EXPECT_EQ(host.option("text").text(), text);
  EXPECT_EQ(Json::parse(host.option("text").json()), text);
  EXPECT_EQ(host.argument("seed")["a"].items()[0].text(), "\xf0\x9f\x98\x80");
  EXPECT_EQ(Json::parse(host.arguments().json())["seed"]["a"][1], -3);
}

TEST_F(TestHost, RefusesOptionsThatTheHostWould) {
  for (const auto& [name, text] : {std::pair{"size", "1"}, {"sizes", "[1,"}, {"mode", "mi"}}) {
    test->status = TRAINHOST_OK;
    trainhost_test_set_option(test, name, text);
    EXPECT_EQ(trainhost_test_start(test), TRAINHOST_INVALID_INPUT) << name;
    EXPECT_THAT(test->error, testing::StartsWith(name));
  }
  EXPECT_EQ(events(), "");
}

}  // namespace
}  // namespace trainhost

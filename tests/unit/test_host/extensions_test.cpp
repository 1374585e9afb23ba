// The test host's extensions of ABI 1.1, through the C++ layer.
#include <gmock/gmock.h>
#include <trainhost/testing.h>

#include <array>
#include <cmath>
#include <trainhost/inference.hpp>
#include <trainhost/media.hpp>
#include <trainhost/training.hpp>

#include "tests/unit/test_host/scripted.hpp"

namespace trainhost {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Extensions : public TestHost {
 protected:
  Extensions() {
    trainhost_test_add_parameter(test, "weight", weights.data(), gradient.data(), 2);
    trainhost_test_add_parameter(test, "bias", bias.data(), gradient.data(), 2);
    trainhost_test_add_parameter(test, "frozen", bias.data(), nullptr, 2);
    const int64_t shape[] = {2, 1};
    trainhost_test_set_column(test, "input_ids",
                              trainhost_test_tensor(test, ids.data(), kDLInt, 64, 2, shape));
    test->continuation = " there";
  }

  /// The events of a step, an evaluation and the run's end at which the call is refused or, if
  /// `is_refused` is false, allowed.
  std::string events_where(bool is_refused, const std::function<void(Host)>& call) {
    std::vector<std::string> found;
    act = [&](Host host, Event& event) {
      const trainhost_status status = guarded(host.raw(), [&] { call(host); });
      EXPECT_THAT(status, testing::AnyOf(TRAINHOST_OK, TRAINHOST_WRONG_EVENT));
      if ((status != TRAINHOST_OK) == is_refused) found.emplace_back(event->name);
    };
    trainhost_test_start(test);
    trainhost_test_step(test, 1);
    trainhost_test_evaluate(test, 1);
    trainhost_test_finish(test);
    return join(found, " ");
  }

  std::array<float, 2> weights{1, 2}, bias{0, 0}, gradient{3, 4};
  std::array<int64_t, 2> ids{7, 8};
};

TEST_F(Extensions, AreAllowedOnlyAtTheirEvents) {
  EXPECT_EQ(events_where(false, [](Host host) { (void)trainhost::Run(host).batches(); }),
            "step_begin substep_end gradients_ready pre_optimizer_step optimizer_step step_end "
            "prediction_step prediction_step");
  EXPECT_EQ(events_where(true, [](Host host) { (void)Inference(host).encode("a"); }), "exit");
  EXPECT_EQ(events_where(true, [](Host host) { Media(host).add_text("a", "b"); }), "exit");
  EXPECT_EQ(events_where(true, [](Host host) { Training(host).set_trainable("bias", true); }),
            "substep_end gradients_ready pre_optimizer_step optimizer_step");
  EXPECT_EQ(events_where(true, [](Host host) { Training(host).scale_group_rate(2, 1); }),
            "optimizer_step");
  EXPECT_EQ(events_where(true, [](Host host) { Training(host).evaluation_weights("bias"); }),
            "prediction_step prediction_step log evaluate train_end exit");
}

TEST_F(Extensions, GiveBatchesWithTheirRows) {
  std::vector<int64_t> rows;
  at(TRAINHOST_EVENT_STEP_END, [&](Host host, Event&) {
    for (const BatchView& batch : trainhost::Run(host).batches()) {
      EXPECT_THAT(batch["input_ids"].as<int64_t>().values(), ElementsAre(7, 8));
      rows.push_back(batch.rows()[1]);
    }
  });
  trainhost_test_start(test);
  trainhost_test_step(test, 1);
  trainhost_test_step(test, 1);
  EXPECT_THAT(rows, ElementsAre(1, 3, 5, 7));
}

TEST_F(Extensions, AnswerWithWhatTheTestGave) {
  test->forward_loss = 0.25;
  at(TRAINHOST_EVENT_TRAIN_BEGIN, [&](Host host, Event&) {
    const Inference model(host);
    EXPECT_EQ(model.generate("Hi", {.max_new_tokens = 4}), " the");
    EXPECT_EQ(model.decode(std::array<int64_t, 4>{0xc3, 0xa9, 0xc3, 0}), "\u00e9\ufffd\ufffd");
    EXPECT_EQ(model.forward({{"input_ids", ids, {1, 2}}, {"labels", ids, {1, 2}}}).loss, 0.25);
    EXPECT_TRUE(std::isnan(model.forward({{"input_ids", ids, {1, 2}}}).loss));
    test->continuation = nullptr;
    EXPECT_FALSE(model.has_tokenizer());
  });
  EXPECT_EQ(trainhost_test_start(test), TRAINHOST_OK);
  EXPECT_STREQ(test->prompt, "Hi");
}

TEST_F(Extensions, CarryMediaWithALogOfTheirOwn) {
  std::vector<std::string> received;
  act = [&](Host host, Event& event) {
    const Media media(host);
    for (const Media::Item& item : media.items())
      received.push_back(item.name + " at " + event->name);
    if (event->type != TRAINHOST_EVENT_EVALUATE) return;
    media.add_text("note", "first");
    media.add_text("note", "second");
    media.add_table("scores", {.columns = {"label", "recall"}, .rows = {{"cat", 0.5}}});
    media.add_image("dot", {.width = 1, .height = 1, .channels = 1, .pixels = {9}});
    EXPECT_THROW(media.add_text("odd", "\xff"), HostError);
    EXPECT_THROW(media.add_image("odd", {.width = 1, .height = 1, .channels = 2}), HostError);
  };
  trainhost_test_start(test);
  EXPECT_EQ(trainhost_test_evaluate(test, 1), TRAINHOST_OK);
  EXPECT_THAT(received, ElementsAre("note at log", "scores at log", "dot at log"));
  EXPECT_STREQ(trainhost_test_text(test, "note"), "second");
  EXPECT_EQ(trainhost_test_media(test, "scores")->table->numbers[1], 0.5);
  EXPECT_EQ(trainhost_test_media(test, "dot")->image->pixels[0], 9);
}

TEST_F(Extensions, PauseAndResumeWithTheChangesAndTheHistory) {
  at(TRAINHOST_EVENT_STEP_BEGIN, [](Host host, Event&) {
    const Training training(host);
    training.set_trainable("weight", false);
    training.scale_group_rate(TRAINHOST_GROUP_NO_DECAY, 2);
    training.evaluation_weights("weight")(0) = 5;
    trainhost::Run(host).request_pause("time is up");
  });
  trainhost_test_start(test);
  events();
  trainhost_test_step(test, NAN);
  trainhost_test_step(test, 1);
  EXPECT_THAT(events(), testing::EndsWith("step_end log save exit"));
  EXPECT_TRUE(test->paused && trainhost_test_said(test, "time is up"));

  at(TRAINHOST_EVENT_STEP_BEGIN, [](Host host, Event&) {
    Training(host).set_trainable("weight", true);
    Training(host).set_group("bias", 2);
    Training(host).drop_evaluation_weights();
  });
  trainhost_test_resume(test);
  trainhost_test_step(test, 1);
  EXPECT_EQ(trainhost_test_rate(test, "bias"), 0.001);

  Json history;
  at(TRAINHOST_EVENT_INIT_END,
     [&](Host host, Event&) { history = Json::parse(*trainhost::Run(host).log_history()); });
  EXPECT_EQ(trainhost_test_resume(test), TRAINHOST_OK);
  EXPECT_FALSE(trainhost_test_trainable(test, "weight"));
  EXPECT_EQ(trainhost_test_rate(test, "bias"), 0.002);
  EXPECT_EQ(trainhost_test_evaluation_weights(test, "weight")[0], 5);
  ASSERT_EQ(history.size(), 1);
  EXPECT_EQ(history[0]["loss"], "NaN");
  EXPECT_EQ(history[0]["step"], 1);
}

TEST_F(Extensions, SwapEvaluationWeightsInAndOverrideOneUpdate) {
  std::vector<double> values;
  act = [&](Host host, Event& event) {
    const Training training(host);
    if (event->type == TRAINHOST_EVENT_STEP_BEGIN) training.override_group_rate(0, 0.5);
    if (event->type == TRAINHOST_EVENT_OPTIMIZER_STEP || event->type == TRAINHOST_EVENT_STEP_END) {
      values.push_back(training.group_info(0).learning_rate);
    }
    if (event->type == TRAINHOST_EVENT_EVALUATE_BEGIN) training.evaluation_weights("weight")(0) = 9;
    if (event->type == TRAINHOST_EVENT_EVALUATE || event->type == TRAINHOST_EVENT_EPOCH_END) {
      values.push_back(Tensors(host).weights("weight")(0));
    }
  };
  test->state.eval_steps = 1;
  trainhost_test_start(test);
  trainhost_test_step(test, 1);
  EXPECT_EQ(trainhost_test_finish(test), TRAINHOST_OK);
  EXPECT_THAT(values, ElementsAre(0.5, 0.001, 9, 1));
}

TEST_F(Extensions, RollBackToTheLatestSave) {
  std::vector<std::optional<int64_t>> steps;
  at(TRAINHOST_EVENT_STEP_END, [&](Host host, Event&) {
    Tensors(host).writable_weights("weight")(0) += 1;
    steps.push_back(Training(host).request_rollback());
    Training(host).request_learning_rate(0.5);
  });
  trainhost_test_start(test);
  trainhost_test_step(test, 1);
  trainhost_test_save(test);
  trainhost_test_step(test, 1);
  EXPECT_THAT(steps, ElementsAre(std::nullopt, 1));
  EXPECT_EQ(weights[0], 2);
  EXPECT_EQ(test->rollbacks, 1);
  EXPECT_EQ(test->learning_rate, 0.5);
}

TEST_F(Extensions, RefuseChangesThatNeedAFlag) {
  at(TRAINHOST_EVENT_TRAIN_BEGIN,
     [](Host host, Event&) { Training(host).set_trainable("frozen", true); });
  trainhost_test_start(test);
  EXPECT_THAT(test->error, HasSubstr("TRAINHOST_PLUGIN_UNFREEZES"));
  test->status = TRAINHOST_OK;
  test->state.world_size = 2;
  trainhost_test_start(test);
  EXPECT_THAT(test->error, HasSubstr("TRAINHOST_PLUGIN_EVERY_RANK"));
}

TEST_F(Extensions, AreMissingFromA1_0Host) {
  test->host.abi_minor = 0;
  const Host host(&test->host);
  EXPECT_TRUE(Tensors::is_offered(host));
  EXPECT_FALSE(trainhost::Run::is_offered(host) || Inference::is_offered(host) ||
               Media::is_offered(host) || Training::is_offered(host));

  trainhost_plugin newer = *test->plugin;
  newer.required_host_minor = 1;
  test->plugin = &newer;
  EXPECT_EQ(trainhost_test_start(test), TRAINHOST_INVALID_INPUT);
  EXPECT_EQ(events(), "");
  test->plugin = descriptor.raw();
}

}  // namespace
}  // namespace trainhost

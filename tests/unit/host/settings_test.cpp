// From flags to typed settings, and from those to the plan.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.hpp"
#include "host/config/load_settings.hpp"
#include "host/loop/plan.hpp"

namespace trainhost {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::unique_ptr<Settings> load(const std::string& flags) {
  auto settings = std::make_unique<Settings>(PLUGIN_KEYS);
  load_settings(*parse_command_line(split("--train_file t " + flags, " "), *settings, ""),
                *settings);
  return settings;
}

TEST(Settings, EveryDefaultFitsItsOwnRules) {
  const Settings settings(PLUGIN_KEYS);
  for (const Setting* key : settings.all()) {
    EXPECT_EQ(settings.find(key->name), key) << key->name << " is defined twice";
    EXPECT_EQ(find_unused_key(key->name), nullptr) << key->name;
    EXPECT_LE(key->type, TRAINHOST_TYPE_OBJECT) << key->name;
    Json value = key->json();
    EXPECT_EQ(check_type(value, key->type, key->choices.c_str()), "") << key->name;
    EXPECT_TRUE(!value.is_number() || (value >= key->minimum && value <= key->maximum))
        << key->name;
  }
}

TEST(Settings, TakeEachSpellingOfAFlag) {
  const auto settings = load(
      "--seed 1 --seed=2 --learning-rate .5 --bf16 --no_tuned_kernels --no_cuda --freeze a b "
      "--freeze c "
      "--evaluation_strategy epoch --model net --set model.width=3");
  EXPECT_EQ(settings->run.seed(), 2);
  EXPECT_EQ(settings->optimizer.learning_rate(), 0.5);
  EXPECT_TRUE(settings->hardware.bf16() && settings->hardware.use_cpu());
  EXPECT_FALSE(settings->hardware.tuned_kernels());
  EXPECT_EQ(settings->model.freeze(), Json({"a", "b", "c"}));
  EXPECT_EQ(settings->evaluation.eval_strategy(), "epoch");
  EXPECT_EQ(settings->model.options(), Json({{"type", "net"}, {"width", as_untyped("3")}}));
  EXPECT_EQ(settings->run.seed.origin, "the command line");
  EXPECT_FALSE(settings->training.max_steps.was_given());
}

TEST(Settings, APluginsKeyIsCheckedLikeTheHosts) {
  EXPECT_EQ(load("--block_size 64")->without_plugin_options()["block_size"], 64);
  EXPECT_TRUE(Settings(PLUGIN_KEYS).find("block_size")->has(fixed_in_run));
  EXPECT_THAT([] { load("--block_size 1"); },
              ThrowsMessage<InputError>(HasSubstr("block_size must be at least 2, not 1")));
}

TEST(Settings, AnErrorNamesTheKeyAndTheCause) {
  constexpr std::pair<const char*, const char*> cases[] = {
      {"--max_steps ten", "the command line: max_steps must be a whole number, not \"ten\""},
      {"--per_device_train_batch_size 0", "must be at least 1, not 0"},
      {"--eval_strategy often", "must be one of no, steps, epoch"},
      {R"(--accelerator_config {"split_batches":true})", "accelerator_config is not supported"},
      {"--save_steps 2.5", "whole number of steps"},
      {"--bf16 --fp16", "Keep one"},
      {"--load_best_model_at_end", "needs evaluations"},
      {"--plugin --max_steps 3 run.json", "--plugin needs a value"},
      {"--do_predict", "Set test_file"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { load(each.first); }, ThrowsMessage<InputError>(HasSubstr(each.second)));
}

TEST(Settings, AllErrorsAreReportedTogether) {
  for (const char* words : {"5 settings have errors", "--lerning_rate", "max_steps must be",
                            "--epochs", "load_in_4bit is not", "seed must be"}) {
    EXPECT_THAT(
        [] { load("--lerning_rate 1 --max_steps many --epochs 2 --load_in_4bit --seed -1"); },
        ThrowsMessage<InputError>(HasSubstr(words)));
  }
}

TEST(Settings, LowerIsBetterOnlyForALoss) {
  for (const auto& [metric, is_greater] :
       {std::pair("loss", false), {"perplexity", false}, {"f1", true}}) {
    const auto settings =
        load(std::string("--eval_strategy epoch --metric_for_best_model ") + metric);
    EXPECT_EQ(settings->evaluation.metric_for_best_model(), std::string("eval_") + metric);
    EXPECT_EQ(settings->evaluation.greater_is_better(), is_greater);
    EXPECT_EQ(settings->ranks_by_loss(), !is_greater);
    EXPECT_TRUE(settings->run.do_eval());
  }
}

TEST(Plan, CountsAShortLastUpdateAndAPartOfAnEpoch) {
  const Plan plan =
      Plan::make(*load("--per_device_train_batch_size 4 --gradient_accumulation_steps 2 "
                       "--num_train_epochs 2.5 --logging_steps 0.2 --warmup_ratio 0.1"),
                 50, 2);
  EXPECT_EQ(plan.batches_per_epoch, 13);
  EXPECT_EQ(plan.updates_per_epoch, 4);
  EXPECT_EQ(plan.total_steps, 10);
  EXPECT_EQ(plan.epochs, 3);
  EXPECT_EQ(plan.logging_steps, 2);
  EXPECT_EQ(plan.eval_steps, 2);
  EXPECT_EQ(plan.warmup_steps, 1);
}

TEST(Plan, AsksForEachActionAtItsStepsAndSavesAtTheLast) {
  const Plan plan =
      Plan::make(*load("--max_steps 7 --logging_steps 3 --logging_first_step --eval_strategy steps "
                       "--eval_steps 2 --eval_delay 3 --save_steps 5"),
                 100, 1);
  std::vector<uint32_t> asked;
  for (int step = 1; step <= 7; ++step) asked.push_back(plan.at_step_end(step).requests);
  EXPECT_THAT(asked, testing::ElementsAre(TRAINHOST_LOG, 0, TRAINHOST_LOG, TRAINHOST_EVALUATE,
                                          TRAINHOST_SAVE, TRAINHOST_LOG | TRAINHOST_EVALUATE,
                                          TRAINHOST_EVALUATE | TRAINHOST_SAVE));
  EXPECT_EQ(plan.at_epoch_end(1).requests, 0);
}

}  // namespace
}  // namespace trainhost

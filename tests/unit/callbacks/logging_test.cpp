#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "lib/http/digest.hpp"
#include "lib/tracking/log_file.hpp"
#include "lib/tracking/metrics.hpp"
#include "lib/tracking/run_config.hpp"
#include "plugins/callbacks/progress/bar.hpp"
#include "plugins/callbacks/tensorboard/event_file.hpp"
#include "plugins/callbacks/watch/distribution.hpp"

namespace trainhost {
namespace {

TEST(Names, FollowTrainer) {
  EXPECT_EQ(grouped_name("loss"), "train/loss");
  EXPECT_EQ(grouped_name("eval_samples_per_second"), "eval/samples_per_second");
  EXPECT_EQ(grouped_name("test_loss"), "test/loss");
  EXPECT_EQ(grouped_name("evaluations"), "train/evaluations");
  EXPECT_EQ(grouped_name("eval_own/loss"), "eval_own/loss");
}

TEST(Settings, FlattenObjectsAndKeepLists) {
  const Json nested = Json::parse(R"({"a": {"b": {"c": 1}, "empty": {}}, "list": [{"d": 2}]})");
  EXPECT_EQ(Json(flatten(nested)),
            Json::parse(R"({"a.b.c": 1, "a.empty": {}, "list": [{"d": 2}]})"));
}

TEST(Protobuf, WritesZeroLongAndNegativeIntegers) {
  EXPECT_EQ(http::hex(Protobuf().integer(1, 0).integer(16, 300).integer(2, -1).bytes()),
            "0800"
            "8001ac02"
            "10ffffffffffffffffff01");
}

TEST(EventFile, MatchesBytesThatTensorBoardHasRead) {
  tensorboard::Summary summary;
  summary.add_scalar("loss", 1.5);
  EXPECT_EQ(http::hex(tensorboard::summary_record(1700000000, 10, summary)),
            "1a00000000000000129bd82d0900000040fc54d941100a2a0d0a0b0a046c6f7373150000c03fffe27b13");
}

TEST(EventFile, CutAnywhereItKeepsWholeRecordsUpToTheCheckpoint) {
  std::string file = tensorboard::version_record(0) + tensorboard::restart_record(0, 999);
  std::vector<size_t> ends = {0};
  for (const int64_t step : {1, 200, 200, 200, 201}) {
    file += tensorboard::summary_record(0, step, {});
    ends.push_back(file.size());
  }
  for (size_t size = 0; size <= file.size(); ++size) {
    ResumeFilter filter(LogPosition{.step = 200, .records_at_step = 2});
    EXPECT_EQ(tensorboard::size_to_keep(file.substr(0, size), filter),
              *(std::ranges::upper_bound(ends, std::min(size, ends[3])) - 1));
  }
}

TEST(ResumeFilter, WithoutSavedStateTheWholeStepSurvives) {
  ResumeFilter resumed({.global_step = 0, .resumed_step = 2}, std::nullopt);
  EXPECT_TRUE(resumed.keep(2) && resumed.keep(2));
  EXPECT_FALSE(resumed.keep(3) || resumed.keep(1));
  EXPECT_TRUE(ResumeFilter({.global_step = 7, .resumed_step = -1}, std::nullopt).keep(7));
  EXPECT_FALSE(ResumeFilter({.global_step = 0, .resumed_step = -1}, std::nullopt).keep(0));
}

TEST(LogFile, ADiskThatFillsAndClearsLeavesNoTornRecord) {
  const fs::path path = fs::path(testing::TempDir()) / ("log_file." + std::to_string(::getpid()));
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tiny{.rlim_cur = 4, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);

  LogFile log(path);
  ::setrlimit(RLIMIT_FSIZE, &tiny);
  log.append("first\n");
  EXPECT_THROW(log.sync(), Error);
  EXPECT_THROW(log.append("second\n"), Error);
  ::setrlimit(RLIMIT_FSIZE, &usual);
  log.append("third\n");
  log.sync();
  EXPECT_EQ(read_file(path), "first\nsecond\nthird\n");
  fs::remove(path);
}

TEST(Distribution, ShowsNonFiniteValuesInTheNormAndCountsTheRest) {
  const std::vector<float> values = {-1, NAN, 0.5, 3, INFINITY};
  const Distribution mixed(values, 2);
  EXPECT_TRUE(std::isnan(mixed.norm()));
  EXPECT_THAT(std::vector(mixed.histogram().counts, mixed.histogram().counts + 2),
              testing::ElementsAre(2, 1));
  EXPECT_FALSE(Distribution(std::vector<float>{NAN}, 2).has_histogram());
  EXPECT_EQ(Distribution(std::vector<float>(4, 1), 8).histogram().bucket_count, 1U);
}

RC_GTEST_PROP(Bar, NeverFillsTheLastColumn, (bool color, bool unicode, double loss)) {
  const progress::Style style{*rc::gen::inRange<size_t>(1, 200), color, unicode};
  const int64_t total = int64_t{1} << *rc::gen::inRange(0, 40);
  const progress::Task task{.label = "train",
                            .done = *rc::gen::inRange<int64_t>(0, total + 1),
                            .total = total,
                            .rate = std::pow(10, *rc::gen::inRange(-4, 6)),
                            .loss = loss,
                            .has_loss = true};
  RC_ASSERT(progress::columns(bar_line(task, style)) < style.width);
}

TEST(Bar, EstimatesFromTheRecentPace) {
  progress::StepRate pace;
  for (int second = 0; second <= 200; ++second) {
    pace.observe(second, second < 100 ? second : 100 + 4 * (second - 100));
  }
  EXPECT_EQ(
      progress::plain_line(
          {.label = "train", .done = 500, .total = 400'500, .seconds = 200, .rate = pace.rate()}),
      "train 0%  500/400500  1d 3:46:40 left  4.00 steps/s  3:20 elapsed");
}

}  // namespace
}  // namespace trainhost

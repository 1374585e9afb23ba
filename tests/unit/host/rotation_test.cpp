// Which checkpoints save_total_limit deletes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.hpp"
#include "host/checkpoint/store.hpp"

namespace trainhost {
namespace {

using testing::ElementsAre;

class Rotation : public testing::Test {
 protected:
  Rotation() { folder_.claim(); }
  ~Rotation() override { fs::remove_all(folder_.path()); }

  CheckpointStore with_limit(int64_t limit, int64_t resumed_step = -1) {
    return {folder_, holds_, "run", 0, resumed_step, limit, false};
  }
  static void save(CheckpointStore& store, int64_t step, int64_t best_step = -1,
                   bool keep = false) {
    store.publish({step,
                   keep,
                   best_step,
                   true,
                   true,
                   true,
                   {OutputFile::of_text(weights_name, std::to_string(step))}},
                  false);
  }
  [[nodiscard]] std::vector<int64_t> steps() const { return folder_.checkpoint_steps(); }

  RunFolder folder_{testing::TempDir() + "rotation-" + random_hex(8)};
  Holds holds_;
};

TEST_F(Rotation, KeepsTheNewestAndCountsTheBest) {
  CheckpointStore store = with_limit(3);
  for (int step = 1; step <= 6; ++step) save(store, step, std::min(step, 2));
  EXPECT_THAT(steps(), ElementsAre(2, 5, 6));
  EXPECT_EQ(read_file(folder_.checkpoint(6) / best_weights_name), "2");
}

TEST_F(Rotation, ALimitOfOneKeepsTheNewestUntilTheRunIsOver) {
  CheckpointStore store = with_limit(1);
  for (int step = 1; step <= 3; ++step) save(store, step, 1);
  EXPECT_THAT(steps(), ElementsAre(1, 3));
  store.rotate(1, true);
  EXPECT_THAT(steps(), ElementsAre(1));
}

TEST_F(Rotation, AKeptCheckpointIsOutsideTheLimitAfterAResumeToo) {
  {
    CheckpointStore store = with_limit(1);
    save(store, 1, -1, true);
    save(store, 2);
  }
  CheckpointStore resumed = with_limit(1, 2);
  save(resumed, 3);
  EXPECT_THAT(steps(), ElementsAre(1, 3));
}

TEST_F(Rotation, AHeldCheckpointGoesOnceItIsReleased) {
  CheckpointStore store = with_limit(1);
  save(store, 1);
  holds_.hold(folder_.checkpoint(1) / "");
  for (const int step : {2, 3}) save(store, step);
  EXPECT_THAT(steps(), ElementsAre(1, 3));
  EXPECT_TRUE(holds_.release(folder_.checkpoint(1)));
  store.rotate(-1, false);
  EXPECT_THAT(steps(), ElementsAre(3));
}

TEST_F(Rotation, WithoutALimitNothingGoes) {
  CheckpointStore store = with_limit(0);
  for (int step = 1; step <= 3; ++step) save(store, step);
  store.rotate(-1, true);
  EXPECT_THAT(steps(), ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace trainhost

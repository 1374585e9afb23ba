#include "lib/tracking/send_queue.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <future>
#include <numeric>
#include <random>

#include "base/text.hpp"

namespace trainhost {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr Seconds ample{120};

std::string record_line(int64_t step) {
  return fmt::format(R"({{"kind":"metrics","time_ms":1,"step":{},"epoch":0,"metrics":{{"a":1}}}})",
                     step);
}

std::vector<int64_t> steps_below(int64_t end) {
  std::vector<int64_t> steps(end);
  std::iota(steps.begin(), steps.end(), 0);
  return steps;
}

/// Read it only after the queue has finished.
struct Service {
  std::vector<int64_t> steps;
  std::vector<std::string> files;
  int opened = 0;
  /// Runs before a batch is taken, and may throw.
  std::function<void(std::span<const Record>, const SenderContext&)> before_batch = [](auto,
                                                                                       auto&) {};
};

class FakeSender : public Sender {
 public:
  FakeSender(Service& service, SenderContext context)
      : service_(service), context_(std::move(context)) {}

  [[nodiscard]] std::string address() const override { return "fake"; }
  [[nodiscard]] size_t max_batch_values() const override { return 500; }
  Json open() override { return ++service_.opened; }
  void send_metrics(std::span<const Record> records, Json& /*state*/) override {
    EXPECT_LE(records.size(), max_batch_values());
    service_.before_batch(records, context_);
    for (const Record& record : records) service_.steps.push_back(record.step);
  }
  void send_files(const Record& /*record*/, const fs::path& folder, Json& /*state*/) override {
    if (read_file(folder / "weights") == "forbidden")
      throw http::RequestError(http::Response{.status = 403});
    service_.files.push_back(read_file(folder / "weights"));
  }
  void send_exit(const Record& /*record*/, Json& /*state*/) override {}

 private:
  Service& service_;
  SenderContext context_;
};

void hang(const SenderContext& context) {
  EXPECT_FALSE(http::sleep_for(ample, context.stop));
  throw Error("cancelled");
}

class QueueTest : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder_); }

  SendQueue::Settings settings(bool leftovers_only = false) {
    return {.folder = folder_ / "spools",
            .run = leftovers_only ? Json() : Json{{"id", "run"}},
            .make_sender =
                [this](const Json&, const SenderContext& context) {
                  return std::make_unique<FakeSender>(service_, context);
                },
            .context = {.log = [](uint32_t, const std::string&) {}},
            .send_interval = Seconds(0.001)};
  }

  /// Leaves a spool with these lines.
  void leave(const std::vector<std::string>& lines) {
    const auto spool = Spool::create(folder_ / "spools", {{"id", "run"}});
    for (const std::string& line : lines) spool->append(line);
    spool->sync();
  }

  fs::path folder_ = fs::temp_directory_path() / ("trainhost-" + random_hex(12));
  Service service_;
};

TEST_F(QueueTest, DeliversOnceAndInOrderWhileBothThreadsAreBusy) {
  int batches = 0;
  service_.before_batch = [&](auto, auto&) {
    if (++batches % 20 == 3) throw Error("a passing fault");
  };
  SendQueue queue(settings());
  for (const int64_t step : steps_below(20'000)) {
    queue.push(record_line(step));
    if (step % 2000 == 0) queue.sync();
  }
  EXPECT_FALSE(queue.finish(ample).spools_remain);
  EXPECT_EQ(service_.steps, steps_below(20'000));
  EXPECT_FALSE(fs::exists(folder_ / "spools"));
}

TEST_F(QueueTest, OverflowsToDiskWhileTheServiceHangsAndALaterQueueGoesOn) {
  std::promise<void> hanging;
  service_.before_batch = [&](std::span<const Record> records, const SenderContext& context) {
    if (records.back().step < 700) return;
    hanging.set_value();
    hang(context);
  };
  {
    SendQueue queue(settings());
    uint64_t bytes = 0;
    for (const int64_t step : steps_below(10'000)) {
      queue.push(record_line(step));
      bytes += record_line(step).size() + 1;
    }
    hanging.get_future().wait();
    EXPECT_GE(fs::file_size(folder_ / "spools/000001/records.jsonl"),
              bytes - Spool::spill_bytes - 100);
    const SendQueue::Outcome outcome = queue.finish(Seconds(0));
    EXPECT_EQ(outcome.sent + outcome.unsent, 10'000);
    EXPECT_GT(outcome.sent, 0);
  }
  service_.before_batch = [](auto, auto&) {};
  EXPECT_FALSE(SendQueue(settings(true)).finish(ample).spools_remain);
  EXPECT_EQ(service_.steps, steps_below(10'000));
  EXPECT_EQ(service_.opened, 1);
}

TEST_F(QueueTest, LosesNothingWhereverItIsStopped) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same test each time
  int64_t step = 0;
  for (int attempt = 0; attempt < 30; ++attempt) {
    SendQueue queue(settings());
    for (auto count = random() % 800; count > 0; --count) queue.push(record_line(step++));
    queue.finish(Seconds(random() % 20 / 1000.0));
  }
  SendQueue(settings(true)).finish(ample);
  EXPECT_EQ(service_.steps, steps_below(step));
}

TEST_F(QueueTest, SetsAsideOnlyRefusedAndDamagedRecords) {
  service_.before_batch = [](std::span<const Record> records, auto&) {
    if (records.front().step <= 2 && records.back().step >= 2) throw RejectedError("not that one");
  };
  leave({record_line(0), "{]", record_line(1), record_line(2), record_line(3), record_line(4)});
  SendQueue queue(settings(true));
  EXPECT_EQ(queue.finish(ample).refused, 2);
  EXPECT_THAT(service_.steps, ElementsAre(0, 1, 3, 4));
  EXPECT_EQ(read_file(queue.refused_file()), "{]\n" + record_line(2) + "\n");
}

TEST_F(QueueTest, ALeftoverThatIsForbiddenDoesNotHoldUpTheRun) {
  service_.before_batch = [](std::span<const Record> records, auto&) {
    if (records.front().step == 0) throw http::RequestError(http::Response{.status = 403});
  };
  leave({record_line(0)});
  SendQueue queue(settings());
  queue.push(record_line(1));
  EXPECT_EQ(queue.finish(ample).unsent, 1);
  EXPECT_THAT(service_.steps, ElementsAre(1));
}

TEST_F(QueueTest, ALeftoverUploadThatIsForbiddenDoesNotHoldUpTheRuns) {
  const trainhost_state state{};
  const trainhost_event raw{.state = &state};
  trainhost_control control{};
  const auto attempt = [&](const char* weights, Seconds deadline) {
    SendQueue queue(settings());
    write_file_atomically(folder_ / "weights", weights);
    queue.push_files(Event(raw, control), "checkpoint", {folder_ / "weights"});
    return queue.finish(deadline).unsent_uploads;
  };
  EXPECT_EQ(attempt("forbidden", Seconds(0)), 1);
  EXPECT_EQ(attempt("allowed", ample), 1);
  EXPECT_THAT(service_.files, ElementsAre("allowed"));
}

TEST_F(QueueTest, FilesKeepTheirSubfolders) {
  fs::create_directories(folder_ / "model/chat");
  for (const char* name : {"chat/a", "chat.json"})
    write_file_atomically(folder_ / "model" / name, name);
  link_files(list_files(folder_ / "model", true), folder_ / "kept");
  // In the order of their names as text, on which a W&B artifact's digest depends.
  EXPECT_THAT(list_files(folder_ / "kept", true),
              ElementsAre(folder_ / "kept/chat.json", folder_ / "kept/chat/a"));
  EXPECT_THAT(list_files(folder_ / "kept"), ElementsAre(folder_ / "kept/chat.json"));
}

TEST_F(QueueTest, ALeftoverKeepsItsPlaceWhileTheKeyIsRejected) {
  int tries = 0;
  service_.before_batch = [&](auto, auto&) {
    if (++tries <= 3) throw http::RequestError(http::Response{.status = 401});
  };
  leave({record_line(0)});
  SendQueue queue(settings());
  queue.push(record_line(1));
  EXPECT_FALSE(queue.finish(ample).spools_remain);
  EXPECT_THAT(service_.steps, ElementsAre(0, 1));
}

TEST_F(QueueTest, LeavesALiveSpoolAndANewerFormatAlone) {
  const auto live = Spool::create(folder_ / "spools", {{"id", "run"}});
  live->append(record_line(0));
  live->sync();
  leave({record_line(1)});
  write_file_atomically(folder_ / "spools/000002/run.json", R"({"format": 3})");
  EXPECT_THAT(SendQueue(settings(true)).finish(ample).error, HasSubstr("newer trainhost"));
  EXPECT_TRUE(service_.steps.empty());
  EXPECT_EQ(Spool::list(folder_ / "spools").size(), 2);
}

TEST_F(QueueTest, ReadsFormat1) {
  const fs::path spool = folder_ / "spools/000007";
  fs::create_directories(spool / "waiting-1");
  write_file_atomically(spool / "waiting-1/weights", "w");
  write_file_atomically(spool / "run.json", R"({"format":1,"run":{"id":"run"}})");
  write_file_atomically(
      spool / "progress.json",
      R"({"delivered_bytes":5,"state":{"address":"fake","corrections":{},"sender":1}})");
  write_file_atomically(spool / "records.jsonl", R"(sent
{"kind":"metrics","time_ms":1,"step":5,"epoch":0.5,"metrics":{"a":"NaN","h":{"counts":[1],"min":0,"max":1}}}
{"kind":"files","time_ms":1,"step":5,"epoch":0.5,"attachment":1,"name":"checkpoint-5"}
{"kind":"exit","time_ms":1,"step":5,"epoch":0.5,"exit_code":0,"exit_reason":1,"message":""}
{"kind":"met)");
  EXPECT_EQ(SendQueue(settings(true)).finish(ample).sent, 3);
  EXPECT_THAT(service_.files, ElementsAre("w"));
  EXPECT_EQ(service_.opened, 0);
}

TEST_F(QueueTest, SkipsOlderFilesButNeverTheNewest) {
  SendQueue::Settings tight = settings();
  tight.context.max_waiting_file_bytes = 0;
  SendQueue queue(tight);
  const trainhost_state state{};
  const trainhost_event raw{.state = &state};
  trainhost_control control{};
  for (int number = 10; number < 60; ++number) {
    write_file_atomically(folder_ / "weights", std::to_string(number));
    queue.push_files(Event(raw, control), "checkpoint", {folder_ / "weights"});
  }
  EXPECT_FALSE(queue.finish(ample).spools_remain);
  EXPECT_TRUE(std::ranges::is_sorted(service_.files));
  EXPECT_EQ(service_.files.back(), "59");
}

TEST_F(QueueTest, SendsFromMemoryWhenTheDiskTakesNoMore) {
  SendQueue queue(settings());
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const rlimit small{.rlim_cur = 1000, .rlim_max = before.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, &small);
  for (const int64_t step : steps_below(3000)) queue.push(record_line(step));
  const SendQueue::Outcome outcome = queue.finish(ample);
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_FALSE(outcome.spools_remain);
  EXPECT_EQ(service_.steps, steps_below(3000));
}

}  // namespace
}  // namespace trainhost

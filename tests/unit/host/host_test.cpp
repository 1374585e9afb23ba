// Seeded properties of the host's pure parts.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>

#include "base/manifest.hpp"
#include "base/safetensors.hpp"
#include "base/spill.hpp"
#include "base/system_limits.hpp"
#include "base/text.hpp"
#include "host/loop/history.hpp"
#include "host/loop/progress.hpp"
#include "host/plugins/control.hpp"

namespace trainhost {
namespace {

using rc::gen::inRange;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Control, MergeIsTheFormulaInAnyOrder) {
  EXPECT_TRUE(rc::check([](std::vector<std::pair<uint8_t, uint8_t>> answers) {
    uint32_t requests = 0;
    uint32_t vetoes = 0;
    for (const auto& [request, veto] : answers) {
      requests |= request;
      vetoes |= veto;
    }
    for (int order = 0; order < 3; ++order) {
      Control merged;
      for (const auto& [request, veto] : answers) merged.merge({request, veto});
      for (uint32_t flag = 1; flag < 256; flag <<= 1)
        RC_ASSERT(merged.wants(flag) == ((requests & ~vetoes & flag) != 0));
      order == 0 ? std::reverse(answers.begin(), answers.end())
                 : std::sort(answers.begin(), answers.end());
    }
  }));
}

TEST(Progress, KeepsEveryBitAndNonFiniteNumbers) {
  EXPECT_TRUE(rc::check([](double sum, int64_t step) {
    Progress progress{.global_step = step, .window_loss_sum = sum, .grad_norm = INFINITY};
    const Progress read = Progress::from_json(Json::parse(dump_json(progress.to_json())));
    RC_ASSERT(read.global_step == step && read.window_loss_sum == sum);
    RC_ASSERT(std::isinf(read.grad_norm) && std::isnan(read.best_metric));
  }));
}

TEST(Manifest, RoundTripsAndNoticesAnyChangedCharacter) {
  EXPECT_TRUE(rc::check([](uint64_t size, uint32_t crc, bool keep) {
    const Manifest manifest{"0123", *inRange(0, 1'000'000), keep, {{"a.bin", {size, crc}}}};
    std::string text = manifest.to_text();
    const Manifest read = Manifest::parse(text, "m");
    RC_ASSERT(read.files == manifest.files && read.keep == keep &&
              read.global_step == manifest.global_step);
    char& victim = text[*inRange<size_t>(0, text.size())];
    RC_PRE(victim != ' ' && victim != '\n');
    victim ^= 1;
    RC_ASSERT_THROWS_AS(Manifest::parse(text, "m"), InputError);
  }));
}

TEST(Manifest, NoNameLeadsOutOfTheFolder) {
  for (const char* name : {"../x", "/etc/x", "a/b", "..", ""}) {
    const std::string text = Manifest{"0", 1, false, {{name, {}}}}.to_text();
    EXPECT_THAT([&] { Manifest::parse(text, "m"); },
                ThrowsMessage<InputError>(HasSubstr("no file in its folder")));
  }
}

TEST(Safetensors, RoundTripsAndRefusesAnyTruncation) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& contents) {
    std::vector<StoredTensor> tensors;
    std::string data;
    for (const std::string& bytes : contents) {
      tensors.push_back({std::to_string(1000 + tensors.size()), "U8", {std::ssize(bytes)}, bytes});
      data += bytes;
    }
    const std::string file = safetensors_header(tensors) + data;
    const std::vector<StoredTensor> read = parse_safetensors(file, "f");
    RC_ASSERT(read.size() == tensors.size());
    for (const StoredTensor& each : read)
      RC_ASSERT(each.bytes == contents.at(std::stoi(each.name) - 1000));
    RC_ASSERT_THROWS_AS(parse_safetensors(file.substr(0, *inRange<size_t>(0, file.size())), "f"),
                        InputError);
  }));
}

TEST(CpuQuota, IsTheLeastOfAGroupAndThoseAboveIt) {
  const fs::path root = fs::path(testing::TempDir()) / ("quota-" + std::to_string(::getpid()));
  const auto write = [&](const char* path, const char* text) {
    OutputFile::of_text(path, text).write_into(root);
  };
  write("proc/self/cgroup", "0::/job/task\n");
  write("sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root), INFINITY);
  write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root), 2.5);
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(cpu_quota(root), 1);
  fs::remove_all(root);
}

TEST(History, CheckpointsShareOlderRecordsAndLoseNone) {
  History history(testing::TempDir());
  std::set<std::string> written;
  size_t bytes = 0;
  for (int step = 1; step <= 30'000; ++step) {
    history.append({{"step", step}});
    if (step % 10 != 0) continue;
    const std::vector<OutputFile> files = history.checkpoint_files({{"epoch", 1}}, 1000);
    ASSERT_LT(files.size(), 12U);
    for (const OutputFile& file : files) {
      if (&file == files.data() || written.insert(file.name).second) bytes += file.bytes().size();
    }
    if (step % 7500 != 0) continue;
    int expected = 0;
    for (const OutputFile& file : std::span(files).subspan(1)) {
      for (const Json& record : Json::parse(file.bytes())) ASSERT_EQ(record["step"], ++expected);
    }
    const Json state = Json::parse(files[0].bytes());
    for (const Json& record : state["log_history"]) ASSERT_EQ(record["step"], ++expected);
    ASSERT_EQ(expected, step);
  }
  EXPECT_LT(bytes, 20 * history.trainer_state({{"epoch", 1}}).bytes().size());
}

TEST(History, IsWholeAfterSpillingAndASnapshotStaysAsItWas) {
  History history(testing::TempDir());
  for (int step = 0; step < 50'000; ++step) history.append({{"step", step}});
  const OutputFile snapshot = history.trainer_state({{"epoch", 1}});
  for (int step = 0; step < 50'000; ++step) history.append({{"later", step}});
  const Json state = Json::parse(snapshot.bytes());
  ASSERT_EQ(state["log_history"].size(), 50'000U);
  for (int step = 0; step < 50'000; ++step) ASSERT_EQ(state["log_history"][step]["step"], step);
}

TEST(Spill, KeepsEveryByteInMemoryInItsFileOrWhereItCannotWrite) {
  const std::pair<fs::path, size_t> cases[] = {{testing::TempDir(), 1 << 20},
                                               {fs::path(testing::TempDir()) / "not/there", 100},
                                               {"/proc", 100}};
  for (const auto& [folder, most] : cases) {
    Spill spill(folder, most);
    std::string expected;
    for (int i = 0; i < 1000; ++i) {
      spill.append(std::to_string(i));
      expected += std::to_string(i);
    }
    std::string part(expected.size() - 7, ' ');
    spill.read(5, part);
    EXPECT_EQ(part, expected.substr(5, part.size()));
    EXPECT_EQ(std::move(spill).finish().bytes, expected);
  }
  EXPECT_FALSE(fs::exists(cases[1].first));
}

TEST(Utf16, MayBeCutAnywhere) {
  using namespace std::literals;
  const std::string_view bytes = "a\0\n\0\x3D\xD8\x00\xDE\xE9\0"sv;
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    Utf16Decoder decoder = Utf16Decoder::for_start(bytes, "f").value();
    const std::string start = decoder.decode(bytes.substr(0, cut));
    EXPECT_EQ(start + decoder.decode(bytes.substr(cut)), "a\n\U0001F600é");
    decoder.finish();
  }
  EXPECT_THAT(
      [&] { decode_text(bytes.substr(0, 6), "f"); },
      ThrowsMessage<InputError>(HasSubstr("f, line 2: its UTF-16 has half of a surrogate")));
}

TEST(Json, NamesThePlaceAndNeverQuotesTheInput) {
  EXPECT_THAT(
      [] { parse_json("{\n \"a\": 1,\n \"a\": 2}", "f"); },
      ThrowsMessage<InputError>(HasSubstr("f, line 3, column 2: the key \"a\" is given twice")));
  EXPECT_THAT([] { parse_json(std::string(100'000, '['), "f"); },
              ThrowsMessage<InputError>(HasSubstr("64 levels")));
  EXPECT_THAT([] { parse_json("{\"key\": \"hunter2\n\"}", "f"); },
              ThrowsMessage<InputError>(testing::Not(HasSubstr("hunter2"))));
}

}  // namespace
}  // namespace trainhost

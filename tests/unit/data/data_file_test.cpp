#include "lib/rows/data_file.hpp"

#include <fstream>

#include "base/text.hpp"
#include "tests/unit/data/helpers.hpp"

namespace trainhost {
namespace {

/// Each read runs `meanwhile`, and then looks at the file's last byte.
class LastByte : public Dataset {
 public:
  LastByte(std::shared_ptr<DataFile> file, const std::function<void()>& meanwhile, char& seen)
      : file_(std::move(file)), meanwhile_(meanwhile), seen_(seen) {}
  [[nodiscard]] int64_t size() const override { return 1; }
  void read(std::span<const int64_t> /*indices*/, const BatchWriter& /*batch*/) override {
    if (meanwhile_) meanwhile_();
    seen_ = file_->bytes().back();
  }

 private:
  std::shared_ptr<DataFile> file_;
  const std::function<void()>& meanwhile_;
  char& seen_;
};

class WatchedFile : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directory(folder);
    std::ofstream(path) << std::string(size, 'a');
    rows = open_watched([&](DataFiles& files) {
      return std::make_unique<LastByte>(files.map(path), meanwhile, seen);
    });
  }
  void TearDown() override { fs::remove_all(folder); }

  char read() {
    rows->read({}, BatchWriter(nullptr));
    return seen;
  }

  static constexpr size_t size = 1 << 18;
  const fs::path folder = fs::path(testing::TempDir()) / random_hex(12);
  const fs::path path = folder / "rows.bin";
  std::function<void()> meanwhile;
  char seen = 0;
  std::unique_ptr<Dataset> rows;
};

TEST_F(WatchedFile, MayBeCutShortInTheMiddleOfARead) {
  struct sigaction before{};
  struct sigaction after{};
  ::sigaction(SIGBUS, nullptr, &before);
  meanwhile = [&] { fs::resize_file(path, 0); };
  EXPECT_THAT([&] { read(); }, is_refused_with("rows.bin was rewritten or cut short"));
  ::sigaction(SIGBUS, nullptr, &after);
  EXPECT_EQ(after.sa_sigaction, before.sa_sigaction);
}

TEST_F(WatchedFile, MayBeCutShortWhileItIsOpened) {
  const auto open = [&](DataFiles& files) -> std::unique_ptr<Dataset> {
    const std::shared_ptr<DataFile> file = files.map(path);
    fs::resize_file(path, 0);
    throw InputError(std::string("a bad byte: ") + file->bytes().back());
  };
  EXPECT_THAT([&] { open_watched(open); }, is_refused_with("rows.bin was rewritten or cut short"));
}

TEST_F(WatchedFile, ABytesChangeIsFoundThoughTheTimeIsSetBack) {
  const fs::file_time_type time = fs::last_write_time(path);
  fs::last_write_time(path, time - std::chrono::hours(1));
  EXPECT_EQ(read(), 'a');
  std::fstream(path).seekp(size / 2) << 'b';
  fs::last_write_time(path, time);
  EXPECT_THAT([&] { read(); }, is_refused_with("rows.bin was rewritten"));
}

TEST_F(WatchedFile, AppendingReplacingAndDeletingAreHarmless) {
  std::ofstream(path, std::ios::app) << 'b';
  EXPECT_EQ(read(), 'a');
  write_file_atomically(path, "b");
  EXPECT_EQ(read(), 'a');
  fs::remove(path);
  EXPECT_EQ(read(), 'a');
}

}  // namespace
}  // namespace trainhost

#include "lib/rows/data_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/manifest.hpp"

namespace trainhost {
namespace {

std::vector<DataFile*> open_files;

}  // namespace

/// While one lives, a DataFile that faults is replaced by zeros and marked as lost. It is set for
/// each read and not once, because SIGBUS belongs to the host, which sets its handler again.
class TruncationTrap {
 public:
  TruncationTrap() {
    if (depth++ > 0) return;
    struct sigaction action{};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &earlier);
  }
  TruncationTrap(const TruncationTrap&) = delete;
  TruncationTrap& operator=(const TruncationTrap&) = delete;
  ~TruncationTrap() {
    if (--depth == 0) ::sigaction(SIGBUS, &earlier, nullptr);
  }

 private:
  static void on_fault(int signal, siginfo_t* fault, void* /*context*/) {
    for (DataFile* file : open_files) {
      char* start = const_cast<char*>(file->bytes().data());
      const size_t size = file->bytes().size();
      const uintptr_t offset =
          reinterpret_cast<uintptr_t>(fault->si_addr) - reinterpret_cast<uintptr_t>(start);
      if (offset >= size) continue;
      file->is_lost_ = 1;
      constexpr int zeros = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
      if (::mmap(start, size, PROT_READ, zeros, -1, 0) != MAP_FAILED) return;
    }
    ::sigaction(signal, &earlier, nullptr);
    ::raise(signal);
  }

  static inline int depth = 0;
  static inline struct sigaction earlier{};
};

DataFile::DataFile(const fs::path& path)
    : path_(path),
      mapped_(path),
      descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_.get() < 0) throw_system_error("read", path);
  stamp_ = read_stamp();
  open_files.push_back(this);
  const TruncationTrap trap;
  checksum_ = read_checksum();
}

DataFile::~DataFile() { std::erase(open_files, this); }

DataFile::Stamp DataFile::read_stamp() const {
  struct stat status{};
  if (::fstat(descriptor_.get(), &status) != 0) return {};
  return {status.st_size, {status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

uint32_t DataFile::read_checksum() const {
  constexpr size_t piece_bytes = size_t{4} << 20;
  Fingerprint print;
  for (size_t at = 0; at < bytes().size(); at += piece_bytes) {
    const std::string_view piece = bytes().substr(at, piece_bytes);
    print.extend(piece);
    evict(piece);
  }
  return print.crc32c;
}

/// Renaming, deleting and touching a file all move its change time, so the bytes decide.
bool DataFile::has_same_bytes() {
  if (descriptor_.get() < 0) return true;
  if (const Stamp now = read_stamp(); now != stamp_) {
    stamp_ = now;
    // A write moves the time first, and its bytes arrive later.
    suspect_until_ = Clock::now() + std::chrono::seconds(1);
  }
  if (!suspect_until_) return true;
  if (Clock::now() > *suspect_until_) suspect_until_.reset();
  const TruncationTrap trap;
  return stamp_.size >= std::ssize(bytes()) && read_checksum() == checksum_;
}

void DataFile::require_unchanged() {
  if (is_lost_ == 0 && !has_same_bytes()) is_lost_ = 1;
  if (is_lost_ == 0) return;
  throw input_error(
      "{} was rewritten or cut short while the run was reading it. Put it back, and run again",
      path_.string());
}

namespace {

/// A changed file explains whatever else went wrong, so it is reported first.
template <class Read>
void read_watched(const DataFiles& files, const Read& read) {
  const TruncationTrap trap;
  const auto check = [&] {
    for (const std::shared_ptr<DataFile>& file : files.all) file->require_unchanged();
  };
  try {
    read();
  } catch (const std::exception&) {
    check();
    throw;
  }
  check();
}

class WatchedRows final : public Dataset {
 public:
  WatchedRows(std::unique_ptr<Dataset> rows, DataFiles files)
      : rows_(std::move(rows)), files_(std::move(files)) {}

  [[nodiscard]] int64_t size() const override { return rows_->size(); }
  [[nodiscard]] std::string describe() const override { return rows_->describe(); }
  void read(std::span<const int64_t> indices, const BatchWriter& batch) override {
    read_watched(files_, [&] { rows_->read(indices, batch); });
  }

 private:
  std::unique_ptr<Dataset> rows_;
  DataFiles files_;
};

}  // namespace

std::unique_ptr<Dataset> open_watched(
    const std::function<std::unique_ptr<Dataset>(DataFiles&)>& open) {
  DataFiles files;
  std::unique_ptr<Dataset> rows;
  read_watched(files, [&] { rows = open(files); });
  std::erase_if(files.all, [](const auto& file) { return file.use_count() == 1; });
  if (files.all.empty()) return rows;
  return std::make_unique<WatchedRows>(std::move(rows), std::move(files));
}

}  // namespace trainhost

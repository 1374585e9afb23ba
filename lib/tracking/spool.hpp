// One attempt's records that a service has not yet taken. It is a folder:
//   run.json        {"format", "run"}: which run they belong to, and its settings
//   records.jsonl   the records; the process that uses the spool holds a lock on this file
//   progress.json   how many of its bytes are delivered, and the sender's state at that point
//   waiting-N/, sending-N/   attached files
//   upload-N.json   the job of uploading the files N: their record, the run and the sender's state
//   upload-media-N.json   the same for the media record N, which holds its content
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost {

/// One thread writes and another reads. The newest records wait in memory, so that most calls of
/// `append` make no system call; the reader sees them all the same.
class Spool {
 public:
  static constexpr int format = 2;  ///< 1 had no media records, and is still read
  static constexpr size_t spill_bytes = size_t{64} << 10;
  /// How much may wait in memory while the disk takes nothing.
  static constexpr size_t max_memory_bytes = size_t{16} << 20;

  /// The spools in `parent`, oldest first.
  static std::vector<fs::path> list(const fs::path& parent);
  /// Deletes what a kill left of delivered spools and files in `parent`.
  static void finish_discarding(const fs::path& parent);
  static std::unique_ptr<Spool> create(const fs::path& parent, const Json& run);
  /// Null if a running process has it. Throws InputError if it cannot be read.
  static std::unique_ptr<Spool> claim(const fs::path& folder);

  [[nodiscard]] const fs::path& folder() const { return folder_; }

  // The writer's side.
  /// Throws, and drops the record, only if both the disk and the memory are full.
  void append(std::string_view line);
  /// Makes all so far survive a crash or a power cut.
  void sync();
  /// Keeps the files as they are now, whatever becomes of their names.
  void attach(int64_t number, const std::vector<fs::path>& files);
  /// Whether it waits or is being sent.
  [[nodiscard]] bool has_attachment(int64_t number) const;
  [[nodiscard]] bool attachment_waits(int64_t number) const;
  /// False if the reader has already taken it.
  bool withdraw(int64_t number);

  // The reader's side.
  [[nodiscard]] const Json& run() const { return run_; }
  [[nodiscard]] const Json& state() const { return state_; }
  /// Whole lines from the first undelivered one: about `bytes` of them, or one longer line.
  std::string peek(size_t bytes);
  [[nodiscard]] uint64_t bytes_left() const;
  /// Marks more bytes as delivered. If that cannot be noted on disk it throws, but still counts.
  void advance(uint64_t bytes, Json state);
  /// The attachment's folder, now safe from `withdraw`. It does not exist if that came first.
  fs::path take_attachment(int64_t number);
  /// Lets a taken attachment wait again.
  void put_back(int64_t number);
  [[nodiscard]] uint64_t count_records() { return count_records_from(0); }
  [[nodiscard]] uint64_t count_records_left() { return count_records_from(delivered_); }
  /// Removes a taken attachment; a crash cannot leave half of it in sight.
  void discard(const fs::path& folder) const;
  void remove();

 private:
  Spool(fs::path folder, FileDescriptor records);
  bool spill();
  uint64_t count_records_from(uint64_t offset);
  std::string read(uint64_t offset, size_t size);
  [[nodiscard]] fs::path attachment(std::string_view stage, int64_t number) const;

  fs::path folder_;
  FileDescriptor records_;
  Json run_;
  Json state_;
  uint64_t delivered_ = 0;

  mutable std::mutex mutex_;  ///< guards the two below; never held over a sync or a request
  uint64_t on_disk_ = 0;
  std::string in_memory_;
};

/// Hard links where the file system has them, else copies. Files that lie in subfolders of the
/// topmost one's folder keep those.
void link_files(const std::vector<fs::path>& files, const fs::path& folder);
/// The regular files in a folder, sorted by their paths as text.
std::vector<fs::path> list_files(const fs::path& folder, bool recursive = false);
/// Deletes what kills during write_file_atomically have left beside `file`.
void remove_partial_writes(const fs::path& file);

}  // namespace trainhost

#include "lib/tracking/spool.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/http/file.hpp"

namespace trainhost {
namespace {

constexpr size_t name_digits = 6;
constexpr const char* records_name = "records.jsonl";
constexpr const char* discarded_prefix = ".sent-";

/// Not valid if another process holds the lock. A file system without locks counts as unlocked.
FileDescriptor open_locked(const fs::path& path, int flags) {
  FileDescriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0666));
  if (file.get() < 0) throw_system_error("open", path);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return FileDescriptor();
  return file;
}

}  // namespace

Spool::Spool(fs::path folder, FileDescriptor records)
    : folder_(std::move(folder)), records_(std::move(records)) {}

std::vector<fs::path> Spool::list(const fs::path& parent) {
  std::vector<fs::path> folders;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(parent, missing)) {
    const std::string name = entry.path().filename();
    if (name.size() == name_digits && name.find_first_not_of("0123456789") == std::string::npos) {
      folders.push_back(entry.path());
    }
  }
  std::ranges::sort(folders);
  return folders;
}

void Spool::finish_discarding(const fs::path& parent) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (entry.path().filename().string().starts_with(discarded_prefix))
      fs::remove_all(entry, ignored);
  }
}

std::unique_ptr<Spool> Spool::create(const fs::path& parent, const Json& run) {
  // It gets its number once it is whole and locked, so that nobody claims it too early.
  const fs::path draft = parent / (".new-" + random_hex(8));
  fs::create_directories(draft);
  std::unique_ptr<Spool> spool(new Spool(draft, open_locked(draft / records_name, O_CREAT)));
  spool->run_ = run;
  write_file_atomically(draft / "run.json", dump_json({{"format", format}, {"run", run}}));
  const std::vector<fs::path> older = list(parent);
  for (int number = older.empty() ? 1 : std::stoi(older.back().filename()) + 1;; ++number) {
    spool->folder_ = parent / fmt::format("{:0{}}", number, name_digits);
    if (::rename(draft.c_str(), spool->folder_.c_str()) == 0) break;
    if (errno != ENOTEMPTY && errno != EEXIST) throw_system_error("create", spool->folder_);
  }
  sync_directory(parent);
  return spool;
}

std::unique_ptr<Spool> Spool::claim(const fs::path& folder) try {
  const Json header = read_json_file(folder / "run.json");
  if (header.at("format") != format && header.at("format") != 1) {
    throw input_error("{} has format {}, from a newer trainhost; send it with that one",
                      folder.string(), header.at("format").dump());
  }
  FileDescriptor records = open_locked(folder / records_name, 0);
  if (records.get() < 0) return nullptr;
  std::unique_ptr<Spool> spool(new Spool(folder, std::move(records)));
  spool->run_ = header.at("run").get<Json::object_t>();
  // A crash can leave half a line at the end.
  const MappedFile lines(folder / records_name);
  spool->on_disk_ = lines.bytes().rfind('\n') + 1;
  if (fs::exists(folder / "progress.json")) {
    const Json progress = read_json_file(folder / "progress.json");
    // Records that were sent straight from memory never reached the file.
    spool->delivered_ = std::min(progress.at("delivered_bytes").get<uint64_t>(), spool->on_disk_);
    spool->state_ = progress.at("state");
  }
  return spool;
} catch (const Json::exception& error) {
  throw input_error("{} is damaged: {}", folder.string(), error.what());
}

bool Spool::spill() {
  while (!in_memory_.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(
        ::pwrite(records_.get(), in_memory_.data(), in_memory_.size(), on_disk_));
    if (written <= 0) return false;
    on_disk_ += written;
    in_memory_.erase(0, written);
  }
  return true;
}

void Spool::append(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (in_memory_.size() >= spill_bytes && !spill() && in_memory_.size() >= max_memory_bytes) {
    throw_system_error("keep a record in", folder_);
  }
  (in_memory_ += line) += '\n';
}

void Spool::sync() {
  if (const std::lock_guard lock(mutex_); !spill()) throw_system_error("write to", folder_);
  if (::fdatasync(records_.get()) != 0) throw_system_error("sync", folder_);
}

std::string Spool::read(uint64_t offset, size_t size) {
  std::string from_memory;
  if (const std::lock_guard lock(mutex_); !spill() && offset + size > on_disk_) {
    const uint64_t start = std::max(offset, on_disk_);
    from_memory = in_memory_.substr(start - on_disk_, offset + size - start);
    size = start - offset;
  }
  std::string from_disk;
  http::FileRange{records_.get(), offset, size, folder_ / records_name}.read(
      [&](std::string_view chunk) { from_disk += chunk; });
  return from_disk + from_memory;
}

uint64_t Spool::bytes_left() const {
  const std::lock_guard lock(mutex_);
  return on_disk_ + in_memory_.size() - delivered_;
}

std::string Spool::peek(size_t bytes) {
  for (const uint64_t left = bytes_left();; bytes *= 2) {
    std::string lines = read(delivered_, std::min<uint64_t>(bytes, left));
    lines.resize(lines.rfind('\n') + 1);
    if (!lines.empty() || bytes >= left) return lines;
  }
}

uint64_t Spool::count_records_from(uint64_t offset) {
  constexpr uint64_t piece = 1 << 20;
  uint64_t count = 0;
  for (const uint64_t end = delivered_ + bytes_left(); offset < end; offset += piece) {
    count += std::ranges::count(read(offset, std::min(piece, end - offset)), '\n');
  }
  return count;
}

void Spool::advance(uint64_t bytes, Json state) {
  delivered_ += bytes;
  state_ = std::move(state);
  write_file_atomically(folder_ / "progress.json",
                        dump_json({{"delivered_bytes", delivered_}, {"state", state_}}));
}

fs::path Spool::attachment(std::string_view stage, int64_t number) const {
  return folder_ / fmt::format("{}-{}", stage, number);
}

void Spool::attach(int64_t number, const std::vector<fs::path>& files) {
  link_files(files, attachment("waiting", number));
  sync_directory(folder_);
}

bool Spool::has_attachment(int64_t number) const {
  // The last look finds one that was put back between the first two.
  return attachment_waits(number) || fs::exists(attachment("sending", number)) ||
         attachment_waits(number);
}

bool Spool::attachment_waits(int64_t number) const {
  return fs::exists(attachment("waiting", number));
}

// The writer and the reader both begin with a rename, which only one of them can win.
bool Spool::withdraw(int64_t number) {
  const fs::path withdrawn = attachment("withdrawn", number);
  if (::rename(attachment("waiting", number).c_str(), withdrawn.c_str()) != 0) return false;
  fs::remove_all(withdrawn);
  return true;
}

fs::path Spool::take_attachment(int64_t number) {
  fs::path taken = attachment("sending", number);
  if (::rename(attachment("waiting", number).c_str(), taken.c_str()) != 0 && errno != ENOENT) {
    throw_system_error("create", taken);
  }
  return taken;
}

void Spool::put_back(int64_t number) {
  fs::rename(attachment("sending", number), attachment("waiting", number));
}

void Spool::discard(const fs::path& folder) const {
  const fs::path discarded = folder_.parent_path() / (discarded_prefix + random_hex(8));
  std::error_code ignored;
  fs::rename(folder, discarded, ignored);
  fs::remove_all(discarded, ignored);
}

void Spool::remove() {
  records_ = FileDescriptor();  // NFS keeps a folder for as long as a file in it is open
  discard(folder_);
}

void link_files(const std::vector<fs::path>& files, const fs::path& folder) {
  fs::remove_all(folder);
  fs::create_directories(folder);
  const auto depth = [](const fs::path& file) { return std::ranges::distance(file); };
  const auto topmost = std::ranges::min_element(files, {}, depth);
  for (const fs::path& file : files) {
    const fs::path target = folder / file.lexically_relative(topmost->parent_path());
    fs::create_directories(target.parent_path());
    if (::link(file.c_str(), target.c_str()) != 0) fs::copy_file(file, target);
  }
  sync_directory(folder);
}

std::vector<fs::path> list_files(const fs::path& folder, bool recursive) {
  std::vector<fs::path> files;
  fs::recursive_directory_iterator entries(folder);
  for (const fs::directory_entry& entry : entries) {
    if (!recursive) entries.disable_recursion_pending();
    if (entry.is_regular_file() && !entry.is_symlink()) files.push_back(entry.path());
  }
  std::ranges::sort(files, {}, &fs::path::native);
  return files;
}

void remove_partial_writes(const fs::path& file) {
  const std::string opening = fmt::format(".{}.", file.filename().string());
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(file.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(opening) && name.ends_with(".partial")) fs::remove(entry, ignored);
  }
}

}  // namespace trainhost

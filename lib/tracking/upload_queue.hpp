// Checkpoints, models and failed media on their way to a tracker. They have a thread of their own,
// so that a long or failing upload holds up neither metrics nor heartbeats.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "lib/tracking/sender.hpp"
#include "lib/tracking/spool.hpp"

namespace trainhost {

inline constexpr std::string_view job_prefix = "upload-";
inline constexpr std::string_view media_job_prefix = "upload-media-";

inline bool is_job_file(const fs::path& file) {
  return file.filename().string().starts_with(job_prefix);
}

class UploadQueue {
 public:
  UploadQueue(SenderFactory make_sender, SenderContext context)
      : make_sender_(std::move(make_sender)), context_(std::move(context)), worker_(context_.log) {
    context_.stop = worker_.stop_token();
  }

  /// The spools, oldest first, must outlive this. All but `own` are earlier attempts'.
  void start(std::vector<Spool*> spools, const Spool* own) {
    spools_ = std::move(spools);
    own_ = own;
    worker_.start([this] { return work(); });
  }

  /// On the training thread: keeps the files in the spool and returns their number there. Older
  /// ones that still wait are skipped while together they pass max_waiting_file_bytes.
  int64_t attach(Spool& spool, const std::string& name, const std::vector<fs::path>& files) {
    std::erase_if(waiting_,
                  [&](const Waiting& each) { return !spool.has_attachment(each.number); });
    Waiting newest{++attached_, name, 0};
    for (const fs::path& file : files) newest.bytes += fs::file_size(file);
    spool.attach(newest.number, files);

    uint64_t total = newest.bytes;
    for (const Waiting& each : waiting_) {
      if (spool.attachment_waits(each.number)) total += each.bytes;
    }
    for (const Waiting& older : waiting_) {
      // The final model does not replace the last checkpoint.
      if (name == final_model_name || total <= context_.max_waiting_file_bytes) break;
      if (!spool.withdraw(older.number)) continue;
      context_.log(TRAINHOST_LEVEL_WARNING,
                   fmt::format("uploads are more than max_backlog_gb behind: skipping {} in "
                               "favour of {}",
                               older.name, name));
      total -= std::min(total, older.bytes);
    }
    waiting_.push_back(std::move(newest));
    return attached_;
  }

  /// On the queue's thread, once the run exists: writes the job of a files or media record.
  void enqueue(const Spool& spool, const Json& run, const Json& state, const Record& record,
               std::string_view line) {
    const bool is_media = record.kind == Record::Kind::media;
    write_file_atomically(
        spool.folder() / fmt::format("{}{:09}.json", is_media ? media_job_prefix : job_prefix,
                                     is_media ? record.index : record.attachment),
        dump_json({{"run", run}, {"state", state}, {"record", line}}));
    worker_.wake();
  }

  [[nodiscard]] Worker& worker() { return worker_; }
  /// Read these once the worker has stopped.
  [[nodiscard]] uint64_t count_sent() const { return sent_; }
  [[nodiscard]] const std::string& postponed_error() const { return postponed_error_; }

  [[nodiscard]] static uint64_t count_left(const Spool& spool) {
    // A kill can leave files that no record names.
    if (spool.bytes_left() == 0 && std::ranges::none_of(list_files(spool.folder()), is_job_file))
      return 0;
    return std::ranges::count_if(
        fs::directory_iterator(spool.folder()), [](const fs::directory_entry& each) {
          return each.is_directory() ||
                 each.path().filename().string().starts_with(media_job_prefix);
        });
  }

 private:
  struct Waiting {
    int64_t number;
    std::string name;
    uint64_t bytes;
  };

  bool work() {
    for (Spool* spool : spools_) {
      for (const fs::path& job_file : list_files(spool->folder())) {
        if (!is_job_file(job_file) || postponed_.contains(job_file)) continue;
        const auto postpone = [&](const std::exception& error) {
          postponed_.insert(job_file);
          postponed_error_ = error.what();
        };
        try {
          send(*spool, job_file);
        } catch (const RejectedError& error) {
          postpone(error);
        } catch (const http::RequestError& error) {
          if (spool == own_ || error.affects_all_requests ||
              ++permanent_failures_ < max_permanent_failures)
            throw;
          postpone(error);
        } catch (const Json::exception& error) {
          postpone(error);
        }
        sender_.reset();
        permanent_failures_ = 0;
        return true;
      }
    }
    return false;
  }

  void send(Spool& spool, const fs::path& job_file) {
    Json details = Json::parse(read_file(job_file));
    const std::optional<Record> record = decode_record(details.at("record").get<std::string>());
    if (!record) throw RejectedError(job_file.string() + " is damaged");
    if (record->kind == Record::Kind::media) {
      send_media(*record, details);
    } else if (const fs::path folder = spool.take_attachment(record->attachment);
               fs::exists(folder)) {
      if (!sender_) sender_ = make_sender_(details.at("run"), context_);
      const auto warn = [&](const RejectedError& error) {
        context_.log(TRAINHOST_LEVEL_WARNING,
                     fmt::format("{} is not uploaded: {}", record->name, error.what()));
      };
      try {
        sender_->send_files(*record, folder, details.at("state"));
        ++sent_;
      } catch (const NoArtifactStoreError& error) {
        warn(error);
      } catch (const RejectedError& error) {  // such as a proxy's size limit, which can be raised
        spool.put_back(record->attachment);
        warn(error);
        throw;
      }
      spool.discard(folder);
    }
    fs::remove(job_file);
  }

  void send_media(const Record& record, const Json& details) {
    if (!sender_) sender_ = make_sender_(details.at("run"), context_);
    const auto warn_once = [&](const RejectedError& error) {
      if (std::exchange(has_warned_of_media_, true)) return;
      context_.log(TRAINHOST_LEVEL_WARNING,
                   fmt::format("{:?} of step {} is not uploaded, and later media may not be: {}",
                               record.name, record.step, error.what()));
    };
    try {
      sender_->upload_media(record, details.at("state"));
      ++sent_;
    } catch (const NoArtifactStoreError& error) {
      warn_once(error);
    } catch (const RejectedError& error) {
      warn_once(error);
      throw;
    }
  }

  SenderFactory make_sender_;
  SenderContext context_;

  // The training thread's.
  int64_t attached_ = 0;
  std::deque<Waiting> waiting_;

  // The worker's.
  std::vector<Spool*> spools_;
  const Spool* own_ = nullptr;
  int permanent_failures_ = 0;
  std::unique_ptr<Sender> sender_;  ///< kept between tries of one upload
  std::set<fs::path> postponed_;
  std::string postponed_error_;
  uint64_t sent_ = 0;
  bool has_warned_of_media_ = false;

  Worker worker_;  // last, so that it stops before the rest goes
};

}  // namespace trainhost

// Checkpoints and models on their way to a tracker. They have a thread of their own, so that a long
// or failing upload holds up neither metrics nor heartbeats.
#pragma once

#include <deque>
#include <set>

#include "lib/tracking/sender.hpp"
#include "lib/tracking/spool.hpp"

namespace trainhost {

class UploadQueue {
 public:
  UploadQueue(SenderFactory make_sender, SenderContext context);

  /// The spools, oldest first, must outlive this. All but `own` are earlier attempts'.
  void start(std::vector<Spool*> spools, const Spool* own);

  /// On the training thread: keeps the files in the spool and returns their number there. Older
  /// ones that still wait are skipped while together they pass max_waiting_file_bytes.
  int64_t attach(Spool& spool, const std::string& name, const std::vector<fs::path>& files);

  /// On the queue's thread, once the run exists: writes the upload job of a files record.
  void enqueue(const Spool& spool, const Json& run, const Json& state, const Record& record,
               std::string_view line);

  [[nodiscard]] Worker& worker() { return worker_; }
  /// Read these once the worker has stopped.
  [[nodiscard]] uint64_t count_sent() const { return sent_; }
  [[nodiscard]] const std::string& postponed_error() const { return postponed_error_; }
  [[nodiscard]] static uint64_t count_left(const Spool& spool);

 private:
  struct Waiting {
    int64_t number;
    std::string name;
    uint64_t bytes;
  };

  bool work();
  void send(Spool& spool, const fs::path& job_file);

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

  Worker worker_;  // last, so that it stops before the rest goes
};

}  // namespace trainhost

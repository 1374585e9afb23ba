// Checkpoints and models on their way to a tracker. They have a thread of their own, so that a long
// or failing upload holds up neither metrics nor signs of life.
#pragma once

#include <deque>
#include <set>

#include "lib/delivery/sender.hpp"
#include "lib/delivery/spool.hpp"

namespace trainhost::delivery {

class Uploads {
 public:
  Uploads(MakeSender make_sender, Report report, Seconds request_timeout);

  /// The spools, oldest first, must outlive this. All but `own` are earlier attempts'.
  void start(std::vector<Spool*> spools, const Spool* own);

  /// On the training thread: keeps the files in the spool and returns their number there. Older
  /// ones that still wait are skipped while together they pass `max_bytes`.
  int64_t attach(Spool& spool, const std::string& name, const std::vector<fs::path>& files,
                 uint64_t max_bytes);

  /// On the queue's thread, once the run exists: lets a files record go, with all that it needs.
  void release(const Spool& spool, const Json& run, const Json& state, const Record& record,
               std::string_view line);

  [[nodiscard]] Worker& worker() { return worker_; }
  /// Read these once the worker has stopped.
  [[nodiscard]] uint64_t count_sent() const { return sent_; }
  [[nodiscard]] const std::string& why_put_off() const { return why_put_off_; }
  [[nodiscard]] static uint64_t count_left(const Spool& spool);

 private:
  struct Waiting {
    int64_t number;
    std::string name;
    uint64_t bytes;
  };

  bool work();
  void send(Spool& spool, const fs::path& order);

  MakeSender make_sender_;
  Context context_;

  // The training thread's.
  int64_t attached_ = 0;
  std::deque<Waiting> waiting_;

  // The worker's.
  std::vector<Spool*> spools_;
  const Spool* own_ = nullptr;
  int lasting_failures_ = 0;
  std::unique_ptr<Sender> sender_;  ///< kept between tries of one upload
  std::set<fs::path> put_off_;
  std::string why_put_off_;
  uint64_t sent_ = 0;

  Worker worker_;  // last, so that it stops before the rest goes
};

}  // namespace trainhost::delivery

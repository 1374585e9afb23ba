// The background queue between the training thread and a tracker's service.
#pragma once

#include <memory>

#include "lib/delivery/uploads.hpp"

namespace trainhost::delivery {

/// Delivers, in order, what earlier attempts left in `folder` and then this attempt's records.
/// No call but `finish` waits for a network.
class Queue {
 public:
  struct Settings {
    fs::path folder;
    /// This attempt's run; null to send leftovers only.
    Json run;
    /// Replaces keys of a leftover run that never reached the service, such as a mistyped project.
    /// It applies to earlier attempts of `run`, or to all if that is null.
    Json corrections = Json::object();
    MakeSender make_sender;
    Report report;
    Seconds send_interval{10};
    Seconds request_timeout{60};
    uint64_t max_waiting_file_bytes = UINT64_MAX;
  };

  struct Outcome {
    uint64_t sent = 0;
    uint64_t unsent = 0;
    uint64_t sent_uploads = 0;
    uint64_t unsent_uploads = 0;
    uint64_t refused = 0;
    bool spools_remain = false;
    std::string trouble;
  };

  explicit Queue(Settings settings);

  void push(std::string_view line) { own_->append(line); }
  /// Queues files. Older ones that still wait are skipped if together they pass the limit.
  void push_files(const Event& event, const std::string& name, const std::vector<fs::path>& files);
  void sync() { own_->sync(); }

  /// Sends what it can by the deadline, and stops. With leftovers only, it goes on for as long as
  /// the service takes them, and gives up after failing for that long.
  Outcome finish(Seconds deadline);

  [[nodiscard]] fs::path refused_file() const { return settings_.folder / "refused.jsonl"; }

 private:
  /// A spool, and how its delivery stands.
  struct Lane {
    std::unique_ptr<Spool> spool;
    std::unique_ptr<Sender> sender;
    Json run;  ///< as corrected
    Json corrections = Json::object();
    /// The batch being tried, kept so that a repeat is the same request.
    std::vector<Record> batch;
    std::string batch_lines;
    size_t batch_values = SIZE_MAX;
    int lasting_failures = 0;
    bool closed = false;  ///< delivered, or given up
    bool ended = false;
  };

  void claim_leftovers();
  bool work();
  bool work_on(Lane& lane);
  void open(Lane& lane);
  void take_batch(Lane& lane);
  void send_batch(Lane& lane);
  void send_files(Lane& lane, Json state);
  void note_sent(Lane& lane, Json state);
  void set_aside(Lane& lane, const std::string& why);
  void advance(Lane& lane, Json state);
  void give_up(Lane& lane, const std::string& why);
  void stop_workers(Seconds deadline);

  Settings settings_;
  Spool* own_ = nullptr;

  // The background thread's, until it has stopped.
  std::vector<Lane> lanes_;
  Outcome outcome_;
  std::chrono::steady_clock::time_point kept_alive_at_ = std::chrono::steady_clock::now();
  bool progress_unwritable_ = false;

  // Last, so that their threads stop before the rest goes.
  Uploads uploads_;
  Worker worker_;
};

}  // namespace trainhost::delivery

// The background queue between the training thread and a tracker's service.
#pragma once

#include <memory>

#include "lib/tracking/upload_queue.hpp"

namespace trainhost {

/// Delivers, in order, what earlier attempts left in `folder` and then this attempt's records.
/// No call but `finish` waits for a network.
class SendQueue {
 public:
  struct Settings {
    fs::path folder;
    /// This attempt's run; null to send leftovers only.
    Json run;
    /// Replaces keys of a leftover run that never reached the service, such as a mistyped project.
    /// It applies to earlier attempts of `run`, or to all if that is null.
    Json corrections = Json::object();
    SenderFactory make_sender;
    SenderContext context;  ///< the queue fills in `stop` and `is_leftover`
    Seconds send_interval{10};
  };

  struct Outcome {
    uint64_t sent = 0;
    uint64_t unsent = 0;
    uint64_t sent_uploads = 0;
    uint64_t unsent_uploads = 0;
    uint64_t refused = 0;
    bool spools_remain = false;
    std::string error;
  };

  explicit SendQueue(Settings settings);

  void push(std::string_view line) { own_->append(line); }
  /// Queues files. Older ones that still wait are skipped if together they pass the limit.
  void push_files(const Event& event, const std::string& name, const std::vector<fs::path>& files);
  void sync() { own_->sync(); }

  /// Sends what it can by the deadline, and stops. With leftovers only, it goes on for as long as
  /// the service takes them, and gives up after failing for that long.
  Outcome finish(Seconds deadline);

  [[nodiscard]] fs::path refused_file() const { return settings_.folder / "refused.jsonl"; }

 private:
  /// A spool, and how far it has been sent.
  struct Delivery {
    std::unique_ptr<Spool> spool;
    std::unique_ptr<Sender> sender;
    Json run;  ///< as corrected
    Json corrections = Json::object();
    /// The batch being tried, kept so that a repeat is the same request.
    std::vector<Record> batch;
    std::string batch_lines;
    size_t batch_values = SIZE_MAX;
    int permanent_failures = 0;
    /// Until then, media go straight to the thread of uploads.
    std::chrono::steady_clock::time_point store_is_down_until;
    bool closed = false;  ///< delivered, or given up
    bool ended = false;
  };

  void claim_leftovers();
  bool work();
  bool send_next(Delivery& delivery);
  void open(Delivery& delivery);
  void take_batch(Delivery& delivery);
  void send_batch(Delivery& delivery);
  void upload_media(Delivery& delivery, const Json& state);
  void send_files(Delivery& delivery, Json state);
  void mark_sent(Delivery& delivery, Json state);
  void reject_record(Delivery& delivery, const std::string& reason);
  void advance(Delivery& delivery, Json state);
  void give_up(Delivery& delivery, const std::string& reason);
  void stop_workers(Seconds deadline);

  Settings settings_;
  Spool* own_ = nullptr;

  // The background thread's, until it has stopped.
  std::vector<Delivery> deliveries_;
  Outcome outcome_;
  std::chrono::steady_clock::time_point kept_alive_at_ = std::chrono::steady_clock::now();
  bool progress_unwritable_ = false;

  // Last, so that their threads stop before the rest goes.
  UploadQueue uploads_;
  Worker worker_;
};

}  // namespace trainhost

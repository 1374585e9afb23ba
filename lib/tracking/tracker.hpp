// The callback that wandb, mlflow, comet and the users of ext/tracker.h all are: it turns events
// into queued records.
#pragma once

#include <optional>
#include <vector>

#include "lib/tracking/media.hpp"
#include "lib/tracking/send_queue.hpp"
#include "lib/tracking/setting.hpp"

namespace trainhost {

enum class LogModel { never, end, checkpoint };

/// What differs between trackers. Made from the options when the plugin is created.
struct TrackerConfig {
  std::string plugin;
  std::string library;  ///< its file, if --plugin would not find it by name
  bool enabled = true;
  bool has_own_handlers = false;  ///< so no event may be ignored on its behalf
  bool shows_media = true;
  bool histograms_are_media = false;  ///< or else they are among a record's metrics
  LogModel log_model = LogModel::never;
  Seconds longest_send_interval = Seconds::max();
  /// "allow", "must" or "never": whether the run may already exist.
  std::string resume = "allow";

  /// What tells the run from others: "id", and where it lives. A value in `given` wins over the
  /// checkpoint's, and that over one in `defaults`.
  Json given = Json::object();
  Json defaults = Json::object();

  /// Adds the service's own keys to the run, at init_end. They go to disk: no secret among them.
  /// It has the identity, "started_ms", "resume", and "records_before" (of earlier attempts).
  std::function<void(Json& run)> describe;
  SenderFactory make_sender;

  /// Masked in every message, since a server may quote them.
  std::vector<std::string> secrets;
  /// The options that `trainhost flush` needs again.
  std::vector<const char*> connection_options;
};

/// `own`, followed by the options of every tracker.
std::vector<trainhost_option> tracker_options(std::vector<trainhost_option> own);
/// For a tracker that has log_model.
inline constexpr trainhost_option max_backlog_option =
    option("max_backlog_gb", TRAINHOST_TYPE_FLOAT, "20",
           "Skip older checkpoints when more than this waits to be uploaded");
LogModel as_log_model(const Setting& setting);

/// How long to keep sending at exit. Training goes on after a detach, so that wait is short.
Seconds exit_timeout(const Event& event, Seconds flush_timeout);
/// " --set INSTANCE.OPTION=VALUE" for each of these options that is set, without credentials.
std::string set_flags(Host host, const std::vector<const char*>& options);

class Tracker {
 public:
  Tracker(Host host, TrackerConfig config);

  static constexpr uint32_t state_version = 1;
  std::string save_state();
  void load_state(std::string_view bytes, uint32_t version);

  void on_init_end(Event& event);
  void on_log(Event& event);
  void on_predict(Event& event) { on_log(event); }
  void on_save(Event& event);
  void on_exit(Event& event);

 private:
  void follow_dead_process(const std::string& host_process);
  void push(std::string_view record);
  void push_exit(Event& event);
  void report_outcome(const SendQueue::Outcome& outcome) const;
  [[nodiscard]] std::string flush_command() const;
  [[nodiscard]] std::string without_secrets(std::string text) const;

  Host host_;
  TrackerConfig config_;
  SendQueue::Settings settings_;
  Seconds flush_timeout_;
  bool flush_only_;
  Json identity_;
  int64_t records_ = 0;
  MediaReader media_{host_};
  bool noted_media_ = false;
  std::optional<SendQueue> queue_;
};

}  // namespace trainhost

// Events as the loop fires them: with log records, and with flags that all ranks agree on.
#pragma once

#include "host/loop/history.hpp"
#include "host/plugins/plugin_set.hpp"
#include "host/ranks/world.hpp"

namespace trainhost {

/// A failure that every rank throws at the same point, so that all can end in order.
class SharedFailure : public Error {
 public:
  using Error::Error;
};

/// Thrown on every rank when a signal ends the run, once there is nothing more to save.
struct Interrupted {
  std::string message;
};

class Events {
 public:
  Events(const Settings& settings, PluginSet& plugins, World& world);

  /// A plugin's failure is thrown here, by a later event or by the next `agree`.
  void fire(uint32_t type) { fire(plugins_->blank_event(type)); }
  void fire(const trainhost_event& event);
  void fire_with(uint32_t type, Record& record, const char* metric_prefix);

  /// Adds the plugins' metrics and the epoch, and sends it. What plugins add in answer goes out in
  /// a second record, and into this one.
  void log(Record& record, const char* metric_prefix = "");
  /// Sends the metrics that plugins have added, if there are any.
  void log_added_metrics();

  /// Merges the flags and signals of all ranks. Every rank calls it at the same points.
  void agree() {
    if (merge_flags()) throw_shared_failure();
  }
  /// `agree`, but a failure is left for the next one to throw. True if there is one.
  bool merge_flags();
  /// As of the last `agree`: the signal that ends the run, or 0.
  [[nodiscard]] int interrupt() const { return interrupt_; }
  [[nodiscard]] bool take_rescan_request() { return std::exchange(wants_rescan_, false); }
  /// Who raised STOP_TRAINING, on whichever rank. Every rank calls it.
  [[nodiscard]] StopRequest who_stopped();

  History history;

 private:
  void send(Record& record, const char* metric_prefix);
  [[noreturn]] void throw_shared_failure();

  PluginSet* plugins_;
  World* world_;
  bool logs_tokens_;
  bool keeps_history_;
  int interrupt_ = 0;
  bool wants_rescan_ = false;
};

}  // namespace trainhost

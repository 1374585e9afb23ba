// Events as the loop fires them, with their log records.
#pragma once

#include "host/loop/history.hpp"
#include "host/ranks/coordinator.hpp"

namespace trainhost {

/// Thrown on every rank when a signal ends the run, once there is nothing more to save.
struct Interrupted {
  std::string message;
};

class Events {
 public:
  Events(const Settings& settings, PluginSet& plugin_set, Coordinator& coordinator)
      : plugins(plugin_set),
        history(settings.run.output_dir()),
        coordinator_(coordinator),
        logs_tokens_(settings.logging.include_num_input_tokens_seen() != "no") {}

  /// A plugin's error is thrown here, by a later event or by the next Coordinator::sync.
  void fire(uint32_t type) { fire(plugins.blank_event(type)); }
  void fire(const trainhost_event& event);
  void fire_with(uint32_t type, Record& record, const char* metric_prefix);

  /// Adds the plugins' metrics and the epoch, and sends it. What plugins add in answer goes out in
  /// a second record, and into this one.
  void log(Record& record, const char* metric_prefix = "");
  /// Sends the metrics that plugins have added, if there are any.
  void log_added_metrics();

  PluginSet& plugins;
  History history;  ///< on rank 0

 private:
  void send(Record& record, const char* metric_prefix);

  Coordinator& coordinator_;
  bool logs_tokens_;
};

}  // namespace trainhost

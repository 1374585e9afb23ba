// What all instances reach through their host tables.
#pragma once

#include <trainhost/ext/tensors.h>
#include <trainhost/plugin.h>

#include <atomic>
#include <deque>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "host/checkpoint/holds.hpp"
#include "host/plugins/record.hpp"
#include "host/plugins/value_tree.hpp"

namespace trainhost {

class TensorLender;

inline constexpr uint32_t no_event = TRAINHOST_EVENT_COUNT;
const char* event_name(uint32_t type);

struct StopRequest {
  std::string plugin;
  std::string reason;
};

/// A value that is replaced now and then. Old versions stay, since plugins may hold pointers.
class PublishedValue {
 public:
  PublishedValue() { set(nullptr); }
  void set(const Json& value) { current_ = &versions_.emplace_back(value); }
  const ValueTree* operator->() const { return current_; }

 private:
  std::deque<ValueTree> versions_;
  std::atomic<const ValueTree*> current_;
};

struct Services {
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();

  trainhost_state state{.struct_size = TRAINHOST_STATE_STRUCT_SIZE,
                        .world_size = 1,
                        .resumed_step = -1,
                        .loss = none,
                        .loss_scale = 1,
                        .best_metric = none,
                        .best_global_step = -1};
  const std::thread::id training_thread = std::this_thread::get_id();
  uint32_t event = no_event;
  const char* metric_prefix = "";  ///< while metrics join an evaluation's

  PublishedValue arguments;
  PublishedValue model_config;
  Record added_metrics;
  std::map<std::string, double, std::less<>> latest_metrics;
  Holds holds;

  // Set once there is a model; the table is the lender's, which keeps LibTorch out of this folder.
  const trainhost_tensors_ext* tensors_table = nullptr;
  TensorLender* lender = nullptr;

  /// An instance has started, ended or ignored an event, so the listeners must be listed again.
  bool listeners_changed = true;

  std::mutex mutex;  ///< for the two below
  std::set<std::string, std::less<>> arguments_read;
  std::optional<StopRequest> stop_request;
  std::atomic<bool> has_stop_request = false;

  /// The first request is the one reported.
  void request_stop(const std::string& plugin, const std::string& reason) {
    const std::lock_guard lock(mutex);
    if (!stop_request) stop_request = {plugin, reason};
    has_stop_request = true;
  }
};

}  // namespace trainhost

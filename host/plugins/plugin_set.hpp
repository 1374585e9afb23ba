// The live instances of a run, and the dispatch of events to them.
#pragma once

#include <array>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "host/plugins/control.hpp"
#include "host/plugins/instance.hpp"

namespace trainhost {

/// What ext/state.h saved for one instance.
struct SavedState {
  std::string plugin_id;
  uint32_t version = 0;
  std::string bytes;
};
using SavedStates = std::map<std::string, SavedState>;

struct Ending {
  uint32_t reason = TRAINHOST_EXIT_FINISHED;
  int exit_code = 0;
  std::string message;
};

class PluginSet {
 public:
  PluginSet() = default;
  /// Destroys the instances in reverse order.
  ~PluginSet();

  /// Creates an instance, which gets events from `start` on.
  Instance& add(InstanceSpec spec);
  /// Creates one that gets no events, and that the caller owns.
  [[nodiscard]] std::unique_ptr<Instance> create(InstanceSpec spec) {
    return std::make_unique<Instance>(std::move(spec), context);
  }
  /// `add`, unless the callback does not run on this rank.
  void add_callback(InstanceSpec spec);
  [[nodiscard]] std::vector<Instance*> instances() const;

  /// Sends init_end to every instance.
  void start();
  /// Sends init_end and train_begin to the instance added last, in a live run. If it fails at that,
  /// it is detached and the run goes on. False then.
  bool start_late();
  /// Sends the exit event to every started instance that has not had it.
  void end(const Ending& ending);
  /// After `end`, in reverse order.
  void destroy_all_but_models_and_data();
  /// Ends and destroys the instances whose files have left the plugins folders.
  void detach_removed();

  /// A callback's failure under on_error "fail" is kept in `failure`, and the others still run.
  void fire(uint32_t type) { fire(blank_event(type)); }
  void fire(const trainhost_event& event);
  [[nodiscard]] trainhost_event blank_event(uint32_t type) const;
  [[nodiscard]] bool has_listener(uint32_t type);

  /// A process that dies here leaves its earlier state, so its failure need not cost the
  /// checkpoint: it is held until `release_held_failure`.
  [[nodiscard]] SavedStates save_states();
  void release_held_failure();
  /// Before `start`. Says which instances are new, and which states no instance takes.
  void load_states(const SavedStates& states);

  /// In each instance, by its name.
  [[nodiscard]] std::map<std::string, int64_t> nanoseconds_spent() const;
  /// Says how long each plugin took, and warns of one that slowed the run.
  void report_timing() const;

  [[nodiscard]] trainhost_state& state() { return context.state; }
  [[nodiscard]] PluginMetrics& metrics() { return context.metrics; }

  HostContext context;
  Control control;
  std::optional<Error> failure;

 private:
  struct Member {
    std::unique_ptr<Instance> instance;
    bool is_started = false;
    bool is_ended = false;
    bool has_failed_the_run = false;      ///< so it gets no event but exit
    const char* detach_reason = nullptr;  ///< it leaves when the current event is over
    int64_t failures = 0;
    int64_t nanoseconds = 0;
    // Of an isolated one, for when its process dies.
    std::optional<SavedState> last_state;
    int64_t last_state_step = 0;
    int restarts = 0;
    bool awaits_restart = false;
  };

  bool deliver(Member& member, const trainhost_event& event);
  trainhost_status accept(Member& member, uint32_t type, const trainhost_control& answer);
  void handle_failure(Member& member, const char* activity, trainhost_status status);
  void send_exit(Member& member, const Ending& ending);
  void apply_detachments();
  void list_listeners();
  static trainhost_status try_load(Instance& instance, const SavedState& state);
  static void keep_for_restart(Member& member, const SavedState& state, int64_t step);
  void plan_restart(Member& member, const std::string& message);
  void restart_before(const trainhost_event& event);

  std::list<Member> members_;
  std::array<std::vector<Member*>, TRAINHOST_EVENT_COUNT> listeners_;
  std::map<std::string, int64_t> detached_nanoseconds_;
  std::optional<Error> held_failure_;
  int64_t started_at_ = 0;
  bool has_detachments_ = false;
  bool has_restarts_ = false;
  bool is_training_ = false;
};

}  // namespace trainhost

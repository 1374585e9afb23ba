// The part of PluginSet that brings back an isolated instance whose process has died.
#include "base/logging.hpp"
#include "host/plugins/plugin_set.hpp"

namespace trainhost {
namespace {

constexpr int max_restarts = 3;

/// A plugin that starts does not expect to be within an update or an evaluation.
bool can_start_before(const trainhost_event& event) {
  const bool is_in_update =
      event.type > TRAINHOST_EVENT_STEP_BEGIN && event.type < TRAINHOST_EVENT_STEP_END;
  return !is_in_update &&
         (*event.metric_prefix == '\0' || event.type == TRAINHOST_EVENT_EVALUATE_BEGIN);
}

}  // namespace

void PluginSet::keep_for_restart(Member& member, const SavedState& state, int64_t step) {
  if (member.instance->library().isolated == nullptr) return;
  member.last_state = state;
  member.last_state_step = step;
}

void PluginSet::plan_restart(Member& member, const std::string& message) {
  if (member.restarts++ < max_restarts) {
    logging::warn(message);
    member.awaits_restart = has_restarts_ = true;
    return;
  }
  logging::warn("{}. It was restarted {} times, and is disabled for the rest of this run", message,
                max_restarts);
  member.detach_reason = "its process keeps dying";
  has_detachments_ = true;
}

void PluginSet::restart_before(const trainhost_event& event) {
  if (!can_start_before(event)) return;
  has_restarts_ = false;
  for (Member& member : members_) {
    if (!std::exchange(member.awaits_restart, false) || member.is_ended) continue;
    Instance& instance = *member.instance;
    const std::optional<SavedState>& saved = member.last_state;
    trainhost_status status = instance.restart();
    if (status == TRAINHOST_OK && saved) status = try_load(instance, *saved);
    if (status != TRAINHOST_OK) {
      logging::warn("{} could not be restarted: {}", instance.name(), instance.error("it"));
      member.detach_reason = "it could not be restarted";
      member.is_started = false;  // without init_end, it gets no exit
      has_detachments_ = context.listeners_changed = true;
      continue;
    }
    logging::info("Restarted {} at step {}{}", instance.name(), context.state.global_step,
                  saved ? fmt::format(", from its state of step {}", member.last_state_step) : "");
    deliver(member, blank_event(TRAINHOST_EVENT_INIT_END));
    if (is_training_) deliver(member, blank_event(TRAINHOST_EVENT_TRAIN_BEGIN));
  }
  if (has_detachments_) apply_detachments();
}

}  // namespace trainhost

#include "host/loop/events.hpp"

#include <algorithm>

namespace trainhost {

void Events::fire(const trainhost_event& event) {
  plugins.fire(event);
  if (!plugins.failure || coordinator_.world.size() > 1) return;
  // These report work that is done, which the loop must record before it can save.
  constexpr uint32_t can_wait[] = {TRAINHOST_EVENT_OPTIMIZER_STEP, TRAINHOST_EVENT_STEP_END,
                                   TRAINHOST_EVENT_EPOCH_END, TRAINHOST_EVENT_LOG,
                                   TRAINHOST_EVENT_EVALUATE};
  if (std::ranges::count(can_wait, event.type) == 0) coordinator_.throw_shared_error();
}

void Events::fire_with(uint32_t type, Record& record, const char* metric_prefix) {
  if (!plugins.has_listener(type)) return;
  const std::span<const trainhost_metric* const> metrics = record.abi_metrics();
  trainhost_event event = plugins.blank_event(type);
  event.metrics = metrics.data();
  event.metric_count = metrics.size();
  event.metric_prefix = metric_prefix;
  fire(event);
}

void Events::send(Record& record, const char* metric_prefix) {
  const bool has_numbers = std::ranges::any_of(
      record.entries(), [](const auto& each) { return each.kind != TRAINHOST_METRIC_HISTOGRAM; });
  record.add("epoch", plugins.state().epoch);
  if (logs_tokens_)
    record.add_count("num_input_tokens_seen", plugins.state().num_input_tokens_seen);
  for (const Record::Entry& entry : record.entries()) {
    if (entry.kind != TRAINHOST_METRIC_HISTOGRAM)
      plugins.metrics().latest[entry.name] = entry.value;
  }
  if (coordinator_.world.is_main() && has_numbers) {
    Json row = record.to_json();
    row["step"] = plugins.state().global_step;
    history.append(row);
  }
  plugins.metrics().logged_media = record.media();
  fire_with(TRAINHOST_EVENT_LOG, record, metric_prefix);
  plugins.metrics().logged_media.clear();
}

void Events::log(Record& record, const char* metric_prefix) {
  Record& added = plugins.metrics().added;
  record.take(added);
  send(record, metric_prefix);
  // A plugin that adds a metric at every log does so at these too. Only new names count, and a
  // bound ends the exchange with one that keeps inventing them.
  for (int round = 0; round < 4 && !added.empty(); ++round) {
    Record answers;
    for (const Record::Entry& entry : added.entries()) {
      if (record.find(entry.name) == nullptr) answers.add(entry);
    }
    for (const auto& item : added.media()) {
      if (record.find_media(item->name()) == nullptr) answers.add(item);
    }
    added = {};
    if (answers.empty()) break;
    send(answers, metric_prefix);
    record.take(answers);
  }
}

void Events::log_added_metrics() {
  if (plugins.metrics().added.empty()) return;
  Record record;
  log(record);
}

}  // namespace trainhost

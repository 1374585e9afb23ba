#include "host/loop/events.hpp"

#include <fmt/format.h>

#include <bit>

namespace trainhost {
namespace {

// One word carries all that ranks must agree on: requests, vetoes, these two, and a bit per signal.
constexpr int vetoes_shift = 12;
constexpr uint64_t flags_mask = (1U << vetoes_shift) - 1;
constexpr uint64_t failure_bit = 1U << 24;
constexpr uint64_t rescan_bit = 1U << 25;
constexpr int signals_shift = 32;
static_assert(Control::known <= flags_mask);

}  // namespace

Events::Events(const Settings& settings, PluginSet& plugins, World& world)
    : history(settings.text("output_dir")),
      plugins_(&plugins),
      world_(&world),
      logs_tokens_(settings.text("include_num_input_tokens_seen") != "no"),
      keeps_history_(world.is_main()) {}

void Events::fire(const trainhost_event& event) {
  plugins_->fire(event);
  if (!plugins_->failure || world_->size() > 1) return;
  // These report work that is done, which the loop must book before it can save.
  constexpr uint32_t can_wait[] = {TRAINHOST_EVENT_OPTIMIZER_STEP, TRAINHOST_EVENT_STEP_END,
                                   TRAINHOST_EVENT_EPOCH_END, TRAINHOST_EVENT_LOG,
                                   TRAINHOST_EVENT_EVALUATE};
  if (std::ranges::count(can_wait, event.type) == 0) throw_shared_failure();
}

void Events::fire_with(uint32_t type, Record& record, const char* metric_prefix) {
  if (!plugins_->has_listener(type)) return;
  const std::span<const trainhost_metric* const> metrics = record.lend();
  trainhost_event event = plugins_->blank_event(type);
  event.metrics = metrics.data();
  event.metric_count = metrics.size();
  event.metric_prefix = metric_prefix;
  fire(event);
}

void Events::send(Record& record, const char* metric_prefix) {
  Services& services = plugins_->services;
  const bool has_numbers = std::ranges::any_of(
      record.entries(), [](const auto& each) { return each.kind != TRAINHOST_METRIC_HISTOGRAM; });
  record.add("epoch", services.state.epoch);
  if (logs_tokens_) record.add_count("num_input_tokens_seen", services.state.num_input_tokens_seen);
  for (const Record::Entry& entry : record.entries()) {
    if (entry.kind != TRAINHOST_METRIC_HISTOGRAM) services.latest_metrics[entry.name] = entry.value;
  }
  if (keeps_history_ && has_numbers) {
    Json row = record.to_json();
    row["step"] = services.state.global_step;
    history.append(row);
  }
  fire_with(TRAINHOST_EVENT_LOG, record, metric_prefix);
}

void Events::log(Record& record, const char* metric_prefix) {
  Record& added = plugins_->services.added_metrics;
  record.take(added);
  send(record, metric_prefix);
  // A plugin that adds a metric at every log does so at these too. Only new names count, and a
  // bound ends the exchange with one that keeps inventing them.
  for (int round = 0; round < 4 && !added.empty(); ++round) {
    Record answers;
    for (const Record::Entry& entry : added.entries()) {
      if (record.find(entry.name) == nullptr) answers.add(entry);
    }
    added = {};
    if (answers.empty()) break;
    send(answers, metric_prefix);
    record.take(answers);
  }
}

void Events::log_added_metrics() {
  if (plugins_->services.added_metrics.empty()) return;
  Record record;
  log(record);
}

bool Events::merge_flags() {
  Control& control = plugins_->control;
  if (plugins_->services.has_stop_request) control.requests |= TRAINHOST_STOP_TRAINING;
  uint64_t word = control.requests | uint64_t{control.vetoes} << vetoes_shift;
  if (plugins_->failure) word |= failure_bit;
  if (signals::take_rescan_request()) word |= rescan_bit;
  if (const int signal = signals::interrupt()) word |= uint64_t{1} << (signals_shift + signal);

  word = world_->bitwise_or(word);
  control = {static_cast<uint32_t>(word & flags_mask),
             static_cast<uint32_t>(word >> vetoes_shift & flags_mask)};
  wants_rescan_ |= (word & rescan_bit) != 0;
  if (word >> signals_shift != 0) interrupt_ = std::countr_zero(word >> signals_shift);
  return (word & failure_bit) != 0;
}

void Events::throw_shared_failure() {
  const std::optional<Error>& own = plugins_->failure;
  const std::vector<std::string> reports =
      world_->all_gather(own ? dump_json({own->what(), own->status()}) : "");
  const auto first = std::ranges::find_if_not(reports, &std::string::empty);
  const Json report = Json::parse(*first);
  const std::string place =
      first == reports.begin() ? "" : fmt::format("on rank {}, ", first - reports.begin());
  plugins_->failure.reset();
  throw SharedFailure(place + report[0].get<std::string>(), report[1]);
}

StopRequest Events::who_stopped() {
  Services& services = plugins_->services;
  std::string own;
  if (const std::lock_guard lock(services.mutex); services.stop_request) {
    own = dump_json(Json::array({services.stop_request->plugin, services.stop_request->reason}));
  }
  for (const std::string& text : world_->all_gather(own)) {
    if (text.empty()) continue;
    const Json request = Json::parse(text);
    return {request[0], request[1]};
  }
  return {};
}

}  // namespace trainhost

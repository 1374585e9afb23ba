#include "host/ranks/coordinator.hpp"

#include <algorithm>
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

bool Coordinator::merge_flags() {
  Control& control = plugins_.control;
  if (plugins_.context.stop.get() != nullptr) control.requests |= TRAINHOST_STOP_TRAINING;
  uint64_t word = control.requests | uint64_t{control.vetoes} << vetoes_shift;
  if (plugins_.failure) word |= failure_bit;
  if (signals::take_rescan_request()) word |= rescan_bit;
  if (const int signal = signals::interrupt()) word |= uint64_t{1} << (signals_shift + signal);

  word = world.bitwise_or(word);
  control = {static_cast<uint32_t>(word & flags_mask),
             static_cast<uint32_t>(word >> vetoes_shift & flags_mask)};
  wants_rescan_ |= (word & rescan_bit) != 0;
  if (word >> signals_shift != 0) interrupt_ = std::countr_zero(word >> signals_shift);
  return (word & failure_bit) != 0;
}

void Coordinator::throw_shared_error() {
  const std::optional<Error>& own = plugins_.failure;
  const std::vector<std::string> reports =
      world.all_gather(own ? dump_json({own->what(), own->status()}) : "");
  const auto first = std::ranges::find_if_not(reports, &std::string::empty);
  const Json report = Json::parse(*first);
  const std::string place =
      first == reports.begin() ? "" : fmt::format("on rank {}, ", first - reports.begin());
  plugins_.failure.reset();
  throw SharedError(place + report[0].get<std::string>(), report[1]);
}

StopRequest Coordinator::stop_request() {
  const StopRequest* own = plugins_.context.stop.get();
  const std::string report =
      own == nullptr ? "" : dump_json(Json::array({own->plugin, own->reason}));
  for (const std::string& text : world.all_gather(report)) {
    if (text.empty()) continue;
    const Json request = Json::parse(text);
    return {request[0], request[1]};
  }
  return {};
}

}  // namespace trainhost

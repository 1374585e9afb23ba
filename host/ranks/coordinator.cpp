#include "host/ranks/coordinator.hpp"

#include <algorithm>
#include <bit>

namespace trainhost {
namespace {

// One word carries all that ranks must agree on: requests, vetoes, the bits below, and a bit per
// signal.
constexpr int vetoes_shift = 12;
constexpr uint64_t flags_mask = (1U << vetoes_shift) - 1;
constexpr uint64_t failure_bit = 1U << 24;
constexpr uint64_t rescan_bit = 1U << 25;
constexpr uint64_t pause_bit = 1U << 26;
constexpr uint64_t rate_bit = 1U << 27;
constexpr uint64_t rollback_bit = 1U << 28;
constexpr int signals_shift = 32;
static_assert(Control::known <= flags_mask);

}  // namespace

bool Coordinator::merge_flags() {
  Control& control = plugins_.control;
  if (plugins_.context.stop.get() != nullptr) control.requests |= TRAINHOST_STOP_TRAINING;
  uint64_t word = control.requests | uint64_t{control.vetoes} << vetoes_shift;
  if (plugins_.failure) word |= failure_bit;
  if (signals::take_rescan_request()) word |= rescan_bit;
  if (plugins_.context.pause.get() != nullptr) word |= pause_bit;
  if (plugins_.context.requested_rate) word |= rate_bit;
  if (std::exchange(plugins_.context.wants_rollback, false)) word |= rollback_bit;
  if (const int signal = signals::interrupt()) word |= uint64_t{1} << (signals_shift + signal);

  word = world.bitwise_or(word);
  control = {static_cast<uint32_t>(word & flags_mask),
             static_cast<uint32_t>(word >> vetoes_shift & flags_mask)};
  wants_rescan_ |= (word & rescan_bit) != 0;
  wants_rollback |= (word & rollback_bit) != 0;
  if ((word & rate_bit) != 0) {
    const std::optional<double> own = std::exchange(plugins_.context.requested_rate, std::nullopt);
    requested_rate_ = first_of_ranks(own ? Json(*own) : Json()).get<double>();
  }
  if (word >> signals_shift != 0) {
    interruption_ =
        fmt::format("Interrupted by {}", signals::name(std::countr_zero(word >> signals_shift)));
  } else if ((word & pause_bit) != 0 && interruption_.empty()) {
    const auto [plugin, reason] = first_request(plugins_.context.pause);
    interruption_ = "Paused by " + plugin + (reason.empty() ? "" : " (" + reason + ")");
  }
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

/// The value of the lowest rank whose value is not null.
Json Coordinator::first_of_ranks(const Json& own) {
  for (const std::string& text : world.all_gather(dump_json(own))) {
    if (Json value = Json::parse(text); !value.is_null()) return value;
  }
  return nullptr;
}

StopRequest Coordinator::first_request(const FirstStopRequest& requests) {
  const StopRequest* own = requests.get();
  const Json first =
      first_of_ranks(own == nullptr ? Json() : Json::array({own->plugin, own->reason}));
  return first.is_null() ? StopRequest{} : StopRequest{first[0], first[1]};
}

}  // namespace trainhost

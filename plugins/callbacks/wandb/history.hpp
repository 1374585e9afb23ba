// Records as W&B's history rows and summary, the same online and offline.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/tracking/record.hpp"

namespace trainhost::wandb {

inline constexpr const char* x_axis = "train/global_step";
/// The client whose requests ours follow. W&B reads it to know what a run can contain.
inline constexpr const char* client_version = "0.25.1";

/// What a run has logged so far. W&B drops a row whose _step does not rise, and steps can be
/// redone after a resume, so _step only counts rows; charts use x_axis.
struct History {
  int64_t next_row = 0;
  double earlier_runtime = 0;  ///< seconds, of earlier attempts
  double runtime = 0;
  std::vector<std::string> charted;  ///< the keys that are tied to x_axis
  Json summary = Json::object();

  struct Additions {
    std::vector<Json> rows;
    std::vector<std::string> charted;
    Json summary = Json::object();
  };
  Additions add(std::span<const Record> records, int64_t started_ms);
  void advance_clock(int64_t time_ms, int64_t started_ms);
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(History, next_row, earlier_runtime, runtime, charted, summary)

/// JSON as W&B wants it: json_number's "NaN", "Infinity" and "-Infinity" lose their quotes.
std::string dump_with_bare_nan(const Json& value);
/// The reverse; null if the text is no JSON.
Json parse_with_bare_nan(std::string_view text);

}  // namespace trainhost::wandb

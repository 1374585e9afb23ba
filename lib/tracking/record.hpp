// What a tracker queues: one line of JSON for each thing that happened, the same for every service.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <trainhost/plugin.hpp>

#include "base/json.hpp"

namespace trainhost {

struct Record {
  enum class Kind { metrics, files, exit };
  Kind kind = Kind::metrics;
  int64_t time_ms = 0;  ///< fixed when queued, so that a record sent twice is the same record
  int64_t step = 0;
  double epoch = 0;

  /// By Trainer's names, as append_metrics writes them.
  Json metrics = Json::object();

  int64_t attachment = 0;  ///< files: the spool's number for them
  std::string name;        ///< files: "checkpoint-5" or final_model_name

  int exit_code = 0;
  uint32_t exit_reason = 0;
  std::string message;
};

inline constexpr std::string_view final_model_name = "model";

/// Milliseconds since 1970.
int64_t now_ms();

std::string encode_metrics(const Event& event, bool with_histograms);
std::string encode_files(const Event& event, int64_t attachment, std::string_view name);
std::string encode_exit(const Event& event);

/// Nothing if the line is damaged.
std::optional<Record> decode_record(std::string_view line);

}  // namespace trainhost

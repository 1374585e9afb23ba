// What a tracker queues: one line of JSON for each thing that happened, the same for every service.
#pragma once

#include <trainhost/ext/media.h>

#include <optional>
#include <string>
#include <string_view>
#include <trainhost/plugin.hpp>

#include "base/json.hpp"

namespace trainhost {

struct MediaContent {
  enum class Type { text, image, table, histogram };
  Type type = Type::text;
  std::string bytes;  ///< UTF-8, a PNG file, or `fields` as JSON
  /// An image's width and height, or what table_json or histogram_json gave.
  Json fields;
};

struct Record {
  enum class Kind { metrics, media, files, exit };
  Kind kind = Kind::metrics;
  int64_t index = 0;    ///< among the run's metrics and media records; 0 in a spool of format 1
  int64_t time_ms = 0;  ///< fixed when queued, so that a record sent twice is the same record
  int64_t step = 0;
  double epoch = 0;

  /// By Trainer's names, as append_metrics writes them.
  Json metrics = Json::object();

  MediaContent media;
  int64_t attachment = 0;  ///< files: the spool's number for them
  std::string name;        ///< media: as it was logged. files: "checkpoint-5" or final_model_name

  int exit_code = 0;
  uint32_t exit_reason = 0;
  std::string message;
};

inline constexpr std::string_view final_model_name = "model";

/// Milliseconds since 1970.
int64_t now_ms();

std::string encode_metrics(const Event& event, bool with_histograms, int64_t index = 0);
std::string encode_media(const Event& event, const trainhost_media& media, int64_t index);
/// As a media record, for a service that takes histograms as files.
std::string encode_histogram(const Event& event, const trainhost_metric& metric, int64_t index);
std::string encode_files(const Event& event, int64_t attachment, std::string_view name);
std::string encode_exit(const Event& event);

/// Nothing if the line is damaged.
std::optional<Record> decode_record(std::string_view line);

}  // namespace trainhost

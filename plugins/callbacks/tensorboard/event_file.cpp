#include "plugins/callbacks/tensorboard/event_file.hpp"

#include <crc32c/crc32c.h>
#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "lib/tracking/media.hpp"
#include "lib/tracking/run_config.hpp"

namespace trainhost::tensorboard {
namespace {

// Field numbers, from TensorBoard's .proto files.
namespace event_field {
enum { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 };
}
namespace value_field {
enum { tag = 1, simple_value = 2, image = 4, histogram = 5, tensor = 8, metadata = 9 };
}
namespace image_field {
enum { height = 1, width = 2, channels = 3, encoded = 4 };
}
namespace histogram_field {
enum { min = 1, max = 2, count = 3, sum = 4, sum_of_squares = 5, right_edges = 6, counts = 7 };
}
constexpr uint32_t summary_value_field = 1;

// A record is a length, its checksum, the payload and its checksum.
constexpr size_t header_size = sizeof(uint64_t) + sizeof(uint32_t);
constexpr size_t framing_size = header_size + sizeof(uint32_t);

uint32_t masked_checksum(std::string_view bytes) {
  return std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + 0xA282EAD8U;
}

template <class Number>
void append_raw(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

template <class Number>
Number read_raw(std::string_view bytes, size_t offset) {
  Number number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

/// The payload of the record that opens `bytes`, if it is whole.
std::optional<std::string_view> first_payload(std::string_view bytes) {
  if (bytes.size() < framing_size) return std::nullopt;
  const auto size = read_raw<uint64_t>(bytes, 0);
  if (size > bytes.size() - framing_size) return std::nullopt;
  const std::string_view payload = bytes.substr(header_size, size);
  if (read_raw<uint32_t>(bytes, header_size + size) != masked_checksum(payload))
    return std::nullopt;
  return payload;
}

/// The step of an event that summary_record wrote: its fields are the time, the step and a summary.
std::optional<int64_t> summary_step(std::string_view event) {
  constexpr size_t step_key_at = 1 + sizeof(double);
  if (event.size() <= step_key_at || event[step_key_at] != event_field::step << 3)
    return std::nullopt;
  size_t at = step_key_at + 1;
  uint64_t step = 0;
  for (int shift = 0; shift < 64 && at + 1 < event.size(); shift += 7) {
    const auto byte = static_cast<uint8_t>(event[at++]);
    step |= uint64_t{byte & 0x7FU} << shift;
    if (byte >= 0x80) continue;
    if (event[at] >> 3 == event_field::summary) return static_cast<int64_t>(step);
    break;
  }
  return std::nullopt;
}

Protobuf plugin_metadata(std::string_view plugin, std::string_view content) {
  return Protobuf().message(1, Protobuf().text(1, plugin).text(2, content));
}

/// A google.protobuf.Value.
Protobuf setting_value(const Json& value) {
  if (value.is_number()) return Protobuf().float64(2, value.get<double>());
  if (value.is_boolean()) return Protobuf().integer(4, value.get<bool>() ? 1 : 0);
  return Protobuf().text(3, setting_text(value));
}

/// Markdown leaves a block of HTML alone, if it is one line. Unlike a code block, it wraps.
std::string html_element(std::string_view tag, std::string_view text) {
  std::string html;
  char previous = '\n';
  for (const char letter : escape_html(text)) {
    if (letter == '\n' || letter == '\r') {
      if (letter == '\r' || previous != '\r') html += "<br>";
    } else if (letter == '\t') {
      html += "&nbsp;&nbsp;&nbsp;&nbsp;";
    } else if (letter == ' ' && (previous == ' ' || previous == '\n')) {
      html += "&nbsp;";
    } else {
      html += letter;
    }
    previous = letter;
  }
  return fmt::format("<{0}>{1}</{0}>", tag, html);
}

std::string html_table(const trainhost_table& source) {
  const OrderedJson table = table_json(source);
  const auto row = [](std::string_view tag, const OrderedJson& cells) {
    std::string html = "<tr>";
    for (const OrderedJson& cell : cells) {
      html += html_element(tag, cell.is_string() ? cell.get<std::string>() : cell.dump());
    }
    return html + "</tr>";
  };
  std::string html = "<table><thead>" + row("th", table["columns"]) + "</thead><tbody>";
  for (const OrderedJson& cells : table["data"]) html += row("td", cells);
  return html + "</tbody></table>";
}

}  // namespace

void Summary::add_scalar(std::string_view tag, double value) {
  value_.clear().text(value_field::tag, tag);
  value_.float32(value_field::simple_value, static_cast<float>(value));
  message_.message(summary_value_field, value_);
}

void Summary::add_histogram(std::string_view tag, const trainhost_histogram& histogram) {
  const std::span counts(histogram.counts, histogram.bucket_count);
  std::vector<double> right_edges;
  right_edges.reserve(counts.size());
  for (size_t i = 1; i <= counts.size(); ++i) {
    right_edges.push_back(
        std::lerp(histogram.min, histogram.max, static_cast<double>(i) / counts.size()));
  }
  Protobuf fields;
  fields.float64(histogram_field::min, histogram.min)
      .float64(histogram_field::max, histogram.max)
      .float64(histogram_field::count, std::reduce(counts.begin(), counts.end()))
      .float64(histogram_field::sum, histogram.sum)
      .float64(histogram_field::sum_of_squares, histogram.sum_of_squares)
      .packed(histogram_field::right_edges, right_edges)
      .packed(histogram_field::counts, counts);
  value_.clear().text(value_field::tag, tag).message(value_field::histogram, fields);
  message_.message(summary_value_field, value_);
}

void Summary::add_text(std::string_view tag, std::string_view markdown) {
  constexpr int string_dtype = 7;
  const Protobuf shape_of_one = Protobuf().message(2, Protobuf().integer(1, 1));
  value_.clear()
      .text(value_field::tag, tag)
      .message(value_field::metadata, plugin_metadata("text", ""))
      .message(value_field::tensor,
               Protobuf().integer(1, string_dtype).message(2, shape_of_one).text(8, markdown));
  message_.message(summary_value_field, value_);
}

void Summary::add_media(const trainhost_media& media) {
  if (media.kind == TRAINHOST_MEDIA_TEXT)
    return add_text(media.name, html_element("p", media.text));
  if (media.kind == TRAINHOST_MEDIA_TABLE) return add_text(media.name, html_table(*media.table));
  Protobuf fields;
  fields.integer(image_field::height, media.image->height)
      .integer(image_field::width, media.image->width)
      .integer(image_field::channels, media.image->channels)
      .text(image_field::encoded, encode_png(*media.image));
  value_.clear().text(value_field::tag, media.name).message(value_field::image, fields);
  message_.message(summary_value_field, value_);
}

void Summary::add_hparams(const Json& settings, double time) {
  Protobuf start;
  for (const auto& [name, value] : flatten(settings)) {
    if (!value.is_null())
      start.message(1, Protobuf().text(1, name).message(2, setting_value(value)));
  }
  add_hparams_value("_hparams_/session_start_info", Protobuf().message(3, start.float64(5, time)));
}

void Summary::add_hparams_end(bool succeeded, double time) {
  const Protobuf end = Protobuf().integer(1, succeeded ? 1 : 2).float64(2, time);
  add_hparams_value("_hparams_/session_end_info", Protobuf().message(4, end));
}

void Summary::add_hparams_value(std::string_view tag, const Protobuf& content) {
  value_.clear().text(value_field::tag, tag);
  value_.message(value_field::metadata, plugin_metadata("hparams", content.bytes()));
  message_.message(summary_value_field, value_);
}

std::string framed(std::string_view event) {
  std::string record;
  record.reserve(event.size() + framing_size);
  append_raw<uint64_t>(record, event.size());
  append_raw(record, masked_checksum(record));
  record += event;
  append_raw(record, masked_checksum(event));
  return record;
}

std::string version_record(double time) {
  return framed(Protobuf()
                    .float64(event_field::wall_time, time)
                    .text(event_field::file_version, "brain.Event:2")
                    .bytes());
}

std::string restart_record(double time, int64_t step) {
  constexpr int start_status = 1;
  return framed(Protobuf()
                    .float64(event_field::wall_time, time)
                    .integer(event_field::step, step)
                    .message(event_field::session_log, Protobuf().integer(1, start_status))
                    .bytes());
}

std::string summary_record(double time, int64_t step, const Summary& summary) {
  return framed(Protobuf()
                    .float64(event_field::wall_time, time)
                    .integer(event_field::step, step)
                    .message(event_field::summary, summary.message())
                    .bytes());
}

size_t size_to_keep(std::string_view file, ResumeFilter& filter) {
  size_t kept = 0;
  size_t offset = 0;
  while (const auto event = first_payload(file.substr(offset))) {
    offset += event->size() + framing_size;
    const std::optional<int64_t> step = summary_step(*event);
    if (!step) continue;
    if (!filter.keep(*step)) break;
    kept = offset;
  }
  return kept;
}

}  // namespace trainhost::tensorboard

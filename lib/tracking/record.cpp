#include "lib/tracking/record.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/files.hpp"
#include "lib/tracking/metrics.hpp"

namespace trainhost {
namespace {

std::string encode(const char* kind, const Event& event, const OrderedJson& fields) {
  const double epoch = std::isfinite(event.state().epoch) ? event.state().epoch : 0;
  OrderedJson record = {
      {"kind", kind}, {"time_ms", now_ms()}, {"step", event.step()}, {"epoch", epoch}};
  record.update(fields);
  return dump_ordered(record);
}

bool is_number(const Json& value) {
  return value.is_number() || value == "NaN" || value == "Infinity" || value == "-Infinity";
}

bool is_metric(const Json& value) {
  if (!value.is_object()) return is_number(value);
  const Json& counts = value.at("counts");
  return counts.is_array() && std::all_of(counts.begin(), counts.end(), is_number) &&
         is_number(value.at("min")) && is_number(value.at("max"));
}

int64_t whole_number(const Json& fields, const char* name) {
  const Json& value = fields.at(name);
  if (!value.is_number_integer() || std::abs(value.get<double>()) > largest_exact_integer) {
    throw Error("no whole number");
  }
  return value;
}

}  // namespace

int64_t now_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

std::string encode_metrics(const Event& event, bool with_histograms) {
  return encode("metrics", event, {{"metrics", metrics_of(event, with_histograms)}});
}

std::string encode_files(const Event& event, int64_t attachment, std::string_view name) {
  return encode("files", event, {{"attachment", attachment}, {"name", name}});
}

std::string encode_exit(const Event& event) {
  return encode("exit", event,
                {{"exit_code", event->exit_code},
                 {"exit_reason", event->exit_reason},
                 {"message", event->exit_message}});
}

std::optional<Record> decode_record(std::string_view line) try {
  // Not parse_json: a metric given twice is no reason to lose the record.
  Json fields = Json::parse(line, [](int depth, Json::parse_event_t, Json&) {
    if (depth > max_json_depth) throw Error("nested too deeply");
    return true;
  });
  Record record{.time_ms = whole_number(fields, "time_ms"),
                .step = whole_number(fields, "step"),
                .epoch = fields.at("epoch")};
  const std::string kind = fields.at("kind");
  if (kind == "metrics") {
    record.metrics = std::move(fields.at("metrics"));
    if (!record.metrics.is_object() ||
        !std::all_of(record.metrics.begin(), record.metrics.end(), is_metric)) {
      return std::nullopt;
    }
  } else if (kind == "files") {
    record.kind = Record::Kind::files;
    record.attachment = whole_number(fields, "attachment");
    record.name = fields.at("name");
    if (!stays_inside_folder(record.name)) return std::nullopt;
  } else if (kind == "exit") {
    record.kind = Record::Kind::exit;
    record.exit_code = static_cast<int>(whole_number(fields, "exit_code"));
    record.exit_reason = static_cast<uint32_t>(whole_number(fields, "exit_reason"));
    record.message = fields.at("message");
  } else {
    return std::nullopt;
  }
  return record;
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace trainhost

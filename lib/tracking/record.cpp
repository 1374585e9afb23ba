#include "lib/tracking/record.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>

#include "base/files.hpp"
#include "lib/http/digest.hpp"
#include "lib/tracking/media.hpp"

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

bool is_table(const Json& table) {
  const Json& columns = table.at("columns");
  const Json& rows = table.at("data");
  return columns.is_array() && rows.is_array() &&
         std::all_of(columns.begin(), columns.end(), std::mem_fn(&Json::is_string)) &&
         std::all_of(rows.begin(), rows.end(), [&](const Json& row) {
           return row.is_array() && row.size() == columns.size();
         });
}

MediaContent decode_media(Json& fields) {
  using Type = MediaContent::Type;
  if (fields.contains("text")) return {Type::text, fields["text"].get<std::string>()};
  if (fields.contains("png")) {
    return {Type::image,
            http::from_base64(fields["png"].get<std::string>()),
            {{"width", whole_number(fields, "width")}, {"height", whole_number(fields, "height")}}};
  }
  const Type type = fields.contains("table") ? Type::table : Type::histogram;
  Json& content = fields.at(type == Type::table ? "table" : "histogram");
  if (!content.is_object() || !(type == Type::table ? is_table(content) : is_metric(content))) {
    throw Error("no table or histogram");
  }
  return {type, dump_json(content), std::move(content)};
}

}  // namespace

int64_t now_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

std::string encode_metrics(const Event& event, bool with_histograms, int64_t index) {
  return encode("metrics", event,
                {{"index", index}, {"metrics", metrics_of(event, with_histograms)}});
}

std::string encode_media(const Event& event, const trainhost_media& media, int64_t index) {
  OrderedJson fields = {{"index", index}, {"name", media.name}};
  if (media.kind == TRAINHOST_MEDIA_TEXT) {
    fields["text"] = media.text;
  } else if (media.kind == TRAINHOST_MEDIA_TABLE) {
    fields["table"] = table_json(*media.table);
  } else {
    fields["width"] = media.image->width;
    fields["height"] = media.image->height;
    fields["png"] = http::base64(encode_png(*media.image));
  }
  return encode("media", event, fields);
}

std::string encode_histogram(const Event& event, const trainhost_metric& metric, int64_t index) {
  return encode(
      "media", event,
      {{"index", index}, {"name", metric.name}, {"histogram", histogram_json(*metric.histogram)}});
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
  if (fields.contains("index")) record.index = whole_number(fields, "index");
  const std::string kind = fields.at("kind");
  if (kind == "metrics") {
    record.metrics = std::move(fields.at("metrics"));
    if (!record.metrics.is_object() ||
        !std::all_of(record.metrics.begin(), record.metrics.end(), is_metric)) {
      return std::nullopt;
    }
  } else if (kind == "media") {
    record.kind = Record::Kind::media;
    record.name = fields.at("name");
    record.media = decode_media(fields);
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

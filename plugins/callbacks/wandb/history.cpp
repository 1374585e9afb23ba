#include "plugins/callbacks/wandb/history.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "lib/tracking/metrics.hpp"
#include "lib/tracking/sender.hpp"
#include "plugins/callbacks/wandb/media_file.hpp"

namespace trainhost::wandb {
namespace {

constexpr size_t max_buckets = 512;
constexpr std::array<std::string_view, 3> non_finite = {R"("NaN")", R"("Infinity")",
                                                        R"("-Infinity")"};
/// Logged once, so Trainer keeps them out of the charts.
constexpr std::array<std::string_view, 5> summary_only = {
    "train_runtime", "train_samples_per_second", "train_steps_per_second", "train_loss",
    "total_flos"};

Json histogram(const Json& source) {
  const Json& counts = source.at("counts");
  const double min = number_from_json(source.at("min"));
  const double max = number_from_json(source.at("max"));
  const size_t merged = (counts.size() + max_buckets - 1) / max_buckets;
  Json values = Json::array();
  Json edges = {json_number(min)};
  for (size_t first = 0; first < counts.size(); first += merged) {
    const size_t end = std::min(first + merged, counts.size());
    double sum = 0;
    for (size_t i = first; i < end; ++i) sum += number_from_json(counts[i]);
    values.push_back(merged == 1 ? counts[first] : json_number(sum));
    edges.push_back(
        json_number(end == counts.size() ? max : min + (max - min) * end / counts.size()));
  }
  return {{"_type", "histogram"}, {"values", std::move(values)}, {"bins", std::move(edges)}};
}

/// Removes the first token from JSON text: a string with its quotes, or all up to the next string.
std::string_view take_token(std::string_view& text) {
  size_t size = text.find('"');
  if (size == 0) {
    for (size = 1; size < text.size() && text[size] != '"';) size += text[size] == '\\' ? 2 : 1;
    ++size;
  }
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(token.size());
  return token;
}

}  // namespace

void History::advance_clock(int64_t time_ms, int64_t started_ms) {
  runtime = std::max(runtime, earlier_runtime + (static_cast<double>(time_ms) - started_ms) / 1000);
}

History::Additions History::add(std::span<const Record> records, int64_t started_ms) {
  Additions added;
  std::set<std::string> known(charted.begin(), charted.end());
  for (const Record& record : records) {
    advance_clock(record.time_ms, started_ms);
    Json row = Json::object();
    for (const auto& [name, value] : record.metrics.items()) {
      if (std::ranges::find(summary_only, name) != summary_only.end()) {
        added.summary[name] = value;
        continue;
      }
      std::string key = grouped_name(name);
      row[key] = value.is_object() ? histogram(value) : value;
      if (key != x_axis && known.insert(key).second) added.charted.push_back(std::move(key));
    }
    if (record.kind == Record::Kind::media) {
      row[record.name] = MediaFile(record).entry;
      if (known.insert(record.name).second) added.charted.push_back(record.name);
    }
    row[x_axis] = record.step;
    row["_step"] = next_row++;
    row["_runtime"] = runtime;
    row["_timestamp"] = static_cast<double>(record.time_ms) / 1000;
    added.summary.update(row);
    added.rows.push_back(std::move(row));
  }
  charted.insert(charted.end(), added.charted.begin(), added.charted.end());
  summary.update(added.summary);
  return added;
}

std::string dump_with_bare_nan(const Json& value) {
  const std::string strict = dump_json(value);
  std::string text;
  for (std::string_view rest = strict; !rest.empty();) {
    const std::string_view token = take_token(rest);
    const bool is_number = std::ranges::count(non_finite, token) > 0 && !rest.starts_with(':');
    text += is_number ? token.substr(1, token.size() - 2) : token;
  }
  return text;
}

Json parse_with_bare_nan(std::string_view text) {
  std::string strict;
  while (!text.empty()) {
    std::string token(take_token(text));
    if (!token.starts_with('"')) {
      boost::replace_all(token, "NaN", R"("NaN")");
      boost::replace_all(token, "Infinity", R"("Infinity")");
      boost::replace_all(token, R"(-"Infinity")", R"("-Infinity")");
    }
    strict += token;
  }
  return parse_or_null(strict);
}

}  // namespace trainhost::wandb

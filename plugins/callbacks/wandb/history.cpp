#include "plugins/callbacks/wandb/history.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "lib/tracking/names.hpp"

namespace trainhost::wandb {
namespace {

constexpr size_t max_buckets = 512;
constexpr std::array<std::string_view, 3> non_finite = {"NaN", "Infinity", "-Infinity"};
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

/// `on_string` gets each quoted string whole, and what follows it. `on_other` gets the text from
/// any other byte on, and says how much of it it used.
template <class OnString, class OnOther>
void scan_json(std::string_view text, OnString on_string, OnOther on_other) {
  while (!text.empty()) {
    size_t used = 1;
    if (text.front() == '"') {
      while (used < text.size() && text[used] != '"') used += text[used] == '\\' ? 2 : 1;
      used = std::min(used + 1, text.size());
      on_string(text.substr(0, used), text.substr(used));
    } else {
      used = on_other(text);
    }
    text.remove_prefix(used);
  }
}

}  // namespace

void History::advance_clock(int64_t time_ms, int64_t started_ms) {
  runtime = std::max(runtime, earlier_runtime + (static_cast<double>(time_ms) - started_ms) / 1000);
}

History::Additions History::add(std::span<const delivery::Record> records, int64_t started_ms) {
  Additions added;
  std::set<std::string> known(charted.begin(), charted.end());
  for (const delivery::Record& record : records) {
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
  std::string text;
  scan_json(
      dump_json(value),
      [&](std::string_view quoted, std::string_view rest) {
        const std::string_view word = quoted.substr(1, quoted.size() - 2);
        const bool is_key = rest.starts_with(':');
        text += !is_key && std::ranges::find(non_finite, word) != non_finite.end() ? word : quoted;
      },
      [&](std::string_view rest) {
        text += rest.front();
        return size_t{1};
      });
  return text;
}

Json parse_with_bare_nan(std::string_view text) {
  std::string strict;
  scan_json(
      text, [&](std::string_view quoted, std::string_view) { strict += quoted; },
      [&](std::string_view rest) {
        for (const std::string_view word : non_finite) {
          if (!rest.starts_with(word)) continue;
          ((strict += '"') += word) += '"';
          return word.size();
        }
        strict += rest.front();
        return size_t{1};
      });
  try {
    return parse_json(strict, "W&B's answer");
  } catch (const InputError&) {
    return nullptr;
  }
}

}  // namespace trainhost::wandb

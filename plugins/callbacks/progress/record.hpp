#pragma once

#include <fmt/format.h>

#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/text.hpp"
#include "lib/tracking/media.hpp"
#include "plugins/callbacks/progress/format.hpp"

namespace trainhost::progress {

// `watch` adds a number for each parameter; those belong in a tracker.
inline constexpr size_t max_shown_in_group = 14;
inline constexpr size_t max_shown_texts = 8;
inline constexpr size_t max_shown_text_bytes = 300;

using Fields = std::vector<std::string>;

/// The clock's figures crowd out what an evaluation found; trainer_state.json has them.
inline bool is_clutter(std::string_view name) {
  const bool is_evaluation = name.starts_with("eval_") || name.starts_with("test_");
  return name == "total_flos" || name == "train_steps_per_second" ||
         (is_evaluation && (name.ends_with("_runtime") || name.ends_with("_per_second")));
}

inline void append_wrapped(std::string& text, size_t column, size_t indent, const Fields& fields,
                           const Style& style) {
  for (const std::string& field : fields) {
    const size_t size = 2 + columns(field);
    if (style.width > 0 && column > indent && column + size >= style.width) {
      text += '\n' + std::string(indent, ' ');
      column = indent;
    }
    text.append("  ").append(field);
    column += size;
  }
}

/// The start of a text in quotes, with whatever is not printable escaped.
inline std::string excerpt(std::string_view text) {
  const std::string_view start = text.substr(0, max_shown_text_bytes);
  return fmt::format("{:?}{}", start.substr(0, find_invalid_utf8(start)),
                     start.size() < text.size() ? "..." : "");
}

/// The numbers and texts of a log record, copied so that another thread can lay them out.
struct Record {
  struct Metric {
    std::string name;
    double value;
    bool is_count;

    [[nodiscard]] std::string value_text() const {
      if (!std::isfinite(value)) return format_number(value);
      if (name == "learning_rate") return fmt::format("{:.2e}", value);
      if (name.starts_with("train_info/") && name.find("_memory") != std::string::npos) {
        return fmt::format("{:.0f} MB", value / 1e6);
      }
      const bool is_whole = is_count || (value >= 100 && value == std::floor(value));
      return is_whole && std::abs(value) < 1e15 ? fmt::format("{:.0f}", value)
                                                : format_number(value);
    }
  };

  Record(const Event& event, const std::vector<const trainhost_media*>& media)
      : step(event.step()),
        max_steps(event.state().max_steps),
        max_epochs(event.state().num_train_epochs) {
    for (const trainhost_media* item : media) {
      if (item->kind != TRAINHOST_MEDIA_TEXT) continue;
      const std::string name = fmt::format("{:?}", item->name);
      texts.push_back(name.substr(1, name.size() - 2) + ": " + excerpt(item->text));
    }
    if (const size_t count = texts.size(); count > max_shown_texts) {
      texts.resize(max_shown_texts - 1);
      texts.push_back(fmt::format("({} more texts)", count - texts.size()));
    }
    const bool has_numbers = media.empty() || has_own_numbers(event);
    metrics.reserve(event.metrics().size());
    for (const trainhost_metric* metric : event.metrics()) {
      if (!has_numbers && metric->name != std::string_view("epoch")) continue;
      if (metric->kind >= TRAINHOST_METRIC_HISTOGRAM || is_clutter(metric->name)) continue;
      metrics.push_back({metric->name, metric->value, metric->kind == TRAINHOST_METRIC_INT});
    }
  }

  /// One line, and one more for each group such as train_info/ and each text; wrapped on a
  /// terminal. "" if the record has nothing to show.
  [[nodiscard]] std::string text(const Style& style) const {
    std::string head =
        is_final ? "final" : fmt::format("step {:>{}}", step, fmt::formatted_size("{}", max_steps));
    std::map<std::string_view, Fields> groups;
    for (const Metric& metric : metrics) {
      std::string_view name = metric.name;
      if (name == "epoch") {
        const size_t digits = fmt::formatted_size("{}.00", max_epochs);
        if (!is_final) head += fmt::format("  epoch {:>{}.2f}", metric.value, digits);
        continue;
      }
      const std::string_view group = name.substr(0, name.find('/') + 1);
      name.remove_prefix(group.size());
      std::string value = metric.value_text();
      if (!std::isfinite(metric.value)) value = style.red(value);
      if (metric.name == new_best) value = style.green(value + " best");
      if (name == "learning_rate") name = "lr";
      const bool is_result =
          group.empty() && (name.starts_with("eval_") || name.starts_with("test_"));
      groups[group].push_back((is_result ? style.cyan(name) : style.dim(name)) + " " + value);
    }

    std::string text;
    for (auto& [group, fields] : groups) {
      if (!group.empty()) {
        if (fields.size() > max_shown_in_group) {
          fields = {style.dim(fmt::format("({} values)", fields.size()))};
        }
        fields.insert(fields.begin(), std::string(group.substr(0, group.size() - 1)) + ":");
      }
      if (!text.empty()) text += '\n';
      text += style.dim(head);
      append_wrapped(text, head.size(), head.size(), fields, style);
    }
    for (const std::string& line : texts) {
      text.append(text.empty() ? "" : "\n").append(style.dim(head)).append("  ").append(line);
    }
    return text;
  }

  int64_t step;
  int64_t max_steps;
  int64_t max_epochs;
  std::vector<Metric> metrics;
  std::vector<std::string> texts;
  bool is_final = false;  ///< of the finished model, whose weights may be an earlier step's
  std::string new_best;   ///< the metric that has just reached its best value, if any
};

}  // namespace trainhost::progress

// trainhost status
#include <algorithm>
#include <map>
#include <set>

#include "base/console.hpp"
#include "base/logging.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "tools/commands.hpp"
#include "tools/parse_arguments.hpp"
#include "tools/watch/run_status.hpp"

namespace trainhost {
namespace {

using Column = std::vector<std::string>;  ///< its heading, then a cell for each run

std::string cell(const Json& value) {
  if (value.is_null() || value == Json("")) return "-";
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

std::string metric_cell(const Json& value) {
  if (!value.is_number_float()) return cell(value);
  const double number = value;
  return std::abs(number) >= 1e4 && std::abs(number) < 1e9 ? fmt::format("{:.0f}", number)
                                                           : fmt::format("{:.4g}", number);
}

bool is_result(std::string_view metric) {
  return !metric.ends_with("_runtime") && !metric.ends_with("_per_second") &&
         !metric.ends_with("_samples") && metric != "total_flos";
}

void print_run(const Json& run) {
  const auto line = [](std::string_view label, const std::string& text) {
    if (!text.empty()) console::print(fmt::format("{:<11}{}", label, text));
  };
  std::string state = run["state"];
  if (state == "running")
    state += fmt::format(" on {}, process {}", cell(run["machine"]), cell(run["pid"]));
  if (run["message"] != Json("")) state += ". " + cell(run["message"]);
  line("Run", run["run"]);
  line("State", state);

  std::string step = fmt::format("{} of {}", cell(run["step"]), cell(run["max_steps"]));
  if (run["epoch"].is_number()) step += fmt::format(", epoch {:.2f}", run["epoch"].get<double>());
  line("Step", step);
  std::vector<std::string> times;
  if (run["seconds"].is_number()) times.push_back(format_duration(run["seconds"]) + " elapsed");
  if (run["seconds_left"].is_number())
    times.push_back(format_duration(run["seconds_left"]) + " left");
  line("Time", join(times));
  if (!run["checkpoint"].is_null()) line("Checkpoint", "step " + cell(run["checkpoint"]));
  if (!run["best_step"].is_null()) {
    line("Best", fmt::format("{} {} at step {}",
                             cell(run["settings"].value("metric_for_best_model", Json())),
                             metric_cell(run["best_metric"]), cell(run["best_step"])));
  }

  const char* label = "Metrics";
  for (const auto& [name, value] : run["metrics"].items()) {
    if (is_result(name))
      line(std::exchange(label, ""), fmt::format("{:<20} {}", name, metric_cell(value)));
  }
  label = "Plugins";
  for (const auto& [name, spent] : run["plugin_seconds"].items()) {
    const double seconds = spent;
    line(std::exchange(label, ""),
         fmt::format("{:<20} {:.3f} s, {:.1f}% of the time", name, seconds,
                     100 * seconds / std::max(run["seconds"].get<double>(), seconds)));
  }
}

/// Nested objects become dotted names, as on the command line.
void flatten(const Json& settings, const std::string& prefix, Json& flat) {
  for (const auto& [key, value] : settings.items()) {
    if (value.is_object())
      flatten(value, prefix + key + ".", flat);
    else if (!value.is_null())
      flat[prefix + key] = value;
  }
}

/// A column for each name that any of the objects has.
std::map<std::string, std::vector<Json>> by_name(const std::vector<Json>& objects) {
  std::map<std::string, std::vector<Json>> values;
  for (size_t i = 0; i < objects.size(); ++i) {
    for (const auto& [name, value] : objects[i].items())
      values.try_emplace(name, objects.size()).first->second[i] = value;
  }
  return values;
}

Column column(const std::string& heading, const std::vector<Json>& values,
              std::string (*show)(const Json&)) {
  Column cells{heading};
  std::ranges::transform(values, std::back_inserter(cells), show);
  return cells;
}

std::vector<Column> comparison(const std::vector<Json>& runs) {
  std::vector<Column> columns = {{"run"}, {"state"}, {"step"}};
  std::vector<Json> metrics, settings;
  for (const Json& run : runs) {
    columns[0].push_back(run["run"]);
    columns[1].push_back(run["state"]);
    columns[2].push_back(cell(run["step"]) + "/" + cell(run["max_steps"]));
    metrics.push_back(run["metrics"]);
    flatten(run["settings"], "", settings.emplace_back(Json::object()));
  }
  for (const auto& [name, values] : by_name(metrics)) {
    if (name == "loss" || (is_result(name) && (name.starts_with("eval_") ||
                                               name.starts_with("test_") || name == "perplexity")))
      columns.push_back(column(name, values, metric_cell));
  }
  const std::set<std::string> only_places = {"output_dir", "logging_dir", "overwrite_output_dir",
                                             "resume_from_checkpoint"};
  const auto all = by_name(settings);
  for (const auto& [name, values] : all) {
    // The optimizer's kwargs repeat learning_rate and its kin.
    const auto is_original = [&](const auto& other) {
      return !other.first.starts_with("optimizer.") && other.second == values;
    };
    if (only_places.contains(name) || std::ranges::count(values, values[0]) == std::ssize(values) ||
        (name.starts_with("optimizer.") && std::ranges::any_of(all, is_original)))
      continue;
    columns.push_back(column(name, values, cell));
  }
  return columns;
}

void print_table(const std::vector<Column>& columns) {
  for (size_t row = 0; row < columns[0].size(); ++row) {
    std::string line;
    for (const Column& cells : columns)
      line += fmt::format("{:<{}}  ", cells[row],
                          std::ranges::max(cells, {}, &std::string::size).size());
    console::print(trim(line));
  }
}

}  // namespace

int status_command(const std::vector<std::string>& args) {
  CLI::App app("Shows a live or ended run, or compares several.", "trainhost status");
  std::vector<std::string> folders;
  bool as_json = false;
  app.add_option("RUN_DIR", folders, "A run's output_dir")->required();
  app.add_flag("--json", as_json, "Print an object, or for several folders a list of them");
  if (!parse_arguments(app, args)) return 0;

  std::vector<Json> runs;
  for (const std::string& folder : folders) {
    try {
      runs.push_back(read_run_status(expand_home(folder)));
    } catch (const InputError& error) {
      if (folders.size() == 1) throw;
      logging::warn(error.what());  // runs/* may match other things too
    }
  }
  if (runs.empty()) throw InputError("none of these folders holds a run");
  if (as_json)
    console::print(dump_json(folders.size() == 1 ? runs[0] : Json(runs), 2));
  else if (runs.size() == 1)
    print_run(runs[0]);
  else
    print_table(comparison(runs));
  return 0;
}

}  // namespace trainhost

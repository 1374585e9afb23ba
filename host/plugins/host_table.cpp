#include "host/plugins/host_table.hpp"

#include <fmt/format.h>
#include <trainhost/ext/console.h>
#include <trainhost/ext/holds.h>

#include <algorithm>
#include <cstring>

#include "base/console.hpp"
#include "base/files.hpp"
#include "base/logging.hpp"
#include "base/text.hpp"
#include "host/plugins/finder.hpp"

namespace trainhost {
namespace {

constexpr size_t max_metric_name_bytes = 1024;
constexpr uint32_t max_histogram_buckets = 1 << 16;

const char* or_empty(const char* text) { return text == nullptr ? "" : text; }

const trainhost_value* option(const trainhost_host* host, const char* name) noexcept {
  return Instance::of(host).options().find(or_empty(name));
}

const trainhost_value* argument(const trainhost_host* host, const char* key) noexcept {
  return Instance::of(host).context().arguments.read(or_empty(key));
}

const trainhost_value* model_config(const trainhost_host* host) noexcept {
  return Instance::of(host).context().model_config.read("");
}

void log(const trainhost_host* host, uint32_t level, const char* message) noexcept {
  logging::write(level, host->instance_name, or_empty(message));
}

void set_error(const trainhost_host* host, const char* message) noexcept {
  Instance& caller = Instance::of(host);
  if (caller.is_on_training_thread("set_error")) caller.fail(TRAINHOST_ERROR, or_empty(message));
}

void request_stop(const trainhost_host* host, const char* reason) noexcept {
  Instance::of(host).context().stop.offer({host->instance_name, or_empty(reason)});
}

bool is_hosts_metric(std::string_view name) {
  constexpr std::string_view names[] = {
      "loss",          "grad_norm",  "learning_rate",   "epoch",
      "step",          "eval_loss",  "test_loss",       "train_loss",
      "train_runtime", "total_flos", "skipped_updates", "num_input_tokens_seen"};
  return std::ranges::count(names, name) > 0;
}

void add_entry(Instance& caller, Record::Entry entry) {
  PluginMetrics& metrics = caller.context().metrics;
  std::string& name = entry.name;
  const std::string prefix = std::string(metrics.prefix) + "_";
  if (!name.empty() && prefix.size() > 1 && !name.starts_with(prefix) &&
      name.find('/') == std::string::npos) {
    name.insert(0, prefix);
  }
  check_may_log(caller, name, false);
  entry.author = &caller;
  metrics.added.add(std::move(entry));
}

trainhost_status add_metric(const trainhost_host* host, const char* name, double value) noexcept {
  return serve(host, "add_metric",
               [&](Instance& caller) { add_entry(caller, {required(name), value}); });
}

trainhost_status add_histogram(const trainhost_host* host, const char* name,
                               const trainhost_histogram* histogram) noexcept {
  return serve(host, "add_histogram", [&](Instance& caller) {
    if (!TRAINHOST_HAS(trainhost_histogram, required(histogram), sum_of_squares) ||
        histogram->bucket_count == 0 || histogram->bucket_count > max_histogram_buckets) {
      throw Error(
          fmt::format("it needs its struct_size and 1 to {} buckets", max_histogram_buckets));
    }
    Record::Entry entry{required(name), NAN, TRAINHOST_METRIC_HISTOGRAM};
    std::memcpy(&entry.histogram, histogram,
                std::min(histogram->struct_size, TRAINHOST_HISTOGRAM_STRUCT_SIZE));
    entry.histogram.struct_size = TRAINHOST_HISTOGRAM_STRUCT_SIZE;
    entry.counts.assign(required(histogram->counts), histogram->counts + histogram->bucket_count);
    add_entry(caller, std::move(entry));
  });
}

trainhost_status latest_metric(const trainhost_host* host, const char* name,
                               double* value) noexcept {
  return serve(host, "latest_metric", [&](Instance& caller) {
    const auto& latest = caller.context().metrics.latest;
    const auto found = latest.find(std::string_view(required(name)));
    if (found == latest.end())
      throw Error(fmt::format("{} has not been logged", name), TRAINHOST_NOT_FOUND);
    *required(value) = found->second;
  });
}

trainhost_status ignore_event(const trainhost_host* host, uint32_t type) noexcept {
  return serve(host, "ignore_event", [&](Instance& caller) {
    if (type == TRAINHOST_EVENT_EXIT) throw Error("exit cannot be ignored");
    if (type < caller.handlers.size()) caller.handlers[type] = nullptr;
    caller.context().listeners_changed = true;
  });
}

constexpr trainhost_holds_ext holds_table{
    .struct_size = TRAINHOST_HOLDS_EXT_STRUCT_SIZE,
    .hold =
        [](const trainhost_host* host, const char* folder) noexcept {
          return serve(host, "hold", [&](Instance& caller) {
            const uint32_t event = caller.context().event;
            // At other events, rotation may be under way in the background.
            if (event != TRAINHOST_EVENT_SAVE && event != TRAINHOST_EVENT_INIT_END) {
              throw Error("it works at init_end and save only", TRAINHOST_WRONG_EVENT);
            }
            if (!fs::is_directory(required(folder))) {
              throw Error(fmt::format("there is no checkpoint {}", folder), TRAINHOST_NOT_FOUND);
            }
            caller.context().holds.hold(folder);
          });
        },
    .release = [](const trainhost_host* host, const char* folder) noexcept -> trainhost_status {
      const bool was_held = Instance::of(host).context().holds.release(or_empty(folder));
      return was_held ? TRAINHOST_OK : TRAINHOST_NOT_FOUND;
    }};

constexpr trainhost_console_ext console_table{
    .struct_size = TRAINHOST_CONSOLE_EXT_STRUCT_SIZE,
    .width = [](const trainhost_host*) noexcept { return console::width(); },
    .has_color = [](const trainhost_host*) noexcept -> uint32_t { return console::has_color(); },
    .set_status =
        [](const trainhost_host* host, const char* lines) noexcept {
          console::set_status(host->host_data, or_empty(lines));
        },
    .print =
        [](const trainhost_host* host, const char* line) noexcept {
          logging::print(host->instance_name, or_empty(line));
        }};

/// The table of the bundled plugin that provides "extension:ID". Libraries are loaded only on the
/// training thread.
const void* provided_extension(const trainhost_host* host, const char* id) noexcept {
  if (std::this_thread::get_id() != Instance::of(host).context().training_thread) return nullptr;
  try {
    const Library* library = Finder::provider("extension", id, {});
    return library == nullptr ? nullptr : library->extension<void>(id, 0);
  } catch (const std::exception& error) {
    log(host, TRAINHOST_LEVEL_ERROR, error.what());
    return nullptr;
  }
}

const void* get_extension(const trainhost_host* host, const char* id) noexcept {
  const std::string_view wanted = or_empty(id);
  if (wanted == TRAINHOST_EXT_HOLDS) return &holds_table;
  if (wanted == TRAINHOST_EXT_CONSOLE) return &console_table;
  if (wanted == TRAINHOST_EXT_MEDIA) return &media_table;
  const auto& others = Instance::of(host).context().extensions;
  if (const auto found = others.find(wanted); found != others.end()) return found->second;
  return provided_extension(host, or_empty(id));
}

}  // namespace

void check_may_log(const Instance& caller, std::string_view name, bool is_media) {
  const HostContext& context = caller.context();
  if (context.event == no_event || context.event == TRAINHOST_EVENT_EXIT) {
    throw Error("metrics can be added from init_end until just before exit", TRAINHOST_WRONG_EVENT);
  }
  if (name.empty() || name.size() > max_metric_name_bytes ||
      find_invalid_utf8(name) != std::string::npos) {
    throw Error(
        fmt::format("a metric's name must be 1 to {} bytes of UTF-8", max_metric_name_bytes));
  }
  const Record::Entry* metric = context.metrics.added.find(name);
  const Media* media = context.metrics.added.find_media(name);
  if (is_hosts_metric(name) || (metric != nullptr && metric->author != &caller) ||
      (media != nullptr && media->author() != &caller)) {
    throw Error(
        fmt::format("the name {} is taken by the host or another plugin. Choose another", name));
  }
  if (is_media ? metric != nullptr : media != nullptr)
    throw Error(fmt::format("{} cannot name both a metric and media. Choose another name", name));
}

trainhost_host make_host_table() {
  return {.struct_size = TRAINHOST_HOST_STRUCT_SIZE,
          .abi_major = TRAINHOST_ABI_MAJOR,
          .abi_minor = TRAINHOST_ABI_MINOR,
          .version = TRAINHOST_VERSION,
          .get_extension = get_extension,
          .option = option,
          .argument = argument,
          .model_config = model_config,
          .log = log,
          .set_error = set_error,
          .request_stop = request_stop,
          .add_metric = add_metric,
          .add_histogram = add_histogram,
          .latest_metric = latest_metric,
          .ignore_event = ignore_event};
}

}  // namespace trainhost

#include "lib/tracking/tracker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <trainhost/tracker.hpp>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "lib/http/secrets.hpp"
#include "lib/tracking/log_position.hpp"
#include "lib/tracking/run_config.hpp"

namespace trainhost {
namespace {

/// What from_pretrained needs, out of all that lies in output_dir.
std::vector<fs::path> model_files(const fs::path& output_dir) {
  std::vector<fs::path> files = list_files(output_dir);
  std::erase_if(files, [](const fs::path& file) {
    const std::string name = file.filename();
    const auto starts = {"model.",    "model-",         "config.json",    "generation_config.",
                         "vocab.",    "merges.",        "special_tokens", "added_tokens.",
                         "tokenizer", "chat_template.", "adapter_",       "base_config."};
    return std::ranges::none_of(starts, [&](const char* start) { return name.starts_with(start); });
  });
  if (const fs::path templates = output_dir / "additional_chat_templates";
      fs::is_directory(templates)) {
    std::ranges::copy(list_files(templates), std::back_inserter(files));
  }
  return files;
}

std::string amount(uint64_t records, uint64_t uploads) {
  std::vector<std::string> parts;
  if (records > 0) parts.push_back(counted(records, "record"));
  if (uploads > 0) parts.push_back(counted(uploads, "upload"));
  return parts.empty() ? "records" : join(parts, " and ");
}

/// One of sending_options, which a third party's tracker need not declare.
Seconds seconds_option(Host host, const char* name, double least, double most) {
  if (Value(host.raw()->option(host.raw(), name), name).is_set()) {
    return Seconds(number_option(host, name, least, most));
  }
  const auto* usual =
      std::ranges::find(sending_options, std::string_view(name), &trainhost_option::name);
  return Seconds(std::stod(usual->default_value));
}

}  // namespace

std::vector<trainhost_option> tracker_options(std::vector<trainhost_option> own) {
  std::ranges::copy(sending_options, std::back_inserter(own));
  return own;
}

LogModel as_log_model(const Setting& setting) {
  const std::string word = to_lower(setting.value);
  if (word == "checkpoint") return LogModel::checkpoint;
  if (word == "end" || word == "true") return LogModel::end;
  if (word.empty() || word == "false") return LogModel::never;
  setting.refuse("write false, end or checkpoint");
}

Seconds exit_timeout(const Event& event, Seconds flush_timeout) {
  const bool detached = event->exit_reason == TRAINHOST_EXIT_DETACHED;
  return detached ? std::min(flush_timeout, Seconds(2)) : flush_timeout;
}

std::string set_flags(Host host, const std::vector<const char*>& options) {
  std::string flags;
  for (const char* name : options) {
    const Json value = to_json(host.option(name));
    if (value.is_null() || value == false) continue;
    flags += " --set " + shell_word(fmt::format("{}.{}={}", host.instance_name(), name,
                                                without_credentials(setting_text(value))));
  }
  return flags;
}

Tracker::Tracker(Host host, TrackerConfig config)
    : host_(host),
      config_(std::move(config)),
      flush_timeout_(seconds_option(host, "flush_timeout", 0, 1e7)),
      flush_only_(flag_argument(host, "flush_only")),
      identity_(config_.defaults) {
  // Services take a run for dead after a minute or more without a heartbeat.
  settings_.send_interval =
      std::min(seconds_option(host, "send_interval", 0.001, 30), config_.longest_send_interval);
  settings_.context.request_timeout = seconds_option(host, "request_timeout", 0.001, 1e7);
  if (config_.log_model != LogModel::never) {
    settings_.context.max_waiting_file_bytes =
        number_option(host, max_backlog_option.name, 0, 1e7) * 1e9;
  }
  if (config_.has_own_handlers) return;
  if (!config_.enabled) host.ignore_event(TRAINHOST_EVENT_LOG);
  if (!config_.enabled || config_.log_model != LogModel::checkpoint) {
    host.ignore_event(TRAINHOST_EVENT_SAVE);
  }
}

std::string Tracker::save_state() {
  try {
    if (queue_) queue_->sync();
  } catch (const Error& error) {  // the checkpoint should still say which run it is
    host_.warn(error.what());
  }
  return dump_json({{"run", identity_}, {"records", records_}});
}

void Tracker::load_state(std::string_view bytes, uint32_t /*version*/) {
  if (config_.resume == "never") return;
  const Json state = parse_json(bytes, "its state in the checkpoint");
  identity_.update(state.at("run"));
  records_ = state.at("records");
}

/// After a restart the steps since the checkpoint are not redone, so their records must stay, and
/// there may be no checkpoint yet to name the run. The dead process's spool tells both.
void Tracker::follow_dead_process(const std::string& host_process) {
  const std::vector<fs::path> folders = Spool::list(settings_.folder);
  if (folders.empty() || !starts_within_attempt(host_.state())) return;
  const std::unique_ptr<Spool> spool = Spool::claim(folders.back());
  if (!spool || spool->run().value("host_process", "") != host_process) return;
  for (auto& [key, value] : identity_.get_ref<Json::object_t&>()) value = spool->run().at(key);
  records_ = spool->run().at("records_before").get<int64_t>() + spool->count_records();
  config_.resume = "allow";
}

void Tracker::on_init_end(Event& /*event*/) {
  if (!config_.enabled) return host_.info("switched off by its settings; nothing is logged");
  if (config_.given.contains("id") && config_.given["id"] != identity_["id"]) records_ = 0;
  identity_.update(config_.given);
  settings_.folder =
      fs::path(host_.argument("output_dir").text()) / "unsent" / host_.instance_name();
  if (!flush_only_) {
    const std::string host_process = environment("TRAINHOST_PID");  // only an isolated one has it
    if (!host_process.empty()) follow_dead_process(host_process);
    settings_.run = identity_;
    settings_.run.update(
        {{"started_ms", now_ms()}, {"resume", config_.resume}, {"records_before", records_}});
    if (!host_process.empty()) settings_.run["host_process"] = host_process;
    config_.describe(settings_.run);
  }
  settings_.corrections = config_.given;
  // The id is what a flush cannot correct: it would merge several runs.
  settings_.corrections.erase("id");
  if (flush_only_) settings_.corrections["resume"] = config_.resume;
  settings_.make_sender = config_.make_sender;
  settings_.context.log = [this](uint32_t level, const std::string& text) {
    host_.raw()->log(host_.raw(), level, without_secrets(text).c_str());
  };
  queue_.emplace(settings_);
}

void Tracker::on_log(Event& event) {
  if (!queue_) return;
  const auto is_histogram = [](const trainhost_metric* metric) {
    return metric->kind == TRAINHOST_METRIC_HISTOGRAM;
  };
  const std::vector<const trainhost_media*> media = media_.items();
  // An event that only brings media has no row of numbers.
  if (has_own_numbers(event) ||
      (std::ranges::any_of(event.metrics(), is_histogram) ? !config_.histograms_are_media
                                                          : media.empty())) {
    push(encode_metrics(event, !config_.histograms_are_media, records_));
  }
  for (const trainhost_metric* metric : event.metrics()) {
    if (config_.histograms_are_media && is_histogram(metric)) {
      push(encode_histogram(event, *metric, records_));
    }
  }
  if (config_.shows_media) {
    for (const trainhost_media* item : media) push(encode_media(event, *item, records_));
  } else if (!media.empty() && !std::exchange(noted_media_, true)) {
    host_.info("it takes no text, images or tables, so they are left out");
  }
}

void Tracker::push(std::string_view record) {
  queue_->push(record);
  ++records_;
}

void Tracker::on_save(Event& event) {
  const fs::path folder = event->checkpoint_dir;
  if (queue_) queue_->push_files(event, folder.filename(), list_files(folder));
}

void Tracker::push_exit(Event& event) {
  const bool trained =
      event.state().max_steps > 0 && (event->exit_reason == TRAINHOST_EXIT_FINISHED ||
                                      event->exit_reason == TRAINHOST_EXIT_STOPPED);
  try {
    if (trained && config_.log_model != LogModel::never) {
      queue_->push_files(event, std::string(final_model_name),
                         model_files(host_.argument("output_dir").text()));
    }
  } catch (const std::exception& error) {
    host_.warn(fmt::format("the final model is not uploaded: {}", error.what()));
  }
  queue_->push(without_secrets(encode_exit(event)));
}

void Tracker::on_exit(Event& event) {
  if (!queue_) return;
  if (!flush_only_) push_exit(event);
  const SendQueue::Outcome outcome = queue_->finish(exit_timeout(event, flush_timeout_));
  std::error_code not_empty;
  fs::remove(settings_.folder.parent_path(), not_empty);
  report_outcome(outcome);
}

void Tracker::report_outcome(const SendQueue::Outcome& outcome) const {
  if (outcome.refused > 0) {
    host_.warn(fmt::format("{} could not be logged; see {}", counted(outcome.refused, "record"),
                           queue_->refused_file().string()));
  }
  if (flush_only_ && outcome.sent + outcome.sent_uploads > 0) {
    host_.info("sent " + amount(outcome.sent, outcome.sent_uploads));
  } else if (flush_only_ && !outcome.spools_remain) {
    host_.info("nothing is unsent");
  }
  if (!outcome.spools_remain) return;
  const std::string what = amount(outcome.unsent, outcome.unsent_uploads);
  const std::string message = without_secrets(
      fmt::format("{} not sent: {}\nThey are kept in {}. A resumed run sends them, or run this "
                  "with the same environment:\n  {}",
                  what, outcome.error, settings_.folder.string(), flush_command()));
  // A run that trained has not failed because of this, but a flush has.
  if (flush_only_) throw Error(message);
  host_.warn(message);
}

std::string Tracker::flush_command() const {
  const std::string output_dir = shell_word(host_.argument("output_dir").text());
  if (host_.instance_name() != config_.plugin) {  // only a run file can name an instance
    return "trainhost flush RUN.json --output_dir " + output_dir;
  }
  return fmt::format("trainhost flush --output_dir {} --plugin {}{}", output_dir,
                     shell_word(config_.library.empty() ? config_.plugin : config_.library),
                     set_flags(host_, config_.connection_options));
}

std::string Tracker::without_secrets(std::string text) const {
  return http::mask_secrets(std::move(text), config_.secrets);
}

}  // namespace trainhost

#include "lib/delivery/tracker.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "lib/http/secrets.hpp"
#include "lib/tracking/settings.hpp"

namespace trainhost::delivery {
namespace {

/// Training goes on after an instance is detached, so it must not wait long.
constexpr Seconds detach_timeout{2};

/// What from_pretrained needs, out of all that lies in output_dir.
std::vector<fs::path> model_files(const fs::path& output_dir) {
  std::vector<fs::path> files = list_files(output_dir);
  std::erase_if(files, [](const fs::path& file) {
    const std::string name = file.filename();
    const auto starts = {"model.",    "model-",        "config.json",    "generation_config.",
                         "vocab.",    "merges.",       "special_tokens", "added_tokens.",
                         "tokenizer", "chat_template."};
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

}  // namespace

std::vector<trainhost_option> tracker_options(std::vector<trainhost_option> own) {
  own.insert(own.end(),
             {option("send_interval", TRAINHOST_TYPE_FLOAT, "10",
                     "Seconds for which records are gathered before they are sent"),
              option("request_timeout", TRAINHOST_TYPE_FLOAT, "60",
                     "Seconds of silence after which a request is tried again"),
              option("flush_timeout", TRAINHOST_TYPE_FLOAT, "60",
                     "Seconds to keep sending at exit; the rest stays for `trainhost flush`")});
  return own;
}

LogModel as_log_model(const Setting& setting) {
  const std::string word = to_lower(setting.value);
  if (word == "checkpoint") return LogModel::checkpoint;
  if (word == "end" || word == "true") return LogModel::end;
  if (word.empty() || word == "false") return LogModel::never;
  setting.refuse("write false, end or checkpoint");
}

Tracker::Tracker(Host host, Service service)
    : host_(host),
      service_(std::move(service)),
      flush_timeout_(number_option(host, "flush_timeout", 0, 1e7)),
      flush_only_(is_on(host, "flush_only")),
      identity_(service_.defaults) {
  // Services take a run for dead after a minute or more without a sign of life.
  settings_.send_interval = std::min(Seconds(number_option(host, "send_interval", 0.001, 30)),
                                     service_.longest_send_interval);
  settings_.request_timeout = Seconds(number_option(host, "request_timeout", 0.001, 1e7));
  if (service_.log_model != LogModel::never) {
    settings_.max_waiting_file_bytes = number_option(host, max_backlog_option.name, 0, 1e7) * 1e9;
  }
  if (!service_.enabled) host.ignore_event(TRAINHOST_EVENT_LOG);
  if (!service_.enabled || service_.log_model != LogModel::checkpoint) {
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
  if (service_.resume == "never") return;
  const Json state = parse_json(bytes, "its state in the checkpoint");
  identity_.update(state.at("run"));
  records_ = state.at("records");
}

void Tracker::on_init_end(Event& /*event*/) {
  if (!service_.enabled) return host_.info("switched off by its settings; nothing is logged");
  if (service_.given.contains("id") && service_.given["id"] != identity_["id"]) records_ = 0;
  identity_.update(service_.given);
  if (!flush_only_) {
    settings_.run = identity_;
    settings_.run.update(
        {{"started_ms", now_ms()}, {"resume", service_.resume}, {"records_before", records_}});
    service_.describe(settings_.run);
  }
  settings_.corrections = service_.given;
  // The id is what a flush cannot correct: it would pour several runs into one.
  settings_.corrections.erase("id");
  if (flush_only_) settings_.corrections["resume"] = service_.resume;
  settings_.folder =
      fs::path(host_.argument("output_dir").text()) / "unsent" / host_.instance_name();
  settings_.make_sender = service_.make_sender;
  settings_.report = [this](uint32_t level, const std::string& text) {
    host_.raw()->log(host_.raw(), level, without_secrets(text).c_str());
  };
  queue_.emplace(settings_);
}

void Tracker::on_log(Event& event) {
  if (!queue_) return;
  const auto is_histogram = [](const trainhost_metric* metric) {
    return metric->kind == TRAINHOST_METRIC_HISTOGRAM;
  };
  if (!service_.shows_histograms && !told_of_histograms_ &&
      std::ranges::any_of(event.metrics(), is_histogram)) {
    told_of_histograms_ = true;
    host_.info("histograms are left out; wandb and tensorboard show them");
  }
  encode_metrics(line_, event, service_.shows_histograms);
  queue_->push(line_);
  ++records_;
}

void Tracker::on_save(Event& event) {
  const fs::path folder = event->checkpoint_dir;
  if (queue_) queue_->push_files(event, folder.filename(), list_files(folder));
}

void Tracker::queue_ending(Event& event) {
  const bool trained =
      event.state().max_steps > 0 && (event->exit_reason == TRAINHOST_EXIT_FINISHED ||
                                      event->exit_reason == TRAINHOST_EXIT_STOPPED);
  try {
    if (trained && service_.log_model != LogModel::never) {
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
  if (!flush_only_) queue_ending(event);
  const bool detached = event->exit_reason == TRAINHOST_EXIT_DETACHED;
  const Queue::Outcome outcome =
      queue_->finish(detached ? std::min(flush_timeout_, detach_timeout) : flush_timeout_);
  std::error_code not_empty;
  fs::remove(settings_.folder.parent_path(), not_empty);
  report_outcome(outcome);
}

void Tracker::report_outcome(const Queue::Outcome& outcome) const {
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
                  what, outcome.trouble, settings_.folder.string(), flush_command()));
  // A run that trained has not failed because of this, but a flush has.
  if (flush_only_) throw Error(message);
  host_.warn(message);
}

std::string Tracker::flush_command() const {
  const std::string output_dir = shell_word(host_.argument("output_dir").text());
  if (host_.instance_name() != service_.plugin) {  // only a run file can name an instance
    return "trainhost flush RUN.json --output_dir " + output_dir;
  }
  std::string command =
      fmt::format("trainhost flush --output_dir {} --plugin {}", output_dir, service_.plugin);
  for (const char* name : service_.connection_options) {
    if (!host_.option(name).is_set()) continue;
    const std::string setting = fmt::format("{}.{}={}", service_.plugin, name,
                                            without_credentials(host_.option(name).text()));
    command += " --set " + shell_word(setting);
  }
  return command;
}

std::string Tracker::without_secrets(std::string text) const {
  return http::blot_out(std::move(text), service_.secrets);
}

}  // namespace trainhost::delivery

#include "lib/delivery/queue.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace trainhost::delivery {
namespace {

constexpr size_t max_batch_bytes = size_t{512} << 10;

}  // namespace

Queue::Queue(Settings settings)
    : settings_(std::move(settings)),
      uploads_(settings_.make_sender, settings_.report, settings_.request_timeout),
      worker_(settings_.report) {
  claim_leftovers();
  if (!settings_.run.is_null()) {
    lanes_.push_back({.spool = Spool::create(settings_.folder, settings_.run)});
    own_ = lanes_.back().spool.get();
  }
  std::vector<Spool*> spools;
  spools.reserve(lanes_.size());
  for (const Lane& lane : lanes_) spools.push_back(lane.spool.get());
  uploads_.start(std::move(spools), own_);
  worker_.start([this] { return work(); }, settings_.send_interval);
}

void Queue::claim_leftovers() {
  Spool::finish_discarding(settings_.folder);
  for (const fs::path& folder : Spool::list(settings_.folder)) {
    try {
      if (auto spool = Spool::claim(folder)) {
        lanes_.push_back({.spool = std::move(spool)});
      } else {
        settings_.report(TRAINHOST_LEVEL_INFO,
                         fmt::format("{} belongs to a trainhost that is still running, which will "
                                     "send it",
                                     folder.string()));
      }
    } catch (const Error& error) {
      outcome_.spools_remain = true;
      outcome_.trouble = error.what();
    }
  }
}

void Queue::push_files(const Event& event, const std::string& name,
                       const std::vector<fs::path>& files) {
  const int64_t number = uploads_.attach(*own_, name, files, settings_.max_waiting_file_bytes);
  own_->append(encode_files(event, number, name));
  worker_.wake();
  own_->sync();
}

bool Queue::work() {
  const auto lane = std::ranges::find(lanes_, false, &Lane::closed);
  if (lane == lanes_.end()) return false;
  const bool leftover = lane->spool.get() != own_;
  try {
    const bool more = work_on(*lane);
    lane->lasting_failures = 0;
    if (!leftover) return more;
    lane->closed = !more;
  } catch (const Refusal& refusal) {
    give_up(*lane, refusal.what());
  } catch (const Json::exception& error) {
    give_up(*lane, fmt::format("{} is damaged: {}", lane->spool->folder().string(), error.what()));
  } catch (const Setback& setback) {
    if (!leftover || setback.general || worker_.cancellation().cancelled()) throw;
    if (++lane->lasting_failures < max_lasting_failures) throw;
    give_up(*lane, setback.what());
  }
  return true;
}

bool Queue::work_on(Lane& lane) {
  const bool own = lane.spool.get() == own_;
  if (!own && lane.spool->bytes_left() == 0) return false;
  open(lane);
  const auto now = std::chrono::steady_clock::now();
  if (own && !lane.ended && now - kept_alive_at_ >= lane.sender->keep_alive_interval()) {
    kept_alive_at_ = now;
    try {
      lane.sender->keep_alive(lane.spool->state().at("sender"));
    } catch (const Refusal& refusal) {
      settings_.report(TRAINHOST_LEVEL_DEBUG, refusal.what());
    }
  }
  // Records that come in during a request wait for the next round: chasing them would turn a fast
  // run into a stream of tiny requests.
  const uint64_t waiting = lane.spool->bytes_left();
  if (waiting == 0) return false;
  const bool repeat = !lane.batch_lines.empty();
  if (!repeat) take_batch(lane);
  const uint64_t taken = lane.batch_lines.size();
  const uint64_t settled = outcome_.sent + outcome_.refused;
  send_batch(lane);
  return repeat || taken < waiting || settled == outcome_.sent + outcome_.refused;
}

void Queue::open(Lane& lane) {
  const Json& state = lane.spool->state();
  if (!lane.sender) {
    Json& run = lane.run = lane.spool->run();
    if (!state.is_null()) {
      run.update(state.at("corrections"));
    } else if (own_ == nullptr || run.at("id") == settings_.run.at("id")) {
      run.update(lane.corrections = settings_.corrections);
    }
    lane.sender = settings_.make_sender(
        run, {settings_.report, &worker_.cancellation(), settings_.request_timeout,
              settings_.max_waiting_file_bytes, lane.spool.get() != own_});
  }
  const std::string address = lane.sender->address();
  if (state.is_null() || state.at("address") != address) {
    const Json corrections = state.is_null() ? lane.corrections : state.at("corrections");
    advance(lane,
            {{"address", address}, {"corrections", corrections}, {"sender", lane.sender->open()}});
  }
}

void Queue::take_batch(Lane& lane) {
  const std::string lines = lane.spool->peek(max_batch_bytes);
  const size_t limit = std::min(lane.batch_values, lane.sender->max_batch_values());
  size_t taken = 0;
  for (size_t values = 0; taken < lines.size();) {
    const size_t end = lines.find('\n', taken) + 1;
    std::optional<Record> record =
        decode_record(std::string_view(lines).substr(taken, end - taken));
    const bool joins = record && record->kind == Record::Kind::metrics;
    if (joins) values += std::max<size_t>(record->metrics.size(), 1);
    if (taken > 0 && (!joins || values > limit)) break;
    taken = end;
    if (record) lane.batch.push_back(std::move(*record));
    if (!joins) break;
  }
  lane.batch_lines = lines.substr(0, taken);
}

void Queue::send_batch(Lane& lane) {
  if (lane.batch.empty()) return set_aside(lane, "a record on disk is damaged");
  const Record& first = lane.batch.front();
  Json state = lane.spool->state();
  try {
    if (first.kind == Record::Kind::files) return send_files(lane, std::move(state));
    if (first.kind == Record::Kind::metrics) {
      lane.sender->send_metrics(lane.batch, state.at("sender"));
    } else {
      lane.ended = true;
      lane.sender->send_exit(first, state.at("sender"));
    }
    note_sent(lane, std::move(state));
  } catch (const Refusal& refusal) {
    if (lane.batch.size() == 1) {
      set_aside(lane, refusal.what());
    } else {  // halve the batch until the record at fault stands alone
      size_t values = 0;
      for (const Record& record : lane.batch) values += std::max<size_t>(record.metrics.size(), 1);
      lane.batch_values = values / 2;
      lane.batch.clear();
      lane.batch_lines.clear();
    }
  }
}

void Queue::send_files(Lane& lane, Json state) {
  const Record& record = lane.batch.front();
  if (lane.sender->uploads_apart()) {
    uploads_.release(*lane.spool, lane.run, state.at("sender"), record, lane.batch_lines);
    return note_sent(lane, std::move(state));
  }
  const fs::path folder = lane.spool->take_attachment(record.attachment);
  if (fs::exists(folder)) lane.sender->send_files(record, folder, state.at("sender"));
  note_sent(lane, std::move(state));
  lane.spool->discard(folder);
}

void Queue::note_sent(Lane& lane, Json state) {
  outcome_.sent += lane.batch.size();
  if (lane.batch_values < lane.sender->max_batch_values()) lane.batch_values *= 2;
  advance(lane, std::move(state));
}

void Queue::set_aside(Lane& lane, const std::string& why) {
  FileWriter(refused_file(), FileWriter::Mode::append).write(lane.batch_lines);
  if (outcome_.refused++ == 0) {
    settings_.report(TRAINHOST_LEVEL_WARNING, why + ". Going on without that record");
  }
  advance(lane, lane.spool->state());
}

void Queue::advance(Lane& lane, Json state) {
  const size_t bytes = lane.batch_lines.size();
  lane.batch.clear();
  lane.batch_lines.clear();
  try {
    lane.spool->advance(bytes, std::move(state));
  } catch (const Error& error) {  // a full disk is no reason to stop sending
    if (!std::exchange(progress_unwritable_, true)) {
      settings_.report(TRAINHOST_LEVEL_WARNING, error.what());
    }
  }
}

void Queue::give_up(Lane& lane, const std::string& why) {
  lane.closed = true;
  outcome_.trouble = why;
  settings_.report(TRAINHOST_LEVEL_WARNING, fmt::format("{}. The records are kept in {}", why,
                                                        lane.spool->folder().string()));
}

void Queue::stop_workers(Seconds deadline) {
  const auto end = std::chrono::steady_clock::now() + deadline;
  // The queue's first, since it hands over the last uploads.
  for (Worker* worker : {&worker_, &uploads_.worker()}) {
    const Seconds left = std::max<Seconds>(end - std::chrono::steady_clock::now(), Seconds(0));
    if (own_ != nullptr ? worker->finish(left) : worker->drain(deadline)) continue;
    if (outcome_.trouble.empty()) outcome_.trouble = worker->trouble();
  }
  if (outcome_.trouble.empty()) outcome_.trouble = uploads_.why_put_off();
  if (outcome_.trouble.empty()) outcome_.trouble = "flush_timeout has passed";
  outcome_.sent_uploads = uploads_.count_sent();
}

Queue::Outcome Queue::finish(Seconds deadline) {
  std::string disk_trouble;
  try {
    if (own_ != nullptr) own_->sync();  // first, in case the wait ends in a kill
  } catch (const Error& error) {
    disk_trouble = fmt::format("{}, so the newest of them are lost", error.what());
  }
  stop_workers(deadline);
  if (!disk_trouble.empty()) outcome_.trouble += "; " + disk_trouble;

  for (const Lane& lane : lanes_) {
    const uint64_t records = lane.spool->count_records_left();
    const uint64_t uploads = Uploads::count_left(*lane.spool);
    if (records + uploads == 0) lane.spool->remove();
    outcome_.spools_remain |= records + uploads > 0;
    outcome_.unsent += records;
    outcome_.unsent_uploads += uploads;
  }
  std::error_code not_empty;
  fs::remove(settings_.folder, not_empty);
  return outcome_;
}

}  // namespace trainhost::delivery

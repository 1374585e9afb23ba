#include "lib/tracking/send_queue.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace trainhost {
namespace {

constexpr size_t max_batch_bytes = size_t{512} << 10;
constexpr std::chrono::minutes store_pause{5};

}  // namespace

SendQueue::SendQueue(Settings settings)
    : settings_(std::move(settings)),
      uploads_(settings_.make_sender, settings_.context),
      worker_(settings_.context.log) {
  claim_leftovers();
  if (!settings_.run.is_null()) {
    deliveries_.push_back({.spool = Spool::create(settings_.folder, settings_.run)});
    own_ = deliveries_.back().spool.get();
  }
  std::vector<Spool*> spools;
  for (const Delivery& delivery : deliveries_) spools.push_back(delivery.spool.get());
  uploads_.start(std::move(spools), own_);
  worker_.start([this] { return work(); }, settings_.send_interval);
}

void SendQueue::claim_leftovers() {
  Spool::finish_discarding(settings_.folder);
  for (const fs::path& folder : Spool::list(settings_.folder)) {
    try {
      if (auto spool = Spool::claim(folder)) {
        deliveries_.push_back({.spool = std::move(spool)});
      } else {
        settings_.context.log(
            TRAINHOST_LEVEL_INFO,
            fmt::format("{} belongs to a trainhost that is still running, which will "
                        "send it",
                        folder.string()));
      }
    } catch (const Error& error) {
      outcome_.spools_remain = true;
      outcome_.error = error.what();
    }
  }
}

void SendQueue::push_files(const Event& event, const std::string& name,
                           const std::vector<fs::path>& files) {
  const int64_t number = uploads_.attach(*own_, name, files);
  own_->append(encode_files(event, number, name));
  worker_.wake();
  own_->sync();
}

bool SendQueue::work() {
  const auto delivery = std::ranges::find(deliveries_, false, &Delivery::closed);
  if (delivery == deliveries_.end()) return false;
  const bool leftover = delivery->spool.get() != own_;
  try {
    const bool more = send_next(*delivery);
    delivery->permanent_failures = 0;
    if (!leftover) return more;
    delivery->closed = !more;
  } catch (const RejectedError& error) {
    give_up(*delivery, error.what());
  } catch (const Json::exception& error) {
    give_up(*delivery,
            fmt::format("{} is damaged: {}", delivery->spool->folder().string(), error.what()));
  } catch (const http::RequestError& error) {
    if (!leftover || error.affects_all_requests || worker_.stop_token().stop_requested()) throw;
    if (++delivery->permanent_failures < max_permanent_failures) throw;
    give_up(*delivery, error.what());
  }
  return true;
}

bool SendQueue::send_next(Delivery& delivery) {
  const bool own = delivery.spool.get() == own_;
  if (!own && delivery.spool->bytes_left() == 0) return false;
  open(delivery);
  const auto now = std::chrono::steady_clock::now();
  if (own && !delivery.ended && now - kept_alive_at_ >= delivery.sender->keep_alive_interval()) {
    kept_alive_at_ = now;
    try {
      delivery.sender->keep_alive(delivery.spool->state().at("sender"));
    } catch (const RejectedError& error) {
      settings_.context.log(TRAINHOST_LEVEL_DEBUG, error.what());
    }
  }
  // Records that come in during a request wait for the next round: chasing them would turn a fast
  // run into a stream of tiny requests.
  const uint64_t waiting = delivery.spool->bytes_left();
  if (waiting == 0) return false;
  const bool repeat = !delivery.batch_lines.empty();
  if (!repeat) take_batch(delivery);
  const uint64_t taken = delivery.batch_lines.size();
  const uint64_t handled = outcome_.sent + outcome_.refused;
  send_batch(delivery);
  return repeat || taken < waiting || handled == outcome_.sent + outcome_.refused;
}

void SendQueue::open(Delivery& delivery) {
  const Json& state = delivery.spool->state();
  if (!delivery.sender) {
    Json& run = delivery.run = delivery.spool->run();
    if (!state.is_null()) {
      run.update(state.at("corrections"));
    } else if (own_ == nullptr || run.at("id") == settings_.run.at("id")) {
      run.update(delivery.corrections = settings_.corrections);
    }
    SenderContext context = settings_.context;
    context.stop = worker_.stop_token();
    context.is_leftover = delivery.spool.get() != own_;
    delivery.sender = settings_.make_sender(run, context);
  }
  const std::string address = delivery.sender->address();
  if (state.is_null() || state.at("address") != address) {
    const Json corrections = state.is_null() ? delivery.corrections : state.at("corrections");
    advance(
        delivery,
        {{"address", address}, {"corrections", corrections}, {"sender", delivery.sender->open()}});
  }
}

void SendQueue::take_batch(Delivery& delivery) {
  const std::string lines = delivery.spool->peek(max_batch_bytes);
  const size_t limit = std::min(delivery.batch_values, delivery.sender->max_batch_values());
  size_t taken = 0;
  for (size_t values = 0; taken < lines.size();) {
    const size_t end = lines.find('\n', taken) + 1;
    std::optional<Record> record =
        decode_record(std::string_view(lines).substr(taken, end - taken));
    const bool joins = record && record->kind == Record::Kind::metrics;
    if (joins) values += std::max<size_t>(record->metrics.size(), 1);
    if (taken > 0 && (!joins || values > limit)) break;
    taken = end;
    if (record) delivery.batch.push_back(std::move(*record));
    if (!joins) break;
  }
  delivery.batch_lines = lines.substr(0, taken);
}

void SendQueue::send_batch(Delivery& delivery) {
  if (delivery.batch.empty()) return reject_record(delivery, "a record on disk is damaged");
  const Record& first = delivery.batch.front();
  Json state = delivery.spool->state();
  try {
    if (first.kind == Record::Kind::files) return send_files(delivery, std::move(state));
    if (first.kind == Record::Kind::metrics) {
      delivery.sender->send_metrics(delivery.batch, state.at("sender"));
    } else if (first.kind == Record::Kind::media) {
      upload_media(delivery, state.at("sender"));
      delivery.sender->send_media(first, state.at("sender"));
    } else {
      delivery.ended = true;
      delivery.sender->send_exit(first, state.at("sender"));
    }
    mark_sent(delivery, std::move(state));
  } catch (const RejectedError& error) {
    if (delivery.batch.size() == 1) {
      reject_record(delivery, error.what());
    } else {  // halve the batch until the record at fault stands alone
      size_t values = 0;
      for (const Record& record : delivery.batch)
        values += std::max<size_t>(record.metrics.size(), 1);
      delivery.batch_values = values / 2;
      delivery.batch.clear();
      delivery.batch_lines.clear();
    }
  }
}

void SendQueue::upload_media(Delivery& delivery, const Json& state) {
  const Record& record = delivery.batch.front();
  if (std::chrono::steady_clock::now() >= delivery.store_is_down_until) {
    try {
      return delivery.sender->upload_media(record, state);
    } catch (const std::exception&) {  // the other thread reports it, if it lasts
      delivery.store_is_down_until = std::chrono::steady_clock::now() + store_pause;
    }
  }
  uploads_.enqueue(*delivery.spool, delivery.run, state, record, delivery.batch_lines);
}

void SendQueue::send_files(Delivery& delivery, Json state) {
  const Record& record = delivery.batch.front();
  if (delivery.sender->uploads_in_own_thread()) {
    uploads_.enqueue(*delivery.spool, delivery.run, state.at("sender"), record,
                     delivery.batch_lines);
    return mark_sent(delivery, std::move(state));
  }
  const fs::path folder = delivery.spool->take_attachment(record.attachment);
  if (fs::exists(folder)) delivery.sender->send_files(record, folder, state.at("sender"));
  mark_sent(delivery, std::move(state));
  delivery.spool->discard(folder);
}

void SendQueue::mark_sent(Delivery& delivery, Json state) {
  outcome_.sent += delivery.batch.size();
  if (delivery.batch_values < delivery.sender->max_batch_values()) delivery.batch_values *= 2;
  advance(delivery, std::move(state));
}

void SendQueue::reject_record(Delivery& delivery, const std::string& reason) {
  FileWriter(refused_file(), FileWriter::Mode::append).write(delivery.batch_lines);
  if (outcome_.refused++ == 0) {
    settings_.context.log(TRAINHOST_LEVEL_WARNING, reason + ". Going on without that record");
  }
  advance(delivery, delivery.spool->state());
}

void SendQueue::advance(Delivery& delivery, Json state) {
  const size_t bytes = delivery.batch_lines.size();
  delivery.batch.clear();
  delivery.batch_lines.clear();
  try {
    delivery.spool->advance(bytes, std::move(state));
  } catch (const Error& error) {  // a full disk is no reason to stop sending
    if (!std::exchange(progress_unwritable_, true)) {
      settings_.context.log(TRAINHOST_LEVEL_WARNING, error.what());
    }
  }
}

void SendQueue::give_up(Delivery& delivery, const std::string& reason) {
  delivery.closed = true;
  outcome_.error = reason;
  settings_.context.log(
      TRAINHOST_LEVEL_WARNING,
      fmt::format("{}. The records are kept in {}", reason, delivery.spool->folder().string()));
}

void SendQueue::stop_workers(Seconds deadline) {
  const auto end = std::chrono::steady_clock::now() + deadline;
  // The queue's first, since it hands over the last uploads.
  for (Worker* worker : {&worker_, &uploads_.worker()}) {
    const Seconds left = std::max<Seconds>(end - std::chrono::steady_clock::now(), Seconds(0));
    if (own_ != nullptr ? worker->finish(left) : worker->drain(deadline)) continue;
    if (outcome_.error.empty()) outcome_.error = worker->last_error();
  }
  if (outcome_.error.empty()) outcome_.error = uploads_.postponed_error();
  if (outcome_.error.empty()) outcome_.error = "flush_timeout has passed";
  outcome_.sent_uploads = uploads_.count_sent();
}

SendQueue::Outcome SendQueue::finish(Seconds deadline) {
  std::string disk_error;
  try {
    if (own_ != nullptr) own_->sync();  // first, in case the wait ends in a kill
  } catch (const Error& error) {
    disk_error = fmt::format("{}, so the newest of them are lost", error.what());
  }
  stop_workers(deadline);
  if (!disk_error.empty()) outcome_.error += "; " + disk_error;

  for (const Delivery& delivery : deliveries_) {
    const uint64_t records = delivery.spool->count_records_left();
    const uint64_t uploads = UploadQueue::count_left(*delivery.spool);
    if (records + uploads == 0) delivery.spool->remove();
    outcome_.spools_remain |= records + uploads > 0;
    outcome_.unsent += records;
    outcome_.unsent_uploads += uploads;
  }
  std::error_code not_empty;
  fs::remove(settings_.folder, not_empty);
  return outcome_;
}

}  // namespace trainhost

#include "plugins/common/delivery/uploads.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace trainhost::delivery {
namespace {

constexpr std::string_view order_prefix = "upload-";

bool is_order(const fs::path& file) { return file.filename().string().starts_with(order_prefix); }

}  // namespace

Uploads::Uploads(MakeSender make_sender, Report report, Seconds request_timeout)
    : make_sender_(std::move(make_sender)), worker_(report) {
  context_ = {std::move(report), &worker_.cancellation(), request_timeout};
}

void Uploads::start(std::vector<Spool*> spools) {
  spools_ = std::move(spools);
  worker_.start([this] { return work(); });
}

int64_t Uploads::attach(Spool& spool, const std::string& name, const std::vector<fs::path>& files,
                        uint64_t max_bytes) {
  std::erase_if(waiting_,
                [&](const Waiting& each) { return !spool.attachment_waits(each.number); });
  Waiting newest{++attached_, name, 0};
  for (const fs::path& file : files) newest.bytes += fs::file_size(file);
  spool.attach(newest.number, files);

  uint64_t total = newest.bytes;
  for (const Waiting& each : waiting_) total += each.bytes;
  // The final model does not stand in for the last checkpoint.
  while (name != final_model_name && total > max_bytes && !waiting_.empty()) {
    const Waiting& oldest = waiting_.front();
    if (spool.withdraw(oldest.number)) {
      context_.report(TRAINHOST_LEVEL_WARNING,
                      fmt::format("uploads are more than max_backlog_gb behind: skipping {} in "
                                  "favour of {}",
                                  oldest.name, name));
    }
    total -= oldest.bytes;
    waiting_.pop_front();
  }
  waiting_.push_back(std::move(newest));
  return attached_;
}

void Uploads::release(const Spool& spool, const Json& run, const Json& state, const Record& record,
                      std::string_view line) {
  write_file_atomically(
      spool.folder() / fmt::format("{}{:09}.json", order_prefix, record.attachment),
      dump_json({{"run", run}, {"state", state}, {"record", line}}));
  worker_.wake();
}

uint64_t Uploads::count_left(const Spool& spool) {
  // A kill can leave files that no record names.
  if (spool.bytes_left() == 0 && std::ranges::none_of(list_files(spool.folder()), is_order))
    return 0;
  return std::ranges::count_if(fs::directory_iterator(spool.folder()),
                               [](const fs::directory_entry& each) { return each.is_directory(); });
}

bool Uploads::work() {
  for (Spool* spool : spools_) {
    for (const fs::path& order : list_files(spool->folder())) {
      if (!is_order(order) || put_off_.contains(order)) continue;
      const auto put_off = [&](const std::exception& error) {
        put_off_.insert(order);
        why_put_off_ = error.what();
      };
      try {
        send(*spool, order);
      } catch (const Refusal& no_sender) {
        put_off(no_sender);
      } catch (const Json::exception& damage) {
        put_off(damage);
      }
      sender_.reset();
      return true;
    }
  }
  return false;
}

void Uploads::send(Spool& spool, const fs::path& order) {
  Json details = Json::parse(read_file(order));
  const std::optional<Record> record = decode_record(details.at("record").get<std::string>());
  if (!record) throw Refusal(order.string() + " is damaged");
  const fs::path folder = spool.take_attachment(record->attachment);
  if (fs::exists(folder)) {
    if (!sender_) sender_ = make_sender_(details.at("run"), context_);
    try {
      sender_->send_files(*record, folder, details.at("state"));
      ++sent_;
    } catch (const Refusal& refusal) {
      context_.report(TRAINHOST_LEVEL_WARNING,
                      fmt::format("{} is not uploaded: {}", record->name, refusal.what()));
    }
    spool.discard(folder);
  }
  fs::remove(order);
}

}  // namespace trainhost::delivery

#include "lib/delivery/uploads.hpp"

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

void Uploads::start(std::vector<Spool*> spools, const Spool* own) {
  spools_ = std::move(spools);
  own_ = own;
  worker_.start([this] { return work(); });
}

int64_t Uploads::attach(Spool& spool, const std::string& name, const std::vector<fs::path>& files,
                        uint64_t max_bytes) {
  std::erase_if(waiting_, [&](const Waiting& each) { return !spool.has_attachment(each.number); });
  Waiting newest{++attached_, name, 0};
  for (const fs::path& file : files) newest.bytes += fs::file_size(file);
  spool.attach(newest.number, files);

  uint64_t total = newest.bytes;
  for (const Waiting& each : waiting_) {
    if (spool.attachment_waits(each.number)) total += each.bytes;
  }
  for (const Waiting& older : waiting_) {
    // The final model does not stand in for the last checkpoint.
    if (name == final_model_name || total <= max_bytes) break;
    if (!spool.withdraw(older.number)) continue;
    context_.report(TRAINHOST_LEVEL_WARNING,
                    fmt::format("uploads are more than max_backlog_gb behind: skipping {} in "
                                "favour of {}",
                                older.name, name));
    total -= std::min(total, older.bytes);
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
      } catch (const Refusal& refusal) {
        put_off(refusal);
      } catch (const Setback& setback) {
        if (spool == own_ || setback.general || ++lasting_failures_ < max_lasting_failures) throw;
        put_off(setback);
      } catch (const Json::exception& damage) {
        put_off(damage);
      }
      sender_.reset();
      lasting_failures_ = 0;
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
    const auto warn = [&](const Refusal& refusal) {
      context_.report(TRAINHOST_LEVEL_WARNING,
                      fmt::format("{} is not uploaded: {}", record->name, refusal.what()));
    };
    try {
      sender_->send_files(*record, folder, details.at("state"));
      ++sent_;
    } catch (const NoPlaceForFiles& refusal) {
      warn(refusal);
    } catch (const Refusal& refusal) {  // such as a proxy's size limit, which can be raised
      spool.put_back(record->attachment);
      warn(refusal);
      throw;
    }
    spool.discard(folder);
  }
  fs::remove(order);
}

}  // namespace trainhost::delivery

#include "host/plugins/record.hpp"

#include <algorithm>
#include <utility>

namespace trainhost {

void Record::add(Entry entry) {
  const auto same = std::ranges::find(entries_, entry.name, &Entry::name);
  if (same == entries_.end()) {
    entries_.push_back(std::move(entry));
  } else {
    *same = std::move(entry);
  }
}

void Record::add(std::shared_ptr<const Media> item) {
  std::erase_if(media_, [&](const auto& each) { return each->name() == item->name(); });
  media_.push_back(std::move(item));
}

void Record::take_metrics(Record& other) {
  for (Entry& entry : other.entries_) add(std::move(entry));
  other.entries_.clear();
}

void Record::take(Record& other) {
  take_metrics(other);
  for (auto& item : std::exchange(other.media_, {})) add(std::move(item));
}

const Media* Record::find_media(std::string_view name) const {
  const auto found = std::ranges::find(media_, name, &Media::name);
  return found == media_.end() ? nullptr : found->get();
}

const Record::Entry* Record::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &*found;
}

Json Record::to_json() const {
  Json numbers = Json::object();
  for (const Entry& entry : entries_) {
    if (entry.kind == TRAINHOST_METRIC_FLOAT) numbers[entry.name] = json_number(entry.value);
    if (entry.kind == TRAINHOST_METRIC_INT) numbers[entry.name] = static_cast<int64_t>(entry.value);
  }
  return numbers;
}

std::span<const trainhost_metric* const> Record::abi_metrics() {
  abi_metrics_.clear();
  abi_pointers_.clear();
  for (Entry& entry : entries_) {
    entry.histogram.counts = entry.counts.data();
    const bool is_histogram = entry.kind == TRAINHOST_METRIC_HISTOGRAM;
    abi_metrics_.push_back({TRAINHOST_METRIC_STRUCT_SIZE, entry.kind, entry.name.c_str(),
                            entry.value, is_histogram ? &entry.histogram : nullptr});
  }
  for (const trainhost_metric& metric : abi_metrics_) abi_pointers_.push_back(&metric);
  return abi_pointers_;
}

}  // namespace trainhost

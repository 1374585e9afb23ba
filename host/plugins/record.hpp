// The metrics and media of one log event.
#pragma once

#include <trainhost/plugin.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "host/plugins/media.hpp"

namespace trainhost {

using MediaList = std::vector<std::shared_ptr<const Media>>;

class Record {
 public:
  struct Entry {
    std::string name;
    double value = 0;
    uint32_t kind = TRAINHOST_METRIC_FLOAT;
    const void* author = nullptr;  ///< the instance that added it; null for the host
    trainhost_histogram histogram{};
    std::vector<double> counts;
  };

  /// Replaces an entry of the same name.
  void add(Entry entry);
  void add(std::string name, double value) { add({std::move(name), value}); }
  void add_count(std::string name, int64_t count) {
    add({std::move(name), static_cast<double>(count), TRAINHOST_METRIC_INT});
  }
  void add(std::shared_ptr<const Media> item);
  /// Moves in the entries of `other`; `take` moves its media too.
  void take_metrics(Record& other);
  void take(Record& other);

  [[nodiscard]] bool empty() const { return entries_.empty() && media_.empty(); }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const Entry* find(std::string_view name) const;
  [[nodiscard]] const MediaList& media() const { return media_; }
  [[nodiscard]] const Media* find_media(std::string_view name) const;
  /// The numbers as an object.
  [[nodiscard]] Json to_json() const;
  /// For an event; valid until the record changes.
  [[nodiscard]] std::span<const trainhost_metric* const> abi_metrics();

 private:
  std::vector<Entry> entries_;
  MediaList media_;
  std::vector<trainhost_metric> abi_metrics_;
  std::vector<const trainhost_metric*> abi_pointers_;
};

}  // namespace trainhost

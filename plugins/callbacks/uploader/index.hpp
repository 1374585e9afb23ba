// The two documents that the uploader keeps beside the checkpoints. With them it never needs to
// list a store, and knows what it may delete.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace trainhost::uploader {

using FileNames = std::set<std::string>;

/// latest.json: the checkpoints that are whole.
struct Index {
  static constexpr const char* key = "latest.json";

  struct Entry {
    std::string name;
    int64_t global_step = 0;
    bool keep = false;
    std::string manifest_sha256;
    FileNames files;
    int64_t branched_at = 0;

    /// As Manifest::place.
    [[nodiscard]] std::pair<int64_t, int64_t> place() const { return {branched_at, global_step}; }
    NLOHMANN_DEFINE_TYPE_INTRUSIVE_ONLY_SERIALIZE(Entry, name, global_step, keep, manifest_sha256,
                                                  files, branched_at)
  };

  static Index parse(std::string_view text, const std::string& origin);
  [[nodiscard]] std::string text() const;

  [[nodiscard]] const Entry* find(const std::string& name) const;
  [[nodiscard]] bool points_to(const std::string& name) const {
    return !entries.empty() && entries.back().name == name;
  }

  /// Adds an entry in the order of their places, instead of any at its step that is not ahead of
  /// it. Returns the entries that it replaced or that fell outside `limit`; 0 is no limit.
  std::vector<Entry> add(const Entry& entry, int64_t limit);

  std::string run_id;
  std::vector<Entry> entries;  ///< the latest is last
};

/// unfinished.json: folders that are being written or deleted. It exists only while there are some.
struct Unfinished {
  static constexpr const char* key = "unfinished.json";

  static Unfinished parse(std::string_view text, const std::string& origin);
  [[nodiscard]] std::string text() const;

  void add(const Index::Entry& entry) {
    folders[entry.name].insert(entry.files.begin(), entry.files.end());
  }

  std::string run_id;
  std::map<std::string, FileNames> folders;
};

}  // namespace trainhost::uploader

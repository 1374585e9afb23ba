// One run's checkpoints in a store. Wherever it is interrupted, latest.json names only whole
// checkpoints, and whatever else we wrote is in unfinished.json, to be deleted later.
#pragma once

#include <optional>
#include <string>

#include "plugins/callbacks/uploader/checkpoint.hpp"
#include "plugins/callbacks/uploader/index.hpp"
#include "plugins/callbacks/uploader/store.hpp"

namespace trainhost::uploader {

/// One checkpoint on its way.
struct Upload {
  OpenCheckpoint checkpoint;
  bool is_late = false;  ///< a newer one may have gone before it

  std::optional<Index::Entry> target;  ///< once its folder is ready
  size_t files_sent = 0;
  FileProgress progress;
};

/// Its functions throw InputError if going on would harm what another run or program has stored.
/// After any other exception they can be called again.
class Remote {
 public:
  struct Settings {
    std::string location;  ///< for messages
    int64_t limit = 0;
    bool overwrite = false;
    std::function<void(const std::string&)> warn;
  };

  Remote(Store& store, Settings settings) : store_(store), settings_(std::move(settings)) {}

  /// Reads latest.json and unfinished.json.
  void read_index();
  [[nodiscard]] bool is_empty() const { return index_.entries.empty(); }
  /// Refuses unless the checkpoints that were found are of this run; "" for one that has none yet.
  void check_owner(const std::string& run_id) const;

  /// Refuses if something else has put a checkpoint where this step's would go.
  void check_free(int64_t step);

  /// Does the next piece of an upload; true when the checkpoint is published.
  bool advance(Upload& upload);

 private:
  std::optional<std::string> read_document(const char* key);
  /// False if the checkpoint is there already, or too old to be wanted.
  bool prepare(Upload& upload);
  void check_unused(const std::string& folder);
  void publish(const Index::Entry& entry);
  void save(const Index& index);
  void save_unfinished();
  void remove_unfinished();
  bool try_remove(const std::string& folder, const FileNames& files);
  [[noreturn]] void refuse(const std::string& what) const;

  Store& store_;
  Settings settings_;
  std::string run_id_;  // of the checkpoint on its way
  // As last read or written: a server that only receives cannot give them back.
  Index index_;
  Unfinished unfinished_;
  bool has_warned_of_removal_ = false;
};

}  // namespace trainhost::uploader

// The folder that from_pretrained loads: finding a run's model, and describing its export. See
// object.hpp.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "base/files.hpp"
#include "base/setting.hpp"

namespace trainhost {

/// A checkpoint or a final model of ours.
struct TrainedModel {
  fs::path folder;  ///< empty if the weights are no such thing
  Json config;
  Json schema;  ///< of its data, with "held_out"

  [[nodiscard]] bool exists() const { return !folder.empty(); }
};

/// What the model keys point to, on this machine.
struct ModelSource {
  fs::path path;  ///< as in ModelContext
  bool is_file = false;
  Json config;               ///< null if there is none
  fs::path weights;          ///< for the host to load; empty if there are none
  fs::path initial_weights;  ///< those that the run would start with, had it no checkpoint
  Json schema;               ///< of the data that `weights` were trained on; null if unknown
  fs::path tokenizer_file;   ///< empty if there is none
  /// Under an adapter, the frozen model's weights. The other two are then the adapter's.
  fs::path base_weights;
  fs::path generation_folder;  ///< that of the model's settings for generating
  /// A stored tensor with the first number of rows may load into one with the second.
  std::pair<int64_t, int64_t> grown_rows;
  std::vector<std::string> downloads;  ///< a line on each, with its commit

  [[nodiscard]] bool has_adapter() const { return !base_weights.empty(); }
  [[nodiscard]] bool has_weights() const { return !weights.empty() || has_adapter(); }
};

struct ForeignCheckpoint;
struct Weight;

class Pretrained {
 public:
  static constexpr const char* id = "pretrained";

  struct Request {
    FindSetting key;
    /// The folder of an id that comes from the key; empty if no plugin downloads. `what` is a
    /// TRAINHOST_FETCH_*.
    std::function<fs::path(const std::string& key, const std::string& id, uint32_t what)> download;
    std::function<TrainedModel(const fs::path& weights)> read_trained;
  };

  /// Their bytes, by their paths in the folder.
  using Files = std::map<std::string, std::string>;

  virtual ~Pretrained() = default;

  /// The names that a model's weights may have in a folder.
  [[nodiscard]] virtual std::vector<std::string> weights_names() const = 0;
  /// The names that may lie beside weights and config, but for those that the run reads from
  /// output_dir: they stay as they are.
  [[nodiscard]] virtual std::vector<std::string> companion_names() const = 0;
  /// The files that the run reads from the folder that a key names; the folder itself for data.
  [[nodiscard]] virtual std::vector<fs::path> files_read(const std::string& key,
                                                         const fs::path& folder) const = 0;
  /// The file itself, or a folder's weights files. Throws for a folder with none, if `required`.
  [[nodiscard]] virtual std::set<fs::path> weight_files(const fs::path& place,
                                                        bool required) const = 0;
  [[nodiscard]] virtual bool is_embedding(const std::string& parameter) const = 0;

  /// Called once, before the functions below. `own_weights` is the folder of this run's checkpoint
  /// or final model, or empty, and `own` is its record.
  [[nodiscard]] virtual ModelSource resolve(const fs::path& own_weights,
                                            const TrainedModel& own) = 0;
  /// Whether a resumed run's config may differ in a member, which has a dotted name.
  [[nodiscard]] virtual bool may_change(const std::string& member) const = 0;
  /// Refuses a tokenizer other than the one saved in `folder`. `ending` closes the message.
  virtual void require_same_tokenizer(const fs::path& folder, bool has_same_file,
                                      const std::string& ending) const = 0;

  [[nodiscard]] virtual bool is_foreign_checkpoint(const fs::path& folder) const = 0;
  /// `config` is this run's model's, which must mean the same by its outputs.
  [[nodiscard]] virtual ForeignCheckpoint read_foreign_checkpoint(
      const fs::path& folder, const std::vector<Weight>& trainable, const Json& config) const = 0;

  // The export. A checkpoint has no subfolders.
  [[nodiscard]] virtual Json saved_config(Json config) const = 0;
  [[nodiscard]] virtual Files companion_files(const Json& config, bool for_checkpoint) const = 0;
  [[nodiscard]] virtual std::map<std::string, std::string> weights_metadata(
      const Json& config) const = 0;
};

}  // namespace trainhost

// Trainer's log_history. It spills to an unnamed file, so memory stays flat however long the run.
#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/output_file.hpp"
#include "base/spill.hpp"

namespace trainhost {

class History {
 public:
  explicit History(fs::path spill_folder) : text_(std::move(spill_folder), piece) {}

  void append(const Json& record);
  /// As a JSON list, in pieces.
  void read(const OutputFile::Sink& sink) const { read(0, size(), sink); }
  /// trainer_state.json as of now: the keys of `state`, and the history.
  [[nodiscard]] OutputFile trainer_state(const Json& state) const {
    return trainer_state(state, 0);
  }
  /// The same for a checkpoint, followed by files of older records if the history has more than
  /// `most_bytes`. Checkpoints share those, so that what they write stays linear in the steps.
  [[nodiscard]] std::vector<OutputFile> checkpoint_files(const Json& state, size_t most_bytes);

 private:
  static constexpr size_t piece = 1 << 18;

  [[nodiscard]] size_t size() const { return text_.size(); }
  /// The records between two places in the text.
  void read(size_t first, size_t end, const OutputFile::Sink& sink) const;
  [[nodiscard]] OutputFile trainer_state(const Json& state, size_t first) const;

  Spill text_;
  std::vector<size_t> bounds_{0};  ///< of the files of older records
  size_t size_at_checkpoint_ = 0;
};

}  // namespace trainhost

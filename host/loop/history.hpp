// Trainer's log_history. It spills to an unnamed file, so memory stays flat however long the run.
#pragma once

#include <memory>
#include <string>

#include "base/json.hpp"
#include "base/output_file.hpp"

namespace trainhost {

class History {
 public:
  explicit History(fs::path spill_folder) : spill_folder_(std::move(spill_folder)) {}

  void append(const Json& record);
  /// As a JSON list, in pieces.
  void read(const OutputFile::Sink& sink) const;
  /// trainer_state.json as of now: the keys of `state`, and the history.
  [[nodiscard]] OutputFile trainer_state(const Json& state) const;

 private:
  void spill();

  fs::path spill_folder_;
  std::shared_ptr<FileDescriptor> spill_;
  size_t spilled_bytes_ = 0;
  std::string recent_;
};

}  // namespace trainhost

// What may and may not differ between a saved run and the run that resumes it.
#pragma once

#include "host/checkpoint/run_record.hpp"
#include "host/config/settings.hpp"

namespace trainhost {

/// Trainer's users often name the checkpoint as the model too.
bool starts_from_own_checkpoint(const RunRecord& own, const ModelSource& source);

/// The refusals throw an InputError.
class ResumeCheck {
 public:
  /// `has_ended` if `saved` is of the final model in output_dir, and not of a checkpoint.
  ResumeCheck(const Settings& settings, const Pretrained& pretrained, const ModelSource& source,
              const RunRecord& saved, RunRecord current, bool has_ended);

  /// Refuses the changes that would make it another run.
  void require_same_run() const;
  /// Refuses what would rank new evaluations against a best that was measured in another way.
  void require_same_ranking() const;
  /// A line on the other changes, or "". Without steps left, refuses those that ask for other
  /// weights.
  [[nodiscard]] std::string describe_changes(bool has_steps_left) const;

  struct Change {
    std::string name;  ///< "optimizer.kwargs.lr"
    Json before, after;
  };

 private:
  [[nodiscard]] bool has_trait(const Change& change, uint32_t trait) const;
  [[noreturn]] void refuse(const Change& change, const char* advice) const;
  [[nodiscard]] bool input_differs(const char* name, const fs::path& path = {}) const;
  [[nodiscard]] bool names_other_weights(const TextSetting& key) const;
  void require_same_batch() const;
  void require_same_inputs() const;
  void require_same_config() const;

  const Settings& settings_;
  const Pretrained& pretrained_;
  const ModelSource& source_;
  const RunRecord& saved_;
  RunRecord current_;
  bool has_ended_;
  std::string when_;  ///< "when checkpoint-5 was saved"
  std::vector<Change> changes_;
};

}  // namespace trainhost

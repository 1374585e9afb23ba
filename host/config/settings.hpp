// A run's settings: a struct for each part, filled once from the table in keys.cpp.
#pragma once

#include <list>
#include <map>
#include <span>
#include <vector>

#include "base/files.hpp"
#include "base/install_paths.hpp"
#include "base/setting.hpp"

namespace trainhost {

struct RunSettings {
  TextSetting output_dir, run_name, trial_name;
  ObjectSetting trial_params;
  BoolSetting overwrite_output_dir, do_train, do_eval, do_predict;
  IntSetting seed;
};

struct ModelSettings {
  TextSetting model_name_or_path, model_weights;
  ObjectSetting options;  ///< the key "model"
  ListSetting freeze;
  BoolSetting gradient_checkpointing, activation_checkpointing;
};

/// The files of one split.
struct FileSet {
  std::string name;  ///< "" unless it is a named validation set
  std::vector<std::string> paths;
};

struct DataSettings {
  TextSetting train_file, validation_file, test_file, train_sampling_strategy;
  TextSetting dataset_name, dataset_config, dataset_train_split, dataset_test_split;
  ObjectSetting options;  ///< the key "data"
  FloatSetting validation_split_percentage;
  IntSetting max_train_samples, max_eval_samples, max_predict_samples, data_seed;
  BoolSetting dataloader_drop_last, group_by_length;
  std::map<std::string, std::vector<FileSet>> file_sets;  ///< by their key, once they are located
};

struct TrainingSettings {
  IntSetting per_device_train_batch_size, gradient_accumulation_steps, max_steps,
      max_nonfinite_steps;
  FloatSetting num_train_epochs, max_grad_norm, label_smoothing_factor;
};

struct OptimizerSettings {
  TextSetting optim, optim_args, lr_scheduler_type;
  ObjectSetting custom;  ///< the key "optimizer"
  ObjectSetting lr_scheduler_kwargs;
  FloatSetting learning_rate, weight_decay, adam_beta1, adam_beta2, adam_epsilon, warmup_steps,
      warmup_ratio;
};

struct EvaluationSettings {
  TextSetting eval_strategy, metric_for_best_model;
  FloatSetting eval_steps, eval_delay;
  BoolSetting eval_on_start, greater_is_better, load_best_model_at_end;
  IntSetting per_device_eval_batch_size;
};

struct CheckpointSettings {
  TextSetting save_strategy, resume_from_checkpoint;
  FloatSetting save_steps;
  IntSetting save_total_limit;
};

struct LoggingSettings {
  TextSetting logging_strategy, include_num_input_tokens_seen, log_level, log_level_replica;
  FloatSetting logging_steps, plugin_timeout;
  BoolSetting logging_first_step, disable_tqdm;
  ListSetting report_to, isolate;
  ObjectSetting plugins;
};

struct HardwareSettings {
  BoolSetting use_cpu, bf16, fp16, tf32, full_determinism, tuned_kernels;
  IntSetting num_threads;
  TextSetting collective, shard;
  FloatSetting ddp_bucket_cap_mb, ddp_timeout;
};

class Settings {
 public:
  /// The defaults of the host's keys, and of those that plugins declare in the folder's files.
  explicit Settings(const fs::path& plugin_keys = bundled_plugins_dir() / "keys");

  /// In the order of --help.
  [[nodiscard]] const std::vector<Setting*>& all() const { return all_; }
  /// Null for an unknown key.
  [[nodiscard]] Setting* find(std::string_view key) const;
  [[nodiscard]] FindSetting finder() const {
    return [this](std::string_view key) -> Setting& { return *find(key); };
  }

  /// Whether the run needs validation data.
  [[nodiscard]] bool evaluates() const;
  [[nodiscard]] bool has_work() const {
    return run.do_train() || run.do_eval() || run.do_predict();
  }
  /// max_steps or num_train_epochs, whichever counts.
  [[nodiscard]] const Setting& length() const;
  /// Whether metric_for_best_model is the loss, or a function of it.
  [[nodiscard]] bool ranks_by_loss() const;

  /// An input path with `~` expanded. A relative one is the one beside the run file, if that
  /// exists.
  [[nodiscard]] std::string locate(const std::string& path) const;
  /// Every key, but null for those that hold plugins' options, which may be secret.
  [[nodiscard]] Json without_plugin_options() const;

  RunSettings run;
  ModelSettings model;
  DataSettings data;
  TrainingSettings training;
  OptimizerSettings optimizer;
  EvaluationSettings evaluation;
  CheckpointSettings checkpoints;
  LoggingSettings logging;
  HardwareSettings hardware;

  fs::path run_file;                      ///< empty if there is none
  std::vector<std::string> loss_metrics;  ///< functions of the loss, as plugins declare them
  /// Also as plugins declare them. For a key that is true: the defaults that it changes in
  /// "presets", and the plugin that it loads in "loads". In "report_to_all": each logger, with the
  /// variable that must be set for it, or "". In "without_model": the defaults of a run that has a
  /// key and no model.
  Json rules = Json::object();

 private:
  void add_host_keys();
  void add_plugin_key(const Json& declared);

  std::vector<Setting*> all_;
  std::list<Setting> plugin_keys_;
};

/// A key of TrainingArguments or of transformers' example scripts that trainhost does not act on.
struct UnusedKey {
  const char* name;
  /// Null if the key cannot change a result here. Otherwise it is refused with this advice, unless
  /// its value is null, false, 0, empty or `harmless_value`.
  const char* advice = nullptr;
  const char* harmless_value = nullptr;  ///< JSON
};

std::span<const UnusedKey> unused_keys();
const UnusedKey* find_unused_key(std::string_view name);

/// A key that holds a secret, which goes into the environment and is no setting.
inline bool is_token_key(std::string_view name) { return name == "token" || name == "hub_token"; }

/// With _ for -, and in place of a name that Trainer once had.
std::string current_spelling(std::string key);

}  // namespace trainhost

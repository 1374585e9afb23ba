// Every key that the host reads, defined once. Flags, --help, completion and the reference come
// from here and from the plugins' keys.json files.
#include <algorithm>

#include "host/config/settings.hpp"

namespace trainhost {
namespace {

constexpr const char* unset = "";
constexpr const char* any = "";
constexpr double most_steps = 1e15;
constexpr double most_rows = 1 << 24;

// clang-format off
constexpr const char* data_parallel_only = "trainhost trains data-parallel only; remove it, and set shard to divide the model";
constexpr const char* unquantized = "remove it; under use_peft the frozen weights stay in the file's bf16, at 2 bytes each";
constexpr const char* float32_weights = "weights stay in float32; use bf16 or fp16 for mixed precision";

constexpr UnusedKey unused[] = {
  {"parallelism_config", data_parallel_only},
  {"accelerator_config", "trainhost does not use accelerate; remove it",
   R"({"split_batches": false, "dispatch_batches": null, "even_batches": true, "use_seedable_sampler": true,
       "non_blocking": false, "gradient_accumulation_kwargs": null})"},
  {"datasets", "name one data set in dataset_name"}, {"test_split_size", "set validation_split_percentage"},
  {"dataset_kwargs", "remove it", R"({"add_special_tokens": false, "append_concat_token": false, "skip_prepare_dataset": false})"},
  {"train_val_split", "set validation_split_percentage, in percent"},
  {"remove_columns", "list them in data.ignore_columns"}, {"remove_splits", "remove it"},
  {"shuffle_dataset", "the rows are shuffled in each epoch already; remove it"},
  {"load_in_4bit", unquantized}, {"load_in_8bit", unquantized}, {"quantization_config", unquantized},
  {"use_dora", "remove it, to train a plain LoRA adapter"}, {"lora_target_parameters", "name layers in lora_target_modules"},
  {"loss_type", "remove it", "\"nll\""},
  {"streaming", "files are read through a memory-mapped cache already; remove it"},
  {"bf16_full_eval", float32_weights}, {"fp16_full_eval", float32_weights},
  {"model_type", "name a config.json in config_name"},
  {"optim_target_modules", "remove it"},
  {"auto_find_batch_size", "set per_device_train_batch_size"},
  {"ignore_data_skip", "a resumed run seeks to its place at no cost; remove it"},
  {"label_names", "name the target in label_column", "[\"labels\"]"},
  {"past_index", "remove it", "-1"},

  {"activation_checkpointing_kwargs"}, {"average_tokens_across_devices"}, {"batch_eval_metrics"},
  {"dataloader_in_order"}, {"dataloader_multiprocessing_context"}, {"dataloader_num_workers"},
  {"dataloader_persistent_workers"}, {"dataloader_pin_memory"}, {"dataloader_prefetch_factor"},
  {"ddp_backend"}, {"ddp_broadcast_buffers"}, {"ddp_find_unused_parameters"}, {"ddp_static_graph"},
  {"debug"}, {"enable_jit_checkpoint"}, {"eval_accumulation_steps"}, {"eval_do_concat_batches"},
  {"eval_use_gather_object"}, {"fp16_backend"}, {"fp16_opt_level"},
  {"gradient_checkpointing_kwargs"}, {"half_precision_backend"}, {"hub_always_push"}, {"include_for_metrics"},
  {"include_inputs_for_metrics"}, {"include_tokens_per_second"}, {"jit_mode_eval"}, {"length_column_name"},
  {"liger_kernel_config"}, {"local_rank"}, {"log_on_each_node"}, {"logging_nan_inf_filter"},
  {"low_cpu_mem_usage"}, {"remove_unused_columns"}, {"restore_callback_states_from_checkpoint"},
  {"save_on_each_node"}, {"save_safetensors"}, {"skip_memory_metrics"},
  {"torch_compile"}, {"torch_compile_backend"}, {"torch_compile_mode"}, {"torch_empty_cache_steps"},
  {"trackio_bucket_id"}, {"trackio_space_id"}, {"trackio_static_space_id"}, {"use_cache"},
  {"use_fast_tokenizer"}, {"use_liger_kernel"},
  {"activation_offloading"}, {"attn_implementation"}, {"bnb_4bit_quant_storage"}, {"bnb_4bit_quant_type"},
  {"dataset_num_proc"}, {"dataset_streaming"}, {"device_map"}, {"ignore_bias_buffers"}, {"pad_to_multiple_of"},
  {"padding_free"}, {"router_aux_loss_coef"}, {"save_only_model"}, {"trust_remote_code"},
  {"lora_task_type"}, {"use_bnb_nested_quant"}, {"use_flash_attention_2"}, {"use_kernels"},
  {"metric_name"}, {"shuffle_train_dataset"}, {"shuffle_seed"}, {"image_processor_name", "put preprocessor_config.json beside the model"},
};
// clang-format on

}  // namespace

void Settings::add_host_keys() {
  const char* group = nullptr;
  const auto add = [&](Setting& setting, Key key) {
    static_cast<Key&>(setting) = std::move(key);
    setting.group = group;
    all_.push_back(&setting);
  };
  // name, default, help, traits, choices, minimum, maximum
  // clang-format off
  group = "Run";
  add(run.output_dir, {"output_dir", unset, "Where results and checkpoints go; by default a new folder under runs/", output_path});
  add(run.overwrite_output_dir, {"overwrite_output_dir", "false", "Let a fresh run delete the checkpoints of another in output_dir, and replace its model and results"});
  add(run.do_train, {"do_train", "true", "Train. Off by default when do_eval or do_predict comes without a train_file"});
  add(run.do_eval, {"do_eval", "false", "Evaluate at the end and write eval_results.json. On by default when there is an eval_strategy"});
  add(run.do_predict, {"do_predict", "false", "Write predictions.jsonl for test_file"});
  add(run.seed, {"seed", "42", "Seeds initial weights, dropout and the order of the data", fixed_in_run, any, 0});
  add(run.run_name, {"run_name", unset, "The run's name in trackers"});
  add(run.trial_name, {"trial_name", unset, "The trial of a search that this run is; by default also its run_name"});
  add(run.trial_params, {"trial_params", unset, "The trial's values. Those named like a key also set that key"});

  group = "Model";
  add(model.model_name_or_path, {"model_name_or_path", unset, "A Hub id, a folder with config.json and weights, or a model file", input_path});
  add(model.options, {"model", unset, "A model plugin in \"type\", and its options"});
  add(model.model_weights, {"model_weights", unset, "A .safetensors file or a folder whose weights replace the model's own", input_path});
  add(model.freeze, {"freeze", unset, "Shell patterns of parameter names that are not trained: [\"transformer.h.0.*\"]", fixed_in_run});
  add(model.gradient_checkpointing, {"gradient_checkpointing", "false", "Recompute activations in the backward pass to save memory"});
  add(model.activation_checkpointing, {"activation_checkpointing", unset, "Another name for gradient_checkpointing"});

  group = "Data";
  add(data.train_file, {"train_file", unset, "Training data: a file, whose name picks the reader, or a list, a pattern or a folder", input_path | many_paths});
  add(data.validation_file, {"validation_file", unset, "Evaluation data, or an object of named sets; by default a share of train_file", input_path | many_paths});
  add(data.test_file, {"test_file", unset, "Data for do_predict", input_path | many_paths});
  add(data.dataset_name, {"dataset_name", unset, "In place of the files: a folder or a Hub data set, as load_dataset takes it", input_path});
  add(data.dataset_config, {"dataset_config", unset, "Which of the data set's configurations to read"});
  add(data.dataset_train_split, {"dataset_train_split", "train", "The data set's split to train on"});
  add(data.dataset_test_split, {"dataset_test_split", "test", "The data set's split to evaluate on; by default validation or else test, and under sft the reverse"});
  add(data.options, {"data", unset, "The reader's options, and \"type\" to pick one", fixed_in_run});
  add(data.validation_split_percentage, {"validation_split_percentage", "5", "The share of train_file held out when the run evaluates and has no validation_file", 0, any, 0, 99});
  add(data.max_train_samples, {"max_train_samples", unset, "Train on the first N rows only", fixed_in_run, any, 1});
  add(data.max_eval_samples, {"max_eval_samples", unset, "Evaluate on the first N rows only", 0, any, 1});
  add(data.max_predict_samples, {"max_predict_samples", unset, "Predict the first N rows only", 0, any, 1});
  add(data.train_sampling_strategy, {"train_sampling_strategy", "random", "The order of the training rows", fixed_in_run, "random|sequential|group_by_length"});
  add(data.group_by_length, {"group_by_length", unset, "Batch rows of similar length; the same as that train_sampling_strategy"});
  add(data.data_seed, {"data_seed", unset, "Seeds the order of the data in place of seed, and picks a table's held-out rows", fixed_in_run, any, 0});
  add(data.dataloader_drop_last, {"dataloader_drop_last", "false", "Drop a short last batch, in evaluation too", fixed_in_run});

  group = "Training";
  add(training.per_device_train_batch_size, {"per_device_train_batch_size", "8", "Rows in a batch, on each rank", changes_weights, any, 1, most_rows});
  add(training.gradient_accumulation_steps, {"gradient_accumulation_steps", "1", "Batches in an update, on each rank", changes_weights, any, 1, 1 << 20});
  add(training.num_train_epochs, {"num_train_epochs", "3", "Passes over the data; may be fractional", 0, any, 0, 1e9});
  add(training.max_steps, {"max_steps", "-1", "Updates in all; above 0 it overrides num_train_epochs", 0, any, -1, most_steps});
  add(training.max_grad_norm, {"max_grad_norm", "1.0", "Clip gradients to this norm; 0 turns clipping off", changes_weights, any, 0});
  add(training.label_smoothing_factor, {"label_smoothing_factor", "0", "Smoothing of the loss's targets", changes_weights, any, 0, 1});
  add(training.max_nonfinite_steps, {"max_nonfinite_steps", "10", "Stop after this many updates in a row with a non-finite loss or gradient", 0, any, 1});

  group = "Optimizer and schedule";
  add(optimizer.optim, {"optim", "adamw_torch_fused", "The optimizer, driven by learning_rate and adam_*", changes_weights, "adamw_torch_fused|adamw_torch|sgd|adagrad|rmsprop|adafactor"});
  add(optimizer.optim_args, {"optim_args", unset, "More of its keywords: \"momentum=0.9,nesterov=true\"", changes_weights});
  add(optimizer.custom, {"optimizer", unset, "adamw, adam, sgd, rmsprop, adagrad, adafactor or a plugin, with torch.optim's keywords: {\"name\": \"sgd\", \"kwargs\": {\"lr\": 0.1}}", changes_weights});
  add(optimizer.learning_rate, {"learning_rate", "5e-5", "The peak learning rate", changes_weights, any, 0});
  add(optimizer.weight_decay, {"weight_decay", "0", "Decay of all weights but biases and norm layers", changes_weights, any, 0});
  add(optimizer.adam_beta1, {"adam_beta1", "0.9", "AdamW's first-moment decay", changes_weights, any, 0, 1});
  add(optimizer.adam_beta2, {"adam_beta2", "0.999", "AdamW's second-moment decay", changes_weights, any, 0, 1});
  add(optimizer.adam_epsilon, {"adam_epsilon", "1e-8", "AdamW's epsilon", changes_weights, any, 0});
  add(optimizer.lr_scheduler_type, {"lr_scheduler_type", "linear", "The learning rate's schedule", changes_weights, "linear|cosine|cosine_with_restarts|cosine_with_min_lr|cosine_warmup_with_min_lr|polynomial|inverse_sqrt|constant|constant_with_warmup|warmup_stable_decay|reduce_lr_on_plateau|greedy"});
  add(optimizer.lr_scheduler_kwargs, {"lr_scheduler_kwargs", unset, "The schedule's options, named as in transformers", changes_weights});
  add(optimizer.warmup_steps, {"warmup_steps", "0", "Steps of linear warmup; below 1, a share of all steps", changes_weights, any, 0, most_steps});
  add(optimizer.warmup_ratio, {"warmup_ratio", unset, "Warmup as a share of all steps, when warmup_steps is 0", changes_weights, any, 0, 1});

  group = "Evaluation";
  add(evaluation.eval_strategy, {"eval_strategy", "no", "When to evaluate during training", 0, "no|steps|epoch"});
  add(evaluation.eval_steps, {"eval_steps", unset, "Steps between evaluations; below 1, a share of all steps. By default logging_steps", 0, any, 0, most_steps});
  add(evaluation.eval_delay, {"eval_delay", "0", "Steps, or epochs, before the first evaluation", 0, any, 0});
  add(evaluation.eval_on_start, {"eval_on_start", "false", "Evaluate before the first step"});
  add(evaluation.per_device_eval_batch_size, {"per_device_eval_batch_size", "8", "Rows in an evaluation batch", 0, any, 1, most_rows});
  add(evaluation.metric_for_best_model, {"metric_for_best_model", unset, "The evaluation metric that ranks checkpoints; loss when one is needed", fixed_in_run});
  add(evaluation.greater_is_better, {"greater_is_better", unset, "By default true unless the metric is a loss", fixed_in_run});
  add(evaluation.load_best_model_at_end, {"load_best_model_at_end", "false", "Save at each new best, and end with those weights", changes_weights});

  group = "Checkpoints";
  add(checkpoints.save_strategy, {"save_strategy", "steps", "When to save a checkpoint", 0, "no|steps|epoch|best"});
  add(checkpoints.save_steps, {"save_steps", "500", "Steps between checkpoints; below 1, a share of all steps", 0, any, 0, most_steps});
  add(checkpoints.save_total_limit, {"save_total_limit", unset, "Delete the oldest checkpoints over this number, never the newest or the best", 0, any, 0});
  add(checkpoints.resume_from_checkpoint, {"resume_from_checkpoint", unset, "A checkpoint's folder or URL, or auto: the newest that verifies, if there is one", input_path});

  group = "Logging and plugins";
  add(logging.logging_strategy, {"logging_strategy", "steps", "When to log the loss", 0, "no|steps|epoch"});
  add(logging.logging_steps, {"logging_steps", "500", "Steps between logs; below 1, a share of all steps", 0, any, 0, most_steps});
  add(logging.logging_first_step, {"logging_first_step", "false", "Log step 1 too"});
  add(logging.include_num_input_tokens_seen, {"include_num_input_tokens_seen", "no", "Add a token count to every log", fixed_in_run, "no|all|non_padding"});
  add(logging.report_to, {"report_to", unset, "Loggers to load, none, or all that are set up"});
  add(logging.plugins, {"plugins", unset, "Plugin instances and their options: {\"early_stopping\": {\"patience\": 3}}"});
  add(logging.isolate, {"isolate", unset, "Callbacks that each run in a process of their own, so that a crash cannot end the run; or all"});
  add(logging.plugin_timeout, {"plugin_timeout", "600", "Seconds that an isolated or Python callback may take over one event; 0 for no limit", 0, any, 0});
  add(logging.disable_tqdm, {"disable_tqdm", "false", "Print plain lines in place of progress bars"});
  add(logging.log_level, {"log_level", "passive", "The least severe messages shown; passive is info", 0, "passive|debug|info|warning|error|critical"});
  add(logging.log_level_replica, {"log_level_replica", "warning", "The same for ranks other than 0", 0, "passive|debug|info|warning|error|critical"});

  group = "Hardware";
  add(hardware.use_cpu, {"use_cpu", "false", "Train on the CPU even if there is a GPU"});
  add(hardware.bf16, {"bf16", "false", "Mixed precision in bfloat16; a CPU without bf16 units multiplies in float32", changes_weights});
  add(hardware.fp16, {"fp16", "false", "Mixed precision in float16, with a loss scaler", changes_weights});
  add(hardware.tf32, {"tf32", "false", "Let a GPU's float32 matrix products use TF32. Convolutions do unless it is given as false"});
  add(hardware.full_determinism, {"full_determinism", "false", "Use only deterministic kernels on a GPU, as the CPU always does"});
  add(hardware.num_threads, {"num_threads", unset, "CPU threads of each rank; by default OMP_NUM_THREADS, or its share of the cores", 0, any, 1, 4096});
  add(hardware.tuned_kernels, {"tuned_kernels", "true", "Use the tuned CPU paths; false takes the plain LibTorch ones"});
  add(hardware.collective, {"collective", "mpi", "The plugin that connects the ranks under a launcher; by default nccl if each has a GPU"});
  add(hardware.shard, {"shard", "none", "What the ranks divide among them: the optimizer's state, also the gradients, or also the weights", 0, "none|optimizer|gradients|weights"});
  add(hardware.ddp_bucket_cap_mb, {"ddp_bucket_cap_mb", "25", "Megabytes of gradients reduced at a time", 0, any, 0, 1 << 20});
  add(hardware.ddp_timeout, {"ddp_timeout", "1800", "Seconds to wait for another rank before the job fails", 0, any, 0.001, 1e9});
  // clang-format on
}

std::span<const UnusedKey> unused_keys() { return unused; }

const UnusedKey* find_unused_key(std::string_view name) {
  const auto* found = std::ranges::find(unused, name, &UnusedKey::name);
  return found == std::end(unused) ? nullptr : found;
}

std::string current_spelling(std::string key) {
  std::ranges::replace(key, '-', '_');
  static const std::map<std::string, std::string> renamed = {
      {"evaluation_strategy", "eval_strategy"},
      {"no_cuda", "use_cpu"},
      {"max_seq_length", "max_length"},
      {"torch_dtype", "dtype"},
      {"dataset_config_name", "dataset_config"},
      {"train_split_name", "dataset_train_split"},
      {"validation_split_name", "dataset_test_split"},
      {"use_auth_token", "token"},
      {"label_column_name", "label_column"},
      {"text_column_name", "text_column_names"},
      {"train_dir", "train_file"},
      {"validation_dir", "validation_file"},
      {"test_dir", "test_file"}};
  return renamed.contains(key) ? renamed.at(key) : key;
}

}  // namespace trainhost

#include "host/config/keys.hpp"

#include <trainhost/plugin.h>

namespace trainhost {
namespace {

constexpr uint32_t boolean = TRAINHOST_TYPE_BOOL;
constexpr uint32_t integer = TRAINHOST_TYPE_INT;
constexpr uint32_t number = TRAINHOST_TYPE_FLOAT;
constexpr uint32_t text = TRAINHOST_TYPE_STRING;
constexpr uint32_t list = TRAINHOST_TYPE_LIST;
constexpr uint32_t object = TRAINHOST_TYPE_OBJECT;
constexpr const char* unset = nullptr;
constexpr const char* any = nullptr;
constexpr double most_steps = 1e15;
constexpr double most_rows = 1 << 24;

// name, type, default, help, traits, choices, minimum, maximum
// clang-format off
constexpr Key run_keys[] = {
  {"output_dir", text, unset, "Where results and checkpoints go; by default a new folder under runs/", output_path},
  {"overwrite_output_dir", boolean, "false", "Let a fresh run delete the checkpoints of another in output_dir, and replace its model and results"},
  {"do_train", boolean, "true", "Train. Off by default when do_eval or do_predict comes without a train_file"},
  {"do_eval", boolean, "false", "Evaluate at the end and write eval_results.json. On by default when there is an eval_strategy"},
  {"do_predict", boolean, "false", "Write predictions.jsonl for test_file"},
  {"seed", integer, "42", "Seeds initial weights, dropout and the order of the data", fixed_in_run, any, 0},
  {"run_name", text, unset, "The run's name in trackers"},
  {"project", text, unset, "The project's name in trackers", for_plugins},
};

constexpr Key model_keys[] = {
  {"model_name_or_path", text, unset, "A Hub id, a folder with config.json and weights, or a .pt2 or TorchScript file", input_path},
  {"model", object, unset, "A model plugin and its options: {\"type\": \"mlp\", \"hidden\": [128]}"},
  {"config_name", text, unset, "A config.json, its folder or a Hub id; without model_name_or_path, weights start at random", input_path},
  {"config_overrides", text, unset, "Changes to the model's config: \"n_layer=4,resid_pdrop=0\"", fixed_in_run},
  {"model_weights", text, unset, "A .safetensors file or a folder whose weights replace the model's own", input_path},
  {"tokenizer_name", text, unset, "A folder or Hub id with tokenizer.json; by default the model's", input_path},
  {"model_revision", text, "main", "The branch, tag or commit of a Hub model", for_plugins},
  {"cache_dir", text, unset, "Where downloads and tokenized data are kept", for_plugins | output_path},
  {"loss", text, unset, "The loss for a model that returns logits", fixed_in_run | for_plugins, "cross_entropy|mse|bce"},
  {"freeze", list, unset, "Shell patterns of parameter names that are not trained: [\"transformer.h.0.*\"]", fixed_in_run},
  {"gradient_checkpointing", boolean, "false", "Recompute activations in the backward pass to save memory"},
  {"activation_checkpointing", boolean, unset, "Another name for gradient_checkpointing"},
};

constexpr Key data_keys[] = {
  {"train_file", text, unset, "Training data; its name picks the reader", input_path},
  {"validation_file", text, unset, "Evaluation data; by default a share of train_file", input_path},
  {"test_file", text, unset, "Data for do_predict", input_path},
  {"data", object, unset, "The reader's options, and \"type\" to pick one: {\"type\": \"csv\"}", fixed_in_run},
  {"validation_split_percentage", number, "5", "The share of train_file held out when the run evaluates and has no validation_file", 0, any, 0, 99},
  {"label_column", text, unset, "The target's column in a table", fixed_in_run | for_plugins},
  {"block_size", integer, unset, "Tokens in each packed block of text", fixed_in_run | for_plugins, any, 2, most_rows},
  {"keep_linebreaks", boolean, "true", "Keep the line breaks of a .txt file", fixed_in_run | for_plugins},
  {"overwrite_cache", boolean, "false", "Tokenize again even if the result is cached", for_plugins},
  {"preprocessing_num_workers", integer, unset, "Threads for tokenizing; as in run_clm.py, each packs its own part of the text", fixed_in_run | for_plugins, any, 1, 4096},
  {"max_train_samples", integer, unset, "Train on the first N rows only", fixed_in_run, any, 1},
  {"max_eval_samples", integer, unset, "Evaluate on the first N rows only", 0, any, 1},
  {"train_sampling_strategy", text, "random", "The order of the training rows", fixed_in_run, "random|sequential"},
  {"data_seed", integer, unset, "Seeds the order of the data in place of seed, and picks a table's held-out rows", fixed_in_run, any, 0},
  {"dataloader_drop_last", boolean, "false", "Drop a short last batch, in evaluation too", fixed_in_run},
};

constexpr Key training_keys[] = {
  {"per_device_train_batch_size", integer, "8", "Rows in a batch, on each rank", steers, any, 1, most_rows},
  {"gradient_accumulation_steps", integer, "1", "Batches in an update, on each rank", steers, any, 1, 1 << 20},
  {"num_train_epochs", number, "3", "Passes over the data; may be fractional", 0, any, 0, 1e9},
  {"max_steps", integer, "-1", "Updates in all; above 0 it overrides num_train_epochs", 0, any, -1, most_steps},
  {"max_grad_norm", number, "1.0", "Clip gradients to this norm; 0 turns clipping off", steers, any, 0},
  {"label_smoothing_factor", number, "0", "Smoothing of the cross-entropy's targets", steers, any, 0, 1},
  {"max_nonfinite_steps", integer, "10", "Stop after this many updates in a row with a non-finite loss or gradient", 0, any, 1},
};

constexpr Key optimizer_keys[] = {
  {"optim", text, "adamw_torch_fused", "The optimizer, driven by learning_rate and adam_*", steers, "adamw_torch_fused|adamw_torch|sgd|adagrad|rmsprop"},
  {"optimizer", object, unset, "adamw, adam, sgd, rmsprop, adagrad or a plugin, with torch.optim's keywords: {\"name\": \"sgd\", \"kwargs\": {\"lr\": 0.1}}", steers},
  {"learning_rate", number, "5e-5", "The peak learning rate", steers, any, 0},
  {"weight_decay", number, "0", "Decay of all weights but biases and norm layers", steers, any, 0},
  {"adam_beta1", number, "0.9", "AdamW's first-moment decay", steers, any, 0, 1},
  {"adam_beta2", number, "0.999", "AdamW's second-moment decay", steers, any, 0, 1},
  {"adam_epsilon", number, "1e-8", "AdamW's epsilon", steers, any, 0},
  {"lr_scheduler_type", text, "linear", "The learning rate's schedule", steers, "linear|cosine|cosine_with_restarts|cosine_with_min_lr|cosine_warmup_with_min_lr|polynomial|inverse_sqrt|constant|constant_with_warmup|warmup_stable_decay|reduce_lr_on_plateau|greedy"},
  {"lr_scheduler_kwargs", object, unset, "The schedule's options, named as in transformers", steers},
  {"warmup_steps", number, "0", "Steps of linear warmup; below 1, a share of all steps", steers, any, 0, most_steps},
  {"warmup_ratio", number, unset, "Warmup as a share of all steps, when warmup_steps is 0", steers, any, 0, 1},
};

constexpr Key evaluation_keys[] = {
  {"eval_strategy", text, "no", "When to evaluate during training", 0, "no|steps|epoch"},
  {"eval_steps", number, unset, "Steps between evaluations; below 1, a share of all steps. By default logging_steps", 0, any, 0, most_steps},
  {"eval_delay", number, "0", "Steps, or epochs, before the first evaluation", 0, any, 0},
  {"eval_on_start", boolean, "false", "Evaluate before the first step"},
  {"per_device_eval_batch_size", integer, "8", "Rows in an evaluation batch", 0, any, 1, most_rows},
  {"prediction_loss_only", boolean, "false", "Compute no accuracy"},
  {"metric_for_best_model", text, unset, "The evaluation metric that ranks checkpoints; loss when one is needed", fixed_in_run},
  {"greater_is_better", boolean, unset, "By default true unless the metric's name ends in loss or perplexity", fixed_in_run},
  {"load_best_model_at_end", boolean, "false", "Save at each new best, and end with those weights", steers},
};

constexpr Key checkpoint_keys[] = {
  {"save_strategy", text, "steps", "When to save a checkpoint", 0, "no|steps|epoch|best"},
  {"save_steps", number, "500", "Steps between checkpoints; below 1, a share of all steps", 0, any, 0, most_steps},
  {"save_total_limit", integer, unset, "Delete the oldest checkpoints over this number, never the newest or the best", 0, any, 0},
  {"resume_from_checkpoint", text, unset, "A checkpoint's folder or URL, or auto: the newest that verifies, if there is one", input_path},
};

constexpr Key logging_keys[] = {
  {"logging_strategy", text, "steps", "When to log the loss", 0, "no|steps|epoch"},
  {"logging_steps", number, "500", "Steps between logs; below 1, a share of all steps", 0, any, 0, most_steps},
  {"logging_first_step", boolean, "false", "Log step 1 too"},
  {"logging_dir", text, unset, "Where TensorBoard's files go", for_plugins | output_path},
  {"include_num_input_tokens_seen", text, "no", "Add a token count to every log", fixed_in_run, "no|all|non_padding"},
  {"report_to", list, unset, "Loggers to load: tensorboard, wandb, mlflow, comet, jsonl, or none"},
  {"plugins", object, unset, "Plugin instances and their options: {\"early_stopping\": {\"patience\": 3}}"},
  {"disable_tqdm", boolean, "false", "Print plain lines in place of progress bars"},
  {"log_level", text, "passive", "The least severe messages shown; passive is info", 0, "passive|debug|info|warning|error|critical"},
  {"log_level_replica", text, "warning", "The same for ranks other than 0", 0, "passive|debug|info|warning|error|critical"},
};

constexpr Key hardware_keys[] = {
  {"use_cpu", boolean, "false", "Train on the CPU even if there is a GPU"},
  {"bf16", boolean, "false", "Mixed precision in bfloat16", steers},
  {"fp16", boolean, "false", "Mixed precision in float16, with a loss scaler", steers},
  {"tf32", boolean, "false", "Let a GPU's float32 matrix products use TF32"},
  {"num_threads", integer, unset, "CPU threads of each rank; by default OMP_NUM_THREADS, or its share of the cores", 0, any, 1, 4096},
  {"tuned_kernels", boolean, "true", "Use the tuned CPU paths; false takes the plain LibTorch ones"},
  {"collective", text, "mpi", "The plugin that connects the ranks under a launcher"},
  {"ddp_bucket_cap_mb", number, "25", "Megabytes of gradients reduced at a time", 0, any, 0, 1 << 20},
  {"ddp_timeout", number, "1800", "Seconds to wait for another rank before the job fails", 0, any, 0.001, 1e9},
};

constexpr KeyGroup groups[] = {
  {"Run", run_keys}, {"Model", model_keys}, {"Data", data_keys}, {"Training", training_keys},
  {"Optimizer and schedule", optimizer_keys}, {"Evaluation", evaluation_keys},
  {"Checkpoints", checkpoint_keys}, {"Logging and plugins", logging_keys}, {"Hardware", hardware_keys},
};

constexpr const char* data_parallel_only = "trainhost trains data-parallel under mpirun; remove it";
constexpr const char* local_files_only = "export the data set to a file and name it in train_file";
constexpr const char* float32_weights = "weights stay in float32; use bf16 or fp16 for mixed precision";

constexpr ForeignKey foreign[] = {
  {"deepspeed", data_parallel_only}, {"fsdp", data_parallel_only},
  {"parallelism_config", data_parallel_only},
  {"accelerator_config", "trainhost does not use accelerate; remove it",
   R"({"split_batches": false, "dispatch_batches": null, "even_batches": true, "use_seedable_sampler": true,
       "non_blocking": false, "gradient_accumulation_kwargs": null})"},
  {"dataset_name", local_files_only}, {"dataset_config_name", local_files_only},
  {"streaming", "files are read through a memory-mapped cache already; remove it"},
  {"bf16_full_eval", float32_weights}, {"fp16_full_eval", float32_weights},
  {"dtype", float32_weights, "\"float32\""}, {"torch_dtype", float32_weights, "\"float32\""},
  {"model_type", "name a config.json in config_name"},
  {"trust_remote_code", "export the model with torch.export and name the .pt2 file"},
  {"token", "set HF_TOKEN in the environment"},
  {"push_to_hub", "use the uploader plugin, or upload output_dir afterwards"},
  {"optim_args", "put them in optimizer.kwargs"}, {"optim_target_modules", "remove it"},
  {"neftune_noise_alpha", "remove it"}, {"group_by_length", "remove it"},
  {"auto_find_batch_size", "set per_device_train_batch_size"},
  {"ignore_data_skip", "a resumed run seeks to its place at no cost; remove it"},
  {"label_names", "name the target in label_column", "[\"labels\"]"},
  {"save_only_model", "every checkpoint can be resumed; limit their number with save_total_limit"},
  {"past_index", "remove it", "-1"},

  {"activation_checkpointing_kwargs"}, {"average_tokens_across_devices"}, {"batch_eval_metrics"},
  {"dataloader_in_order"}, {"dataloader_multiprocessing_context"}, {"dataloader_num_workers"},
  {"dataloader_persistent_workers"}, {"dataloader_pin_memory"}, {"dataloader_prefetch_factor"},
  {"ddp_backend"}, {"ddp_broadcast_buffers"}, {"ddp_find_unused_parameters"}, {"ddp_static_graph"},
  {"debug"}, {"enable_jit_checkpoint"}, {"eval_accumulation_steps"}, {"eval_do_concat_batches"},
  {"eval_use_gather_object"}, {"fsdp_config"}, {"fp16_backend"}, {"fp16_opt_level"}, {"full_determinism"},
  {"gradient_checkpointing_kwargs"}, {"half_precision_backend"}, {"hub_always_push"}, {"hub_model_id"},
  {"hub_private_repo"}, {"hub_revision"}, {"hub_strategy"}, {"hub_token"}, {"include_for_metrics"},
  {"include_inputs_for_metrics"}, {"include_tokens_per_second"}, {"jit_mode_eval"}, {"length_column_name"},
  {"liger_kernel_config"}, {"local_rank"}, {"log_on_each_node"}, {"logging_nan_inf_filter"},
  {"low_cpu_mem_usage"}, {"remove_unused_columns"}, {"restore_callback_states_from_checkpoint"},
  {"save_on_each_node"}, {"save_safetensors"}, {"skip_memory_metrics"},
  {"torch_compile"}, {"torch_compile_backend"}, {"torch_compile_mode"}, {"torch_empty_cache_steps"},
  {"trackio_bucket_id"}, {"trackio_space_id"}, {"trackio_static_space_id"}, {"use_cache"},
  {"use_fast_tokenizer"}, {"use_liger_kernel"},
};
// clang-format on

}  // namespace

std::span<const KeyGroup> key_groups() { return groups; }
std::span<const ForeignKey> foreign_keys() { return foreign; }

const Key* find_key(std::string_view name) {
  for (const KeyGroup& group : groups) {
    for (const Key& key : group.keys) {
      if (name == key.name) return &key;
    }
  }
  return nullptr;
}

const ForeignKey* find_foreign_key(std::string_view name) {
  for (const ForeignKey& key : foreign) {
    if (name == key.name) return &key;
  }
  return nullptr;
}

}  // namespace trainhost

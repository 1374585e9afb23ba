// fsdp and deepspeed, as the keys that trainhost acts on.
#include <algorithm>

#include "base/interfaces/foreign_configs.hpp"
#include "base/interfaces/object.hpp"
#include "base/text.hpp"
#include "plugins/sources/sharding_configs/entries.hpp"

namespace trainhost::sharding {
namespace {

void apply_fsdp(const Host& host, const FindSetting& key) {
  const Setting& options = key("fsdp");
  Entries config(key("fsdp_config"));
  std::vector<std::string> words = split(to_lower(options.text()), " ,[]\"");
  for (const char* name : {"sharding_strategy", "reshard_after_forward"}) {
    if (const Json value = config.take(name); !value.is_null())
      words.push_back(word_of(value) == "false" ? "shard_grad_op" : word_of(value));
  }
  std::string stage = "weights";
  for (const std::string& word : words) {
    if (word == "auto_wrap") continue;
    if (!matches_any("true full_shard shard_grad_op no_shard", word))
      options.refuse(
          "has {}, of which trainhost has no counterpart. Use full_shard or shard_grad_op", word);
    stage = word == "no_shard" ? "none" : word == "shard_grad_op" ? "gradients" : "weights";
  }
  config.set(key("shard"), "fsdp", stage);
  if (word_of(config.take("activation_checkpointing")) == "true")
    config.set(key("activation_checkpointing"), "activation_checkpointing", true);
  config.finish(
      host,
      "version min_num_params transformer_*_to_wrap auto_wrap_policy *_prefetch* limit_all_gathers "
      "use_orig_params sync_module_states cpu_ram_efficient_loading state_dict_type");
}

void apply_deepspeed_optimizer(Entries& config, const FindSetting& key) {
  if (const Json type = config.take("optimizer.type"); !type.is_null()) {
    // DeepSpeed's Adam decouples the decay too, unless adam_w_mode is false.
    if (!matches_any("adamw adam fusedadam", word_of(type)) ||
        config.take("optimizer.params.adam_w_mode") == false)
      config.refuse("this optimizer.type", "Remove the section, and set optim or optimizer");
    if (key("optimizer").is_set() || !key("optim").text().starts_with("adamw"))
      config.refuse("an optimizer section beside optim or optimizer", "Keep one of them");
  }
  config.move_to(key("learning_rate"), "optimizer.params.lr");
  config.move_to(key("adam_epsilon"), "optimizer.params.eps");
  config.move_to(key("weight_decay"), "optimizer.params.weight_decay");
  if (const Json betas = config.take("optimizer.params.betas"); !betas.is_null()) {
    if (!betas.is_array() || betas.size() != 2) config.refuse("these betas", "Give two numbers");
    config.set(key("adam_beta1"), "optimizer.params.betas", betas[0]);
    config.set(key("adam_beta2"), "optimizer.params.betas", betas[1]);
  }

  const Json type = config.take("scheduler.type");
  if (type.is_null()) return;
  const bool is_linear = config.take("scheduler.params.warmup_type") == "linear";
  config.move_to(key("learning_rate"), "scheduler.params.warmup_max_lr");
  config.move_to(key("warmup_steps"), "scheduler.params.warmup_num_steps");
  if (type != "WarmupLR" && type != "WarmupDecayLR")
    config.refuse("this scheduler.type", "Remove the section, and set lr_scheduler_type");
  if (!is_linear && (key("warmup_steps").json() > 0 || key("warmup_ratio").json() > 0))
    config.refuse("a logarithmic warm-up", "Set scheduler.params.warmup_type to linear");
  config.set(key("lr_scheduler_type"), "scheduler.type",
             type == "WarmupLR" ? "constant_with_warmup" : "linear");
}

void apply_deepspeed(const Host& host, const FindSetting& key) {
  Entries config(key("deepspeed"));
  const Json stage = config.take("zero_optimization.stage");
  if (!stage.is_null() && stage != 0 && stage != 1 && stage != 2 && stage != 3)
    config.refuse("this zero_optimization.stage", "Give 0, 1, 2 or 3");
  config.set(key("shard"), "zero_optimization.stage",
             split(key("shard").choices, "|")[stage.is_null() ? 0 : stage.get<size_t>()]);
  config.move_to(key("per_device_train_batch_size"), "train_micro_batch_size_per_gpu");
  config.move_to(key("gradient_accumulation_steps"), "gradient_accumulation_steps");
  config.move_to(key("max_grad_norm"), "gradient_clipping");
  config.move_to(key("fp16"), "fp16.enabled");
  config.move_to(key("bf16"), "bf16.enabled");
  config.move_to(key("bf16"), "bfloat16.enabled");
  if (!config.take("train_batch_size").is_null())
    config.refuse("train_batch_size", "Make it \"auto\", and set the batch size of one rank");
  apply_deepspeed_optimizer(config, key);
  config.finish(
      host,
      "zero_optimization.*_bucket_size zero_optimization.stage3_* zero_optimization.allgather_* "
      "zero_optimization.overlap_comm zero_optimization.reduce_scatter "
      "zero_optimization.contiguous_gradients zero_optimization.sub_group_size "
      "zero_optimization.round_robin_gradients zero_allow_untested_optimizer steps_per_print "
      "wall_clock_breakdown memory_breakdown dump_state optimizer.params.torch_adam "
      "fp16.loss_scale_window fp16.initial_scale_power fp16.hysteresis fp16.min_loss_scale");
}

/// Trainer fills in such an fsdp_config when there is none.
bool is_placeholder(const Setting& config) {
  const Json value = Json::parse(config.text(), nullptr, false);
  return value.is_object() && !value.contains("reshard_after_forward") &&
         std::ranges::all_of(value, [](const Json& each) { return each == false || each == 0; });
}

class ShardingConfigs final : public ForeignConfigs {
 public:
  explicit ShardingConfigs(Host host) : host_(host) {}

  void translate(const FindSetting& key) const override {
    Setting& fsdp_config = key("fsdp_config");
    if (is_placeholder(fsdp_config)) fsdp_config.set(nullptr);
    if (key("fsdp").is_set() && key("deepspeed").is_set())
      key("fsdp").refuse("and deepspeed are both set. Keep one of them");
    if (key("deepspeed").is_set()) apply_deepspeed(host_, key);
    if (key("fsdp").is_set()) return apply_fsdp(host_, key);
    if (fsdp_config.is_set())
      host_.warn(fsdp_config.at_origin("fsdp_config has no effect, because fsdp is not set"));
  }

 private:
  Host host_;
};

struct ShardingConfigsPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<ForeignConfigs> make(
      const ForeignConfigs::Request& /*request*/) const {
    return std::make_unique<ShardingConfigs>(host);
  }
  static const void* extension(std::string_view id) {
    return object_extension<ShardingConfigsPlugin, ForeignConfigs>(id);
  }
};

}  // namespace
}  // namespace trainhost::sharding

TRAINHOST_PLUGIN(trainhost::sharding::ShardingConfigsPlugin,
                 {.id = "sharding_configs",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads the settings of FSDP and DeepSpeed",
                  .provides = "interface:foreign_configs"})

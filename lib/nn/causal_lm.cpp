#include "lib/nn/causal_lm.hpp"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <trainhost/torch/survey.hpp>

#include "lib/nn/tokens.hpp"
#include "lib/nn/tuned_pass.hpp"

namespace trainhost {
namespace {

class CausalLm : public Model {
 public:
  CausalLm(Architecture architecture, Json config, bool is_tuned)
      : architecture_(std::move(architecture)), config_(std::move(config)), is_tuned_(is_tuned) {}

  [[nodiscard]] Task task() const override { return Task::causal_lm; }
  [[nodiscard]] std::vector<Weight> parameters() override { return architecture_.weights.list(); }

  [[nodiscard]] std::string config() const override {
    Json saved = config_;
    saved["model_type"] = architecture_.model_type;
    saved["architectures"] = Json::array({architecture_.class_name});
    saved["dtype"] = "float32";
    if (saved.contains("torch_dtype")) saved["torch_dtype"] = "float32";
    return dump_json(saved);
  }

  [[nodiscard]] std::optional<std::string> own_name(const std::string& stored) const override {
    if (stored == "lm_head.weight") {
      const bool is_tied = decoder().head.weight.is_same(decoder().token_embedding);
      // A file may store a tied matrix under either name.
      return is_tied ? architecture_.weights.name_of(decoder().token_embedding) : stored;
    }
    for (const std::string& ending : architecture_.stored_constants) {
      if (stored.ends_with(ending)) return std::nullopt;
    }
    return stored.starts_with(architecture_.prefix) ? stored : architecture_.prefix + stored;
  }

  [[nodiscard]] bool enable_gradient_checkpointing() override {
    architecture_.decoder.recomputes = true;
    return true;
  }

  [[nodiscard]] int64_t count_targets(const Batch& batch) const override {
    return read_tokens(batch, decoder()).targets.ne(ignored_label).sum().item<int64_t>();
  }

  [[nodiscard]] Output forward(const Batch& batch, const Pass& pass) override {
    const Tokens tokens = read_tokens(batch, decoder());
    if (is_tuned_ && !pass.training && !pass.wants_predictions && !c10::GradMode::is_enabled() &&
        tuned::can_run(decoder())) {
      return {
          at::scalar_tensor(tuned::evaluate(decoder(), tokens, pass.label_smoothing), at::kFloat)};
    }
    const at::Tensor logits = decoder().logits(tokens.ids, pass.training).to(at::kFloat);
    return {at::cross_entropy_loss(logits.flatten(0, 1), tokens.targets.flatten(), {},
                                   at::Reduction::Sum, ignored_label, pass.label_smoothing),
            pass.wants_predictions ? logits : at::Tensor()};
  }

  [[nodiscard]] std::optional<double> accumulate_gradients(
      const Batch& batch, const Pass& pass, double scale,
      const std::function<void(const at::Tensor&)>& done) override {
    if (!tuned::can_run(decoder())) return std::nullopt;
    return tuned::train(decoder(), read_tokens(batch, decoder()), pass, scale, done);
  }

 private:
  [[nodiscard]] const Decoder& decoder() const { return architecture_.decoder; }

  Architecture architecture_;
  Json config_;
  bool is_tuned_;
};

/// Finds data of the wrong kind before the weights are loaded. Readers check the ids of every row,
/// but only the model knows which masks it can take.
void check_rows(const Split& split, const Decoder& decoder) {
  const auto check_row = [&](int64_t row) {
    try {
      read_tokens(read_rows(split, row, 1), decoder);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", describe_row(split, row), error.what()));
    }
  };
  if (split.size == 0) return;
  check_row(0);
  if (read_rows(split, 0, 1).find("attention_mask") == nullptr) return;
  survey(split, [&](const Batch& batch, int64_t first_row) {
    try {
      read_tokens(batch, decoder);
    } catch (const InputError&) {
      for (int64_t row = 0; row < batch.rows(); ++row) check_row(first_row + row);
    }
  });
}

}  // namespace

std::unique_ptr<Model> make_causal_lm(Describe describe, const ModelContext& context,
                                      bool is_tuned) {
  const ModelConfig config = ModelConfig::parse(context.config, context.path);
  config.forbid("quantization_config", "quantized weights");
  config.forbid("add_cross_attention", "cross-attention");
  config.forbid("pruned_heads", "pruned heads");
  if (!config.flag("is_causal", true))
    config.refuse("is_causal", "trainhost's attention is causal");

  Architecture architecture = describe(config, context.type);
  const Decoder& decoder = architecture.decoder;
  for (const Split& split : context.splits) check_rows(split, decoder);
  if (!context.loads_weights) {
    architecture.weights.initialize();
    if (decoder.padding_id >= 0) decoder.token_embedding.detach()[decoder.padding_id].zero_();
  }
  return std::make_unique<CausalLm>(std::move(architecture), config.values(), is_tuned);
}

}  // namespace trainhost

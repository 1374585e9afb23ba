#include "lib/nn/causal_lm.hpp"

#include <c10/core/GradMode.h>
#include <fmt/ranges.h>

#include <span>

#include "base/errors.hpp"
#include "base/interfaces/bundled_model.hpp"
#include "base/text.hpp"
#include "lib/nn/cached_model.hpp"
#include "lib/tasks/loss/splits.hpp"

namespace trainhost::nn {
namespace {

at::Tensor read_ids(const Batch& batch, std::string_view name) {
  const at::Tensor& column = batch.at(name);
  if (column.dim() != 2 || column.size(1) == 0 || column.is_floating_point()) {
    throw input_error(
        "a language model needs a row of whole numbers as each sample's {}, but a batch of them is "
        "{} of shape {}. Train it on text or token ids",
        name, c10::toString(column.scalar_type()), column.sizes().vec());
  }
  return column.to(at::kLong).contiguous();
}

void check_same_shape(const at::Tensor& column, std::string_view name, const at::Tensor& ids) {
  if (column.sizes() == ids.sizes()) return;
  throw input_error(
      "a batch's {} have the shape {} and its input_ids {}. Give one value for each token", name,
      column.sizes().vec(), ids.sizes().vec());
}

void check_vocabulary(const at::Tensor& column, std::string_view name, int64_t vocabulary) {
  const bool may_ignore = name == "labels";
  for (const int64_t id : std::span(column.const_data_ptr<int64_t>(), column.numel())) {
    if ((id >= 0 && id < vocabulary) || (may_ignore && id == ignored_label)) continue;
    throw input_error(
        "{} holds {}, and the model's vocab_size allows 0 to {}. Tokenize the data with this "
        "model's tokenizer",
        name, id, vocabulary - 1);
  }
}

/// We apply no mask, which is right as long as no prediction comes at or after a hidden token.
void check_padding(const at::Tensor& is_hidden, const at::Tensor& targets) {
  if ((is_hidden.cumsum(1).gt(0) & targets.ne(ignored_label)).any().item<bool>()) {
    throw InputError(
        "attention_mask hides a token that comes before a labelled one. Pad rows on the right, and "
        "give the padding the label -100");
  }
}

/// Undefined unless the batch packs several examples into a row.
at::Tensor read_positions(const Batch& batch, const at::Tensor& ids) {
  const at::Tensor* given = batch.find("position_ids");
  if (given == nullptr || given->sizes() != ids.sizes()) return {};
  // Only the starts are taken, so that no position can lie outside a table.
  const at::Tensor places = at::arange(ids.size(1), ids.options());
  const at::Tensor starts = std::get<0>((places * given->eq(0)).cummax(1));
  return (places - starts).contiguous();
}

/// A batch without labels is labelled with its own ids, except where attention_mask is 0.
/// Throws an InputError if the model cannot take it. Values are checked only on the CPU.
Tokens read_tokens(const Batch& batch, const Embedding& embedding) {
  const at::Tensor ids = read_ids(batch, "input_ids");
  const int64_t length = ids.size(1);
  if (embedding.positions.defined() && length > embedding.positions.size(0)) {
    throw input_error(
        "a row has {} tokens, and the model's n_positions is {}. Shorten the rows or block_size",
        length, embedding.positions.size(0));
  }
  const bool has_labels = batch.find("labels") != nullptr;
  at::Tensor labels = has_labels ? read_ids(batch, "labels") : ids;
  check_same_shape(labels, "labels", ids);
  const at::Tensor* mask = batch.find("attention_mask");
  if (mask != nullptr) {
    check_same_shape(*mask, "attention_mask values", ids);
    if (!has_labels) labels = labels.masked_fill(mask->eq(0), ignored_label);
  }
  const at::Tensor targets = at::full_like(ids, ignored_label);
  targets.narrow(1, 0, length - 1).copy_(labels.narrow(1, 1, length - 1));
  const at::Tensor positions = read_positions(batch, ids);
  if (positions.defined()) targets.masked_fill_(positions.roll(-1, 1).eq(0), ignored_label);

  if (ids.is_cpu()) {
    check_vocabulary(ids, "input_ids", embedding.tokens.size(0));
    check_vocabulary(targets, "labels", embedding.tokens.size(0));
    if (mask != nullptr) check_padding(mask->eq(0), targets);
  }
  return {ids, targets, positions};
}

/// Finds data of the wrong kind before the weights are loaded. Readers check the ids of every row,
/// but only the model knows which masks it can take.
void check_rows(const Split& split, const Embedding& embedding) {
  const auto check_row = [&](int64_t row) {
    try {
      read_tokens(read_rows(split, row, 1), embedding);
    } catch (const InputError& error) {
      throw input_error("{}: {}", describe_row(split, row), error.what());
    }
  };
  if (split.size == 0) return;
  check_row(0);
  if (read_rows(split, 0, 1).find("attention_mask") == nullptr) return;
  scan_rows(split, [&](const Batch& batch, int64_t first_row) {
    try {
      read_tokens(batch, embedding);
    } catch (const InputError&) {
      for (int64_t row = 0; row < batch.rows(); ++row) check_row(first_row + row);
    }
  });
}

ModelConfig read_config(const ModelContext& context) {
  ModelConfig config = ModelConfig::parse(context.config, context.path);
  config.forbid("quantization_config", "quantized weights");
  config.forbid("add_cross_attention", "cross-attention");
  config.forbid("pruned_heads", "pruned heads");
  if (!config.flag("is_causal", true))
    config.refuse("is_causal", "trainhost's attention is causal");
  return config;
}

Weights make_weights(const ModelConfig& config, const Family& family) {
  Weights weights(config.non_negative("initializer_range", 0.02));
  if (config.has("adapter")) {
    weights.adapter.emplace(ModelConfig(config.section("adapter").values(), "the LoRA settings"),
                            split(family.lora_targets, " "));
  }
  return weights;
}

class CausalLm final : public Model,
                       public CachedModel,
                       public AdaptableModel,
                       public MeasuringModel {
 public:
  CausalLm(const Family& family, const Host& host, const ModelContext& context)
      : type_(context.type),
        config_(read_config(context)),
        weights_(make_weights(config_, family)),
        architecture_(family.build(config_, type_, weights_)),
        evaluates_tuned_(host.argument("tuned_kernels").boolean()),
        is_measured_(host.argument("sft").is_set() && host.argument("sft").boolean()) {
    for (const Split& split : context.splits) check_rows(split, embedding_);
    if (const Value alpha = host.argument("neftune_noise_alpha"); alpha.is_set())
      decoder_.transformer.embedding.noise_alpha = alpha.number();
    if (weights_.adapter) start_adapter(host);
    if (context.loads_weights) return;
    weights_.initialize();
    if (embedding_.padding_id >= 0) embedding_.tokens.detach()[embedding_.padding_id].zero_();
  }

  [[nodiscard]] Task task() const override { return Task::causal_lm; }
  [[nodiscard]] std::vector<Weight> parameters() override { return weights_.list(); }

  [[nodiscard]] std::string config() const override {
    Json saved = config_.values();
    saved["model_type"] = type_;
    saved["architectures"] = Json::array({architecture_.class_name});
    if (weights_.adapter) saved["adapter"] = weights_.adapter->saved_config();
    return dump_json(with_dtype(std::move(saved), at::kFloat));
  }

  [[nodiscard]] std::optional<std::string> own_name(const std::string& stored) const override {
    if (stored == "lm_head.weight") {
      // A file may store a tied matrix under either name.
      const bool is_own = std::ranges::count(weights_.list(), stored, &Weight::name) > 0;
      return is_own && !weights_.has_split_tie ? stored : weights_.list().front().name;
    }
    for (const std::string& ending : architecture_.stored_constants) {
      if (stored.ends_with(ending)) return std::nullopt;
    }
    return stored.starts_with(architecture_.prefix) ? stored : architecture_.prefix + stored;
  }

  [[nodiscard]] bool enable_gradient_checkpointing() override {
    decoder_.transformer.recomputes = true;
    return true;
  }

  [[nodiscard]] int64_t count_targets(const Batch& batch) const override {
    return read_tokens(batch, embedding_).targets.ne(ignored_label).sum().item<int64_t>();
  }

  [[nodiscard]] Output forward(const Batch& batch, const Pass& pass) override {
    const Tokens tokens = tokens_to_measure(batch);
    if (evaluates_tuned_ && !pass.training && !pass.wants_predictions &&
        !c10::GradMode::is_enabled() && decoder_.transformer.can_run_tuned()) {
      return {at::scalar_tensor(decoder_.tuned_evaluate(tokens, pass.label_smoothing), at::kFloat)};
    }
    return decoder_.forward(tokens, pass);
  }

  [[nodiscard]] std::optional<double> accumulate_gradients(const Batch& batch, const Pass& pass,
                                                           double scale,
                                                           const GradientDone& done) override {
    if (!decoder_.transformer.can_run_tuned()) return std::nullopt;
    return decoder_.tuned_train(tokens_to_measure(batch), pass, scale, done);
  }

  [[nodiscard]] int64_t vocabulary() const override { return embedding_.tokens.size(0); }
  [[nodiscard]] int64_t position_limit() const override {
    return embedding_.positions.defined() ? embedding_.positions.size(0) : 0;
  }
  [[nodiscard]] at::Tensor next_logits(std::span<const int64_t> ids,
                                       KeyValueCache& cache) const override {
    return evaluates_tuned_ && decoder_.transformer.can_run_tuned()
               ? decoder_.tuned_next_logits(ids, cache)
               : decoder_.next_logits(ids, cache);
  }

  [[nodiscard]] std::optional<std::string> name_in_adapter(const std::string& name) const override {
    if (!adapter_weights_.contains(name)) return std::nullopt;
    return "base_model.model." + name;
  }
  [[nodiscard]] std::optional<std::string> name_in_base(const std::string& name) const override {
    if (name.find(".lora_") != std::string::npos) return std::nullopt;
    return own_name(name);
  }

  [[nodiscard]] Merged merged(std::optional<at::ScalarType> type) const override {
    const at::ScalarType stored = type.value_or(weights_.adapter->base_type());
    Merged result;
    for (const Weight& each : weights_.list()) {
      if (!name_in_base(each.name)) continue;
      at::Tensor values = each.tensor.detach();
      for (const auto& layer : weights_.adapter->layers()) {
        if (layer->base().weight().is_same(each.tensor)) values = layer->merged_weight();
      }
      result.weights.push_back({each.name, values.to(stored)});
    }
    Json saved = with_dtype(Json::parse(config()), stored);
    saved.erase("adapter");
    if (weights_.has_split_tie) saved["tie_word_embeddings"] = false;
    result.config = dump_json(saved);
    return result;
  }

  [[nodiscard]] std::vector<std::string> measure_names() const override {
    if (!is_measured_) return {};
    return {"entropy", "mean_token_accuracy"};
  }
  [[nodiscard]] std::vector<double> measure_sums() const override {
    return {measures_.entropy, measures_.hits, measures_.count};
  }

 private:
  static Json with_dtype(Json config, at::ScalarType type) {
    config["dtype"] = c10::getDtypeNames(type).first;
    if (config.contains("torch_dtype")) config["torch_dtype"] = config["dtype"];
    return config;
  }

  void start_adapter(const Host& host) {
    if (const std::vector<std::string> unmatched = weights_.adapter->check(); !unmatched.empty())
      host.warn("the LoRA settings name modules that the model lacks: " + join(unmatched));
    for (const auto& layer : weights_.adapter->layers()) layer->initialize();
    for (const Weight& each : weights_.list()) {
      if (each.tensor.requires_grad()) adapter_weights_.insert(each.name);
    }
  }

  Tokens tokens_to_measure(const Batch& batch) {
    Tokens tokens = read_tokens(batch, embedding_);
    if (is_measured_) tokens.measures = &measures_;
    return tokens;
  }

  std::string type_;
  ModelConfig config_;
  Weights weights_;
  Architecture architecture_;
  Decoder& decoder_ = architecture_.decoder;
  const Embedding& embedding_ = decoder_.transformer.embedding;
  bool evaluates_tuned_;  ///< for training, the host chooses the form
  bool is_measured_;
  TokenMeasures measures_;
  std::set<std::string> adapter_weights_;
};

}  // namespace

std::unique_ptr<Model> make_causal_lm(const Family& family, const Host& host,
                                      const ModelContext& context) {
  return std::make_unique<CausalLm>(family, host, context);
}

}  // namespace trainhost::nn

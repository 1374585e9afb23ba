#include "lib/nn/tuned_pass.hpp"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <vector>

#include "lib/nn/tuned_layers.hpp"

namespace trainhost::tuned {
namespace {

/// Each chunk of logits reads the head's weights three times, so chunks cannot be very small.
constexpr int64_t max_chunk_rows = 256;

/// The rows of a batch end to end, each cut after its last target: no later token affects the loss.
struct PackedTokens {
  std::vector<int64_t> ids, positions;
  std::vector<int64_t> starts{0};
  std::vector<int64_t> scored, targets;  ///< the tokens that have a target, and those targets

  explicit PackedTokens(const Tokens& tokens) {
    const auto all_ids = tokens.ids.accessor<int64_t, 2>();
    const auto all_targets = tokens.targets.accessor<int64_t, 2>();
    for (int64_t row = 0; row < all_ids.size(0); ++row) {
      int64_t length = all_ids.size(1);
      while (length > 0 && all_targets[row][length - 1] == ignored_label) --length;
      for (int64_t position = 0; position < length; ++position) {
        if (all_targets[row][position] != ignored_label) {
          scored.push_back(size());
          targets.push_back(all_targets[row][position]);
        }
        ids.push_back(all_ids[row][position]);
        positions.push_back(position);
      }
      starts.push_back(size());
    }
  }

  [[nodiscard]] int64_t size() const { return std::ssize(ids); }
};

/// What a block's backward pass needs.
struct Activations {
  Buffer input, attention_input, projected, log_sums, mixed;
  Buffer middle, mlp_input, hidden;
};

class Schedule {
 public:
  Schedule(const Decoder& decoder, const Tokens& tokens, const Pass& pass)
      : decoder_(decoder),
        tokens_(tokens),
        smoothing_(static_cast<float>(pass.label_smoothing)),
        rates_(pass.training ? decoder.dropout : DropoutRates{}) {
    if (decoder.rope) rotation_ = decoder.rope->rotation(tokens.ids.size(1), at::kCPU);
    if (rates_.embedding + rates_.attention + rates_.residual > 0) {
      // From the generator that the host seeds and saves, so a resumed run draws the same masks.
      seeds_ = at::empty({std::ssize(decoder.blocks), site_count}, at::kLong).random_();
    }
  }

  double evaluate() {
    Buffer x = embed();
    for (size_t layer = 0; layer < decoder_.blocks.size(); ++layer) {
      x = finish_block(layer, start_block(layer, std::move(x)));
    }
    return score(normalize(decoder_.final_norm, x), 0, {});
  }

  double train(float scale, const std::function<void(const at::Tensor&)>& done) {
    const auto report = [&](const std::vector<at::Tensor>& parameters) {
      for (const at::Tensor& each : parameters | std::views::reverse) {
        if (is_trainable(each)) done(each);
      }
    };
    const size_t lowest = lowest_layer_to_visit();
    std::vector<Activations> kept;
    Buffer x = embed();
    for (size_t layer = 0; layer < decoder_.blocks.size(); ++layer) {
      Activations block = start_block(layer, std::move(x));
      x = finish_block(layer, block);
      if (decoder_.recomputes) block = {.input = std::move(block.input)};
      if (layer >= lowest) kept.push_back(std::move(block));
    }

    const Buffer d_x = Buffer::zeros(x.rows, x.columns);
    const double loss = final_layers(x, scale, d_x);
    if (!decoder_.head.weight.is_same(decoder_.token_embedding)) report({decoder_.head.weight});
    report({decoder_.final_norm.weight, decoder_.final_norm.bias});
    for (; !kept.empty(); kept.pop_back()) {
      const size_t layer = lowest + kept.size() - 1;
      if (decoder_.recomputes) kept.back() = start_block(layer, std::move(kept.back().input));
      mlp_backward(layer, kept.back(), d_x);
      attention_backward(layer, kept.back(), d_x);
      report(decoder_.blocks[layer].trainable());
    }
    embed_backward(d_x);
    report({decoder_.token_embedding, decoder_.position_embedding});
    return loss;
  }

 private:
  enum Site : uint8_t { embedding, attention_weights, attention_out, mlp_out, site_count };

  static bool is_trainable(const at::Tensor& tensor) {
    return tensor.defined() && tensor.requires_grad();
  }

  /// Below it everything is frozen.
  [[nodiscard]] size_t lowest_layer_to_visit() const {
    if (is_trainable(decoder_.token_embedding) || is_trainable(decoder_.position_embedding))
      return 0;
    const auto learns = [](const Block& block) { return !block.trainable().empty(); };
    return std::ranges::find_if(decoder_.blocks, learns) - decoder_.blocks.begin();
  }

  [[nodiscard]] kernels::Dropout dropout(size_t layer, Site site) const {
    if (!seeds_.defined()) return {};
    const double rate = site == embedding           ? rates_.embedding
                        : site == attention_weights ? rates_.attention
                                                    : rates_.residual;
    return {rate,
            static_cast<uint64_t>(seeds_.const_data_ptr<int64_t>()[layer * site_count + site])};
  }

  [[nodiscard]] kernels::Nonlinearity nonlinearity() const {
    using enum kernels::Nonlinearity;
    if (decoder_.activation == Activation::relu) return relu;
    return decoder_.activation == Activation::silu ? silu : gelu_tanh;
  }

  [[nodiscard]] Buffer embed() const {
    Buffer x(tokens_.size(), decoder_.width());
    const Matrix table = view(decoder_.token_embedding);
    for (int64_t i = 0; i < x.rows; ++i)
      std::copy_n(table.row(tokens_.ids[i]), x.columns, x.row(i));
    if (decoder_.position_embedding.defined()) {
      const Matrix places = view(decoder_.position_embedding);
      for (int64_t i = 0; i < x.rows; ++i)
        kernels_.add(x.row(i), places.row(tokens_.positions[i]), x.columns);
    }
    if (rates_.embedding > 0) kernels_.drop(x, x, dropout(0, embedding), {});
    return x;
  }

  void embed_backward(Matrix d_x) const {
    if (rates_.embedding > 0) kernels_.drop(d_x, d_x, dropout(0, embedding), {});
    const auto scatter = [&](const at::Tensor& table, const std::vector<int64_t>& rows,
                             int64_t skipped) {
      if (!is_trainable(table)) return;
      const Matrix d_table = view(table.grad());
      for (int64_t i = 0; i < d_x.rows; ++i) {
        if (rows[i] != skipped) kernels_.add(d_table.row(rows[i]), d_x.row(i), d_x.columns);
      }
    };
    scatter(decoder_.token_embedding, tokens_.ids, decoder_.padding_id);
    scatter(decoder_.position_embedding, tokens_.positions, -1);
  }

  /// Turns the queries and keys.
  void rotate(Matrix projected, float direction) const {
    if (!decoder_.rope) return;
    const int64_t width = (decoder_.heads + decoder_.key_value_heads) * decoder_.head_size;
    kernels_.rotate(projected.column_range(0, width), view(rotation_.cos), view(rotation_.sin),
                    tokens_.positions.data(), direction);
  }

  [[nodiscard]] kernels::Attention attention(size_t layer, const Activations& kept) const {
    return {.inputs = kept.projected,
            .out = kept.mixed,
            .log_sums = kept.log_sums,
            .starts = tokens_.starts.data(),
            .sequences = std::ssize(tokens_.starts) - 1,
            .heads = decoder_.heads,
            .key_value_heads = decoder_.key_value_heads,
            .head_size = decoder_.head_size,
            .window = decoder_.blocks[layer].window,
            .scale = static_cast<float>(decoder_.blocks[layer].attention_scale),
            .dropout = dropout(layer, attention_weights)};
  }

  /// residual + dropout(layer(x))
  [[nodiscard]] Buffer add_branch(Matrix residual, const Linear& layer, Matrix x,
                                  kernels::Dropout mask) const {
    if (mask.rate == 0) return project({&layer, 1}, x, residual);
    Buffer out = project({&layer, 1}, x);
    kernels_.drop(out, out, mask, residual);
    return out;
  }

  /// The gradient before a branch's dropout, in `storage` unless it is d_x itself.
  Matrix branch_gradient(Matrix d_x, kernels::Dropout mask, Buffer& storage) const {
    if (mask.rate == 0) return d_x;
    storage = Buffer(d_x.rows, d_x.columns);
    kernels_.drop(storage, d_x, mask, {});
    return storage;
  }

  /// A block up to its activation function, which is as far as the backward pass needs it.
  [[nodiscard]] Activations start_block(size_t layer, Buffer input) const {
    const Block& block = decoder_.blocks[layer];
    Activations kept{.input = std::move(input)};
    kept.attention_input = normalize(block.attention_norm, kept.input);
    kept.projected = project(block.attention_in, kept.attention_input);
    rotate(kept.projected, 1);
    kept.log_sums = Buffer(decoder_.heads, tokens_.size());
    kept.mixed = Buffer(tokens_.size(), block.attention_out.inputs());
    kernels_.attend(attention(layer, kept));
    kept.middle =
        add_branch(kept.input, block.attention_out, kept.mixed, dropout(layer, attention_out));
    kept.mlp_input = normalize(block.mlp_norm, kept.middle);
    kept.hidden = project(block.mlp_in, kept.mlp_input);
    return kept;
  }

  [[nodiscard]] Buffer finish_block(size_t layer, const Activations& kept) const {
    const Linear& last = decoder_.blocks[layer].mlp_out;
    const Buffer activated(tokens_.size(), last.inputs());
    kernels_.activate(activated, kept.hidden, nonlinearity());
    return add_branch(kept.middle, last, activated, dropout(layer, mlp_out));
  }

  // d_x is the gradient of the residual stream, to which each branch adds its own.

  void mlp_backward(size_t layer, const Activations& kept, Matrix d_x) const {
    const Block& block = decoder_.blocks[layer];
    Buffer storage;
    const Matrix d_out = branch_gradient(d_x, dropout(layer, mlp_out), storage);
    const Buffer d_activated = project_backward({&block.mlp_out, 1}, d_out);
    kernels_.activate_backward(d_activated, kept.hidden, nonlinearity());
    const Matrix activated = d_activated, d_hidden = kept.hidden;
    add_gradients({&block.mlp_out, 1}, activated, d_out);
    add_gradients(block.mlp_in, kept.mlp_input, d_hidden);
    normalize_backward(block.mlp_norm, d_x, project_backward(block.mlp_in, d_hidden), kept.middle);
  }

  void attention_backward(size_t layer, const Activations& kept, Matrix d_x) const {
    const Block& block = decoder_.blocks[layer];
    Buffer storage;
    const Matrix d_out = branch_gradient(d_x, dropout(layer, attention_out), storage);
    add_gradients({&block.attention_out, 1}, kept.mixed, d_out);
    const Buffer d_projected(kept.projected.rows, kept.projected.columns);
    kernels_.attend_backward(attention(layer, kept), d_projected,
                             project_backward({&block.attention_out, 1}, d_out));
    rotate(d_projected, -1);
    add_gradients(block.attention_in, kept.attention_input, d_projected);
    normalize_backward(block.attention_norm, d_x, project_backward(block.attention_in, d_projected),
                       kept.input);
  }

  /// The final norm, the head and the loss, forward and backward.
  [[nodiscard]] double final_layers(Matrix x, float scale, Matrix d_x) const {
    const Buffer d_features = Buffer::zeros(x.rows, x.columns);
    const double loss = score(normalize(decoder_.final_norm, x), scale, d_features);
    normalize_backward(decoder_.final_norm, d_x, d_features, x);
    return loss;
  }

  /// The head and the loss, a chunk of the scored tokens at a time; backward too unless scale is 0.
  [[nodiscard]] double score(Matrix features, float scale, Matrix d_features) const {
    const Layers head(&decoder_.head, 1);
    const int64_t count = std::ssize(tokens_.scored);
    const int64_t chunks = (count + max_chunk_rows - 1) / max_chunk_rows;
    std::vector<float> losses(count);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const int64_t first = count * chunk / chunks, rows = count * (chunk + 1) / chunks - first;
      const int64_t* scored = &tokens_.scored[first];
      const Buffer x(rows, features.columns);
      for (int64_t i = 0; i < rows; ++i) std::copy_n(features.row(scored[i]), x.columns, x.row(i));
      const Buffer logits = project(head, x);
      kernels_.cross_entropy({logits, &tokens_.targets[first], &losses[first], smoothing_, scale});
      if (scale == 0) continue;
      add_gradients(head, x, logits);
      const Buffer d_x = project_backward(head, logits);
      for (int64_t i = 0; i < rows; ++i)
        std::copy_n(d_x.row(i), x.columns, d_features.row(scored[i]));
    }
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  }

  const kernels::Kernels& kernels_ = *kernels::best_kernels();
  const Decoder& decoder_;
  PackedTokens tokens_;
  float smoothing_;
  DropoutRates rates_;
  Rotation rotation_;
  at::Tensor seeds_;  ///< [layer, site]; undefined without dropout
};

}  // namespace

bool can_run(const Decoder& decoder) {
  return kernels::best_kernels() != nullptr && decoder.token_embedding.is_cpu() &&
         !at::autocast::is_autocast_enabled(at::kCPU) && decoder.activation != Activation::gelu;
}

double evaluate(const Decoder& decoder, const Tokens& tokens, double label_smoothing) {
  return Schedule(decoder, tokens, {.label_smoothing = label_smoothing}).evaluate();
}

double train(const Decoder& decoder, const Tokens& tokens, const Pass& pass, double scale,
             const std::function<void(const at::Tensor&)>& done) {
  return Schedule(decoder, tokens, pass).train(static_cast<float>(scale), done);
}

}  // namespace trainhost::tuned

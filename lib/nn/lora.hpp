// A low-rank adapter around a linear layer, as in PEFT.
#pragma once

#include "lib/nn/linear.hpp"

namespace trainhost::nn {

/// base(x) + scale * up(down(dropout(x)))
class LoraLinear final : public Linear {
 public:
  struct Settings {
    float scale = 1;
    double dropout = 0;
    uint64_t number = 0;  ///< gives each adapter of a block a mask of its own
  };

  /// `down` is [rank, inputs], and `up` is [outputs, rank].
  LoraLinear(Dense base, at::Tensor down, at::Tensor up, Settings settings)
      : base_(std::move(base)), down_(std::move(down)), up_(std::move(up)), settings_(settings) {}

  [[nodiscard]] int64_t inputs() const override { return base_.inputs(); }
  [[nodiscard]] int64_t outputs() const override { return base_.outputs(); }
  [[nodiscard]] const Dense& base() const { return base_; }
  void list_trainable(Trainable& list) const override {
    for (const Dense* layer : {&base_, &down_, &up_}) layer->list_trainable(list);
  }

  /// It starts as no change. The draws are PEFT's, so that a seed gives the same adapter.
  void initialize() const {
    for (const Dense* layer : {&down_, &up_, &down_}) {
      const double bound = 1 / std::sqrt(layer->inputs());
      layer->weight().detach().uniform_(-bound, bound);
    }
    up_.weight().detach().zero_();
  }

  /// The float32 weight of one layer that does the same.
  [[nodiscard]] at::Tensor merged_weight() const {
    const at::Tensor change = up_.weight().detach().mm(down_.weight().detach()) * settings_.scale;
    return base_.weight().detach().to(at::kFloat) +
           (base_.has_inputs_first() ? change.t() : change);
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const PlainPass& pass) const override {
    const at::Tensor low = down_.forward(at::dropout(x, settings_.dropout, pass.training), pass);
    return base_.forward(x, pass) + up_.forward(low * settings_.scale, pass);
  }

  void tuned_forward(Matrix out, Matrix x, Matrix addend, TunedPass& pass) const override {
    base_.tuned_forward(out, x, addend, pass);
    const Buffer kept = dropped(x, pass);
    Buffer low = low_rank(kept.data != nullptr ? Matrix(kept) : x, pass);
    up_.tuned_forward(out, low, out, pass);
    if (pass.keeps) pass.kept[&down_] = std::move(low);
  }

  void tuned_backward(Matrix d_x, Matrix d_out, Matrix addend, TunedPass& pass) const override {
    base_.tuned_backward(d_x, d_out, addend, pass);
    with_low_rank_gradient(d_out, pass, [&](Matrix d_low) {
      if (mask(pass).rate == 0) return down_.tuned_backward(d_x, d_low, d_x, pass);
      const Buffer d_kept(d_x.rows, d_x.columns);
      down_.tuned_backward(d_kept, d_low, {}, pass);
      best_kernels()->drop(d_x, d_kept, mask(pass), d_x);
    });
  }

  void add_gradients(Matrix x, Matrix d_out, TunedPass& pass) const override {
    base_.add_gradients(x, d_out, pass);
    const Buffer kept = dropped(x, pass);
    const Matrix input = kept.data != nullptr ? Matrix(kept) : x;
    const auto low = pass.kept.extract(&down_);
    up_.add_gradients(low ? std::move(low.mapped()) : low_rank(input, pass), d_out, pass);
    with_low_rank_gradient(d_out, pass,
                           [&](Matrix d_low) { down_.add_gradients(input, d_low, pass); });
  }

 private:
  [[nodiscard]] kernels::Dropout mask(TunedPass& pass) const {
    kernels::Dropout made = pass.dropout(settings_.dropout, DropoutSite::attention_out);
    made.seed += (settings_.number + 1) * 0xd1342543de82ef95;
    return made;
  }

  /// Empty without dropout.
  [[nodiscard]] Buffer dropped(Matrix x, TunedPass& pass) const {
    if (mask(pass).rate == 0) return {};
    Buffer kept(x.rows, x.columns);
    best_kernels()->drop(kept, x, mask(pass), {});
    return kept;
  }

  [[nodiscard]] Buffer low_rank(Matrix x, TunedPass& pass) const {
    Buffer low(x.rows, down_.outputs());
    down_.tuned_forward(low, x, {}, pass);
    scale_in_place(low, settings_.scale);
    return low;
  }

  /// Calls use(the gradient of the output of `down`). Of tuned_backward and add_gradients, the
  /// first to run leaves it for the other.
  void with_low_rank_gradient(Matrix d_out, TunedPass& pass, const auto& use) const {
    if (const auto left = pass.kept.extract(&up_)) return use(left.mapped());
    const Buffer& d_low = pass.kept[&up_] = Buffer(d_out.rows, down_.outputs());
    up_.tuned_backward(d_low, d_out, {}, pass);
    scale_in_place(d_low, settings_.scale);
    use(d_low);
  }

  Dense base_, down_, up_;
  Settings settings_;
};

}  // namespace trainhost::nn

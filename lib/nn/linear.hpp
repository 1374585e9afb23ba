// Linear layers.
#pragma once

#include <ATen/autocast_mode.h>

#include <memory>

#include "lib/nn/pass.hpp"

namespace trainhost::nn {

/// The other layers know only this interface, so an adapter is a Linear that holds another.
/// Weights puts it in place. d_x is the gradient of x, and any addend is optional.
class Linear {
 public:
  virtual ~Linear() = default;

  [[nodiscard]] virtual int64_t inputs() const = 0;
  [[nodiscard]] virtual int64_t outputs() const = 0;
  virtual void list_trainable(Trainable& list) const = 0;

  [[nodiscard]] virtual at::Tensor forward(const at::Tensor& x, const PlainPass& pass) const = 0;

  /// out = layer(x) + addend
  virtual void tuned_forward(Matrix out, Matrix x, Matrix addend, TunedPass& pass) const = 0;
  /// d_x = the gradient of the input + addend, which may be d_x. It does not get x, because an MLP
  /// rebuilds that only afterwards.
  virtual void tuned_backward(Matrix d_x, Matrix d_out, Matrix addend, TunedPass& pass) const = 0;
  /// Adds to the gradients of the trainable parameters. A backward pass calls both this and
  /// tuned_backward once for each d_out, in either order.
  virtual void add_gradients(Matrix x, Matrix d_out, TunedPass& pass) const = 0;
};

using LinearPtr = std::shared_ptr<const Linear>;

class Dense final : public Linear {
 public:
  /// The weight is [outputs, inputs], or with `inputs_first` the reverse, as GPT-2 stores it.
  explicit Dense(at::Tensor weight, at::Tensor bias = {}, bool inputs_first = false)
      : weight_(std::move(weight)), bias_(std::move(bias)), inputs_first_(inputs_first) {}

  [[nodiscard]] int64_t inputs() const override { return weight_.size(inputs_first_ ? 0 : 1); }
  [[nodiscard]] int64_t outputs() const override { return weight_.size(inputs_first_ ? 1 : 0); }
  [[nodiscard]] const at::Tensor& weight() const { return weight_; }
  [[nodiscard]] bool has_inputs_first() const { return inputs_first_; }
  void list_trainable(Trainable& list) const override {
    list.add(weight_);
    list.add(bias_);
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const PlainPass& /*pass*/) const override {
    const bool autocasts = at::autocast::is_autocast_enabled(x.device().type());
    const at::Tensor weight = autocasts ? weight_ : weight_.to(x.scalar_type());
    return at::linear(x, inputs_first_ ? weight.t() : weight, bias_);
  }

  void tuned_forward(Matrix out, Matrix x, Matrix addend, TunedPass& pass) const override {
    const bool is_one_new_token = pass.cache != nullptr && x.rows == 1;
    (is_one_new_token ? best_kernels()->multiply_row : best_kernels()->multiply)(
        {out, {x}, factor(weight_, !inputs_first_), addend, values_or_null(bias_), pass.in_bf16});
  }

  void tuned_backward(Matrix d_x, Matrix d_out, Matrix addend, TunedPass& pass) const override {
    best_kernels()->multiply(
        {d_x, {d_out}, factor(weight_, inputs_first_), addend, nullptr, pass.in_bf16});
  }

  void add_gradients(Matrix x, Matrix d_out, TunedPass& pass) const override {
    if (float* d_bias = gradient_or_null(bias_)) best_kernels()->add_column_sums(d_bias, d_out);
    if (!weight_.requires_grad()) return;
    const Matrix d_weight = view(weight_.grad());
    const Matrix left = inputs_first_ ? x : d_out, right = inputs_first_ ? d_out : x;
    best_kernels()->multiply({d_weight, {left, true}, {right}, d_weight, nullptr, pass.in_bf16});
  }

 private:
  at::Tensor weight_, bias_;
  bool inputs_first_;
};

/// One linear layer, or several that share an input. The tuned form has their outputs side by side.
class Projection {
 public:
  Projection(std::initializer_list<LinearPtr> layers) : layers_(layers) {}

  [[nodiscard]] size_t size() const { return layers_.size(); }
  [[nodiscard]] const Linear& operator[](size_t index) const { return *layers_[index]; }
  [[nodiscard]] int64_t inputs() const { return layers_[0]->inputs(); }
  void list_trainable(Trainable& list) const {
    for (const LinearPtr& layer : layers_) layer->list_trainable(list);
  }

  [[nodiscard]] Buffer tuned_forward(Matrix x, Matrix addend, TunedPass& pass) const {
    int64_t width = 0;
    for (const LinearPtr& layer : layers_) width += layer->outputs();
    Buffer out(x.rows, width);
    for_each_part(
        out, [&](const Linear& layer, Matrix part) { layer.tuned_forward(part, x, addend, pass); });
    return out;
  }

  [[nodiscard]] Buffer tuned_backward(Matrix d_out, TunedPass& pass) const {
    Buffer d_x(d_out.rows, inputs());
    Matrix so_far;
    for_each_part(d_out, [&](const Linear& layer, Matrix part) {
      layer.tuned_backward(d_x, part, so_far, pass);
      so_far = d_x;
    });
    return d_x;
  }

  void add_gradients(Matrix x, Matrix d_out, TunedPass& pass) const {
    for_each_part(d_out,
                  [&](const Linear& layer, Matrix part) { layer.add_gradients(x, part, pass); });
  }

 private:
  /// Calls body(layer, its columns of `outputs`).
  template <class Body>
  void for_each_part(Matrix outputs, const Body& body) const {
    int64_t column = 0;
    for (const LinearPtr& layer : layers_) {
      body(*layer, outputs.column_range(column, layer->outputs()));
      column += layer->outputs();
    }
  }

  std::vector<LinearPtr> layers_;
};

}  // namespace trainhost::nn

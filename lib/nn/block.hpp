// A transformer block: attention and an MLP, each with its norm and residual connection.
#pragma once

#include <memory>

#include "lib/nn/norm.hpp"

namespace trainhost::nn {

/// What a residual connection goes around. The tuned forward pass has two halves: tuned_start goes
/// as far as the backward pass needs, so gradient checkpointing does not repeat tuned_finish.
class Sublayer {
 public:
  using Saved = std::vector<Buffer>;

  virtual ~Sublayer() = default;

  virtual void list_trainable(Trainable& list) const = 0;
  /// If not, the whole model takes the plain form.
  [[nodiscard]] virtual bool has_tuned_form() const { return true; }

  [[nodiscard]] virtual at::Tensor forward(const at::Tensor& x, const PlainPass& pass) const = 0;

  [[nodiscard]] virtual Saved tuned_start(Matrix x, TunedPass& pass) const = 0;
  /// The output, plus `addend` if there is one.
  [[nodiscard]] virtual Buffer tuned_finish(const Saved& saved, Matrix addend,
                                            TunedPass& pass) const = 0;
  /// Adds to the parameters' gradients, and returns that of x. It may overwrite what was saved.
  [[nodiscard]] virtual Buffer tuned_backward(Matrix x, const Saved& saved, Matrix d_out,
                                              TunedPass& pass) const = 0;
};

/// norm(sublayer(x)), as in Gemma.
class NormedSublayer final : public Sublayer {
 public:
  NormedSublayer(std::shared_ptr<const Sublayer> inner, Norm norm)
      : inner_(std::move(inner)), norm_(std::move(norm)) {}

  void list_trainable(Trainable& list) const override {
    inner_->list_trainable(list);
    norm_.list_trainable(list);
  }
  [[nodiscard]] bool has_tuned_form() const override { return inner_->has_tuned_form(); }

  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const PlainPass& pass) const override {
    return norm_.forward(inner_->forward(x, pass));
  }

  /// The norm's input is saved after what the inner layer saves.
  [[nodiscard]] Saved tuned_start(Matrix x, TunedPass& pass) const override {
    Saved saved = inner_->tuned_start(x, pass);
    saved.push_back(inner_->tuned_finish(saved, {}, pass));
    return saved;
  }

  [[nodiscard]] Buffer tuned_finish(const Saved& saved, Matrix addend,
                                    TunedPass& /*pass*/) const override {
    Buffer out = norm_.tuned_forward(saved.back());
    best_kernels()->drop(out, out, {}, addend);
    return out;
  }

  [[nodiscard]] Buffer tuned_backward(Matrix x, const Saved& saved, Matrix d_out,
                                      TunedPass& pass) const override {
    const Buffer d_inner = Buffer::zeros_like(d_out);
    norm_.tuned_backward(d_inner, d_out, saved.back());
    return inner_->tuned_backward(x, saved, d_inner, pass);
  }

 private:
  std::shared_ptr<const Sublayer> inner_;
  Norm norm_;
};

/// x + dropout(sublayer(norm(x))), or with is_post_norm, norm(x + dropout(sublayer(x))).
struct Residual {
  Norm norm;
  std::shared_ptr<const Sublayer> sublayer;
  double dropout = 0;
  bool is_post_norm = false;

  struct Saved {
    Buffer input;
    Buffer sum;  ///< the norm's input, with is_post_norm
    Sublayer::Saved inner;
    kernels::Dropout mask;
  };

  void list_trainable(Trainable& list) const {
    norm.list_trainable(list);
    sublayer->list_trainable(list);
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const PlainPass& pass) const {
    const at::Tensor branch = sublayer->forward(is_post_norm ? x : norm.forward(x), pass);
    const at::Tensor sum = x + at::dropout(branch, dropout, pass.training);
    return is_post_norm ? norm.forward(sum) : sum;
  }

  [[nodiscard]] Saved tuned_start(Buffer x, DropoutSite site, TunedPass& pass) const {
    Saved saved{.input = std::move(x), .mask = pass.dropout(dropout, site)};
    if (is_post_norm) {
      saved.inner = sublayer->tuned_start(saved.input, pass);
      saved.sum = add_branch(saved, pass);
    } else {
      saved.inner = sublayer->tuned_start(norm.tuned_forward(saved.input), pass);
    }
    return saved;
  }

  [[nodiscard]] Buffer tuned_finish(const Saved& saved, TunedPass& pass) const {
    return is_post_norm ? norm.tuned_forward(saved.sum) : add_branch(saved, pass);
  }

  /// Turns the gradient of the output into that of the input, in place.
  void tuned_backward(Matrix gradient, const Saved& saved, TunedPass& pass) const {
    if (is_post_norm) {
      const Buffer d_sum = Buffer::zeros_like(gradient);
      norm.tuned_backward(d_sum, gradient, saved.sum);
      best_kernels()->drop(gradient, branch_backward(saved.input, saved, d_sum, pass), {}, d_sum);
    } else {
      // The norm's output is computed again. It would be a sixth of what a block keeps.
      const Buffer normed = norm.tuned_forward(saved.input);
      norm.tuned_backward(gradient, branch_backward(normed, saved, gradient, pass), saved.input);
    }
  }

 private:
  /// The input plus the sublayer's output after dropout.
  [[nodiscard]] Buffer add_branch(const Saved& saved, TunedPass& pass) const {
    if (saved.mask.rate == 0) return sublayer->tuned_finish(saved.inner, saved.input, pass);
    Buffer out = sublayer->tuned_finish(saved.inner, {}, pass);
    best_kernels()->drop(out, out, saved.mask, saved.input);
    return out;
  }

  /// The gradient of the sublayer's input x.
  [[nodiscard]] Buffer branch_backward(Matrix x, const Saved& saved, Matrix d_sum,
                                       TunedPass& pass) const {
    if (saved.mask.rate == 0) return sublayer->tuned_backward(x, saved.inner, d_sum, pass);
    const Buffer d_out(d_sum.rows, d_sum.columns);
    best_kernels()->drop(d_out, d_sum, saved.mask, {});
    return sublayer->tuned_backward(x, saved.inner, d_out, pass);
  }
};

struct Block {
  Residual attention, mlp;

  struct Saved {
    Residual::Saved attention, mlp;
  };

  void list_trainable(Trainable& list) const {
    attention.list_trainable(list);
    mlp.list_trainable(list);
  }
  [[nodiscard]] bool has_tuned_form() const {
    return attention.sublayer->has_tuned_form() && mlp.sublayer->has_tuned_form();
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const PlainPass& pass) const {
    return mlp.forward(attention.forward(x, pass), pass);
  }

  [[nodiscard]] Saved tuned_start(Buffer x, TunedPass& pass) const {
    Saved saved{attention.tuned_start(std::move(x), DropoutSite::attention_out, pass)};
    Buffer mixed = attention.tuned_finish(saved.attention, pass);
    if (narrows(pass)) mixed = Buffer::gather(mixed, *pass.wanted);
    saved.mlp = mlp.tuned_start(std::move(mixed), DropoutSite::mlp_out, pass);
    return saved;
  }

  [[nodiscard]] Buffer tuned_finish(const Saved& saved, TunedPass& pass) const {
    return mlp.tuned_finish(saved.mlp, pass);
  }

  void tuned_backward(Buffer& gradient, const Saved& saved, TunedPass& pass) const {
    mlp.tuned_backward(gradient, saved.mlp, pass);
    if (narrows(pass))
      gradient = Buffer::scatter(gradient, *pass.wanted, saved.attention.input.rows);
    attention.tuned_backward(gradient, saved.attention, pass);
  }

 private:
  static bool narrows(const TunedPass& pass) {
    return pass.wanted && pass.block + 1 == pass.blocks;
  }
};

}  // namespace trainhost::nn

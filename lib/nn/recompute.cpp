#include "lib/nn/recompute.hpp"

#include <ATen/ThreadLocalState.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace trainhost::nn {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// A call, and the state in which it was first made.
class Replay : public torch::CustomClassHolder {
 public:
  Replay(std::function<at::Tensor(const at::Tensor&)> function, at::Device device)
      : function_(std::move(function)),
        generator_(at::globalContext().defaultGenerator(device)),
        random_state_(generator_.get_state()) {}

  [[nodiscard]] at::Tensor run(const at::Tensor& input) const {
    // Cached half-precision weights would hold memory, and might lack a link to their parameter.
    const auto restore = c10::make_scope_exit([was = at::autocast::is_autocast_cache_enabled()] {
      at::autocast::set_autocast_cache_enabled(was);
    });
    at::autocast::set_autocast_cache_enabled(false);
    return function_(input);
  }

  [[nodiscard]] at::Tensor run_again(const at::Tensor& input) {
    const at::ThreadLocalStateGuard as_before(thread_state_);
    const auto restore =
        c10::make_scope_exit([this, now = generator_.get_state()] { generator_.set_state(now); });
    generator_.set_state(random_state_);
    return run(input);
  }

 private:
  std::function<at::Tensor(const at::Tensor&)> function_;
  at::Generator generator_;
  at::Tensor random_state_;
  at::ThreadLocalState thread_state_;
};

struct Recompute : torch::autograd::Function<Recompute> {
  /// `tensors` is the input, then the parameters.
  static at::Tensor forward(AutogradContext* context, at::TensorList tensors,
                            const c10::intrusive_ptr<Replay>& replay) {
    context->save_for_backward(tensors.vec());
    context->saved_data["replay"] = c10::IValue::make_capsule(replay);
    return replay->run(tensors[0]);
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    const auto replay =
        c10::static_intrusive_pointer_cast<Replay>(context->saved_data["replay"].toCapsule());
    variable_list tensors = context->get_saved_variables();
    tensors[0] = tensors[0].detach().requires_grad_();
    variable_list gradients =
        torch::autograd::grad({replay->run_again(tensors[0])}, tensors, output_gradients);
    gradients.emplace_back();  // for `replay`
    return gradients;
  }
};

}  // namespace

at::Tensor recompute(std::function<at::Tensor(const at::Tensor&)> function, const at::Tensor& input,
                     const std::vector<at::Tensor>& parameters) {
  variable_list tensors{input};
  tensors.insert(tensors.end(), parameters.begin(), parameters.end());
  return Recompute::apply(at::TensorList(tensors),
                          c10::make_intrusive<Replay>(std::move(function), input.device()));
}

}  // namespace trainhost::nn

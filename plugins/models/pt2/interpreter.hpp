// Runs a program's steps through LibTorch's dispatcher, so that autograd records them.
#pragma once

#include <ATen/autocast_mode.h>
#include <c10/core/GradMode.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "archive.hpp"
#include "base/errors.hpp"
#include "call.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

inline std::string describe(const Step& step) {
  return step.module.empty() ? step.target : fmt::format("{} in {}", step.target, step.module);
}

/// `with torch.autocast(...)`, on the run's device whichever the export named.
class AutocastScope {
 public:
  AutocastScope(const Region::Autocast& wanted, const Frame& frame) : device_(frame.device.type()) {
    if (wanted.is_enabled && wanted.dtype.kind == Operand::Kind::scalar_type) {
      at::autocast::set_autocast_dtype(device_, scalar_type(wanted.dtype.number).value());
    }
    at::autocast::set_autocast_enabled(device_, wanted.is_enabled);
    at::autocast::set_autocast_cache_enabled(false);  // nobody would empty it after an update
  }
  AutocastScope(const AutocastScope&) = delete;
  AutocastScope& operator=(const AutocastScope&) = delete;
  ~AutocastScope() {
    at::autocast::set_autocast_enabled(device_, was_enabled_);
    at::autocast::set_autocast_dtype(device_, former_type_);
    at::autocast::set_autocast_cache_enabled(was_caching_);
  }

 private:
  at::DeviceType device_;
  bool was_enabled_ = at::autocast::is_autocast_enabled(device_);
  at::ScalarType former_type_ = at::autocast::get_autocast_dtype(device_);
  bool was_caching_ = at::autocast::is_autocast_cache_enabled();
};

inline bool is_true(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().is_nonzero() : value.toScalar().toBool();
}

class Interpreter {
 public:
  using State = std::map<std::string, at::Tensor>;

  /// Resolves every operator. An InputError names `origin` and all those that we cannot run.
  Interpreter(Program program, const State& state, const std::string& origin)
      : program_(std::move(program)) {
    std::set<std::string> refused;
    for (Step& step : program_.steps) {
      // It pins the types and the device of the export, which autocast and a GPU rightly change.
      if (step.target == "aten._assert_tensor_metadata.default") step = {Step::Kind::copy};
      try {
        if (std::optional<Call> call = Call::resolve(step)) {
          instructions_.push_back({&step, std::move(*call)});
        } else {
          refused.insert(step.target);
        }
      } catch (const std::exception& error) {
        throw input_error("{}: {}: {}. Export it again with PyTorch {}", origin, describe(step),
                          message_of(error), TORCH_VERSION);
      }
    }
    if (!refused.empty()) {
      throw input_error(
          "{} uses operators that trainhost cannot run: {}. It runs LibTorch {}'s public ATen "
          "operators on dense tensors, except those that reach files or raw memory. Write that "
          "part of the model with ordinary tensor operations, and export again",
          origin, fmt::join(refused, ", "), TORCH_VERSION);
    }
    for (const StateUse& use : program_.state) state_.push_back(state.at(use.name));
    for (const StateUse& use : program_.mutations) mutated_.push_back(state.at(use.name));
    plan_releases();
  }

  // The calls point into the program.
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  [[nodiscard]] const Program& program() const { return program_; }

  /// The first step that draws random numbers and has no switch for that, in words; "" if none.
  [[nodiscard]] std::string find_random_step() const {
    for (const Instruction& each : instructions_) {
      if (each.call.is_always_random()) return describe(*each.step);
    }
    return "";
  }

  /// Takes a tensor for each of the program's inputs.
  [[nodiscard]] std::vector<NamedTensor> run(const std::vector<at::Tensor>& inputs,
                                             at::Device device) const {
    Frame frame{std::vector<c10::IValue>(program_.slot_count),
                program_.inputs.empty() ? "cpu" : program_.inputs.front().device, device};
    for (size_t i = 0; i < state_.size(); ++i) {
      // Backward may need the value that is overwritten below.
      const auto is_this = [&](const at::Tensor& each) { return each.is_same(state_[i]); };
      const bool needs_copy = !state_[i].requires_grad() && std::ranges::any_of(mutated_, is_this);
      frame.slots[program_.state[i].slot] = needs_copy ? state_[i].clone() : state_[i];
    }
    for (size_t i = 0; i < inputs.size(); ++i) frame.slots[program_.inputs[i].slot] = inputs[i];
    execute(frame);

    std::vector<NamedTensor> results;
    for (const auto& [name, slot] : program_.results) {
      if (frame.slots[slot].isTensor()) results.push_back({name, frame.slots[slot].toTensor()});
    }
    const c10::NoGradGuard no_grad;
    for (size_t i = 0; i < mutated_.size(); ++i) {
      mutated_[i].copy_(frame.slots[program_.mutations[i].slot].toTensor());
    }
    return results;
  }

 private:
  struct Instruction {
    const Step* step;
    Call call;
    std::vector<int64_t> last_uses{};  ///< slots to empty afterwards, which frees their memory
  };

  void plan_releases() {
    std::vector<bool> is_needed_later(program_.slot_count);
    for (const StateUse& use : program_.results) is_needed_later[use.slot] = true;
    for (const StateUse& use : program_.mutations) is_needed_later[use.slot] = true;
    for (auto each = instructions_.rbegin(); each != instructions_.rend(); ++each) {
      const auto note = [&](const Operand& operand) {
        if (operand.kind != Operand::Kind::slot || is_needed_later[operand.number]) return;
        is_needed_later[operand.number] = true;
        each->last_uses.push_back(operand.number);
      };
      for (const Operand& output : each->step->outputs) {
        note(output);
        std::ranges::for_each(output.items, note);
      }
      for (const auto& [name, input] : each->step->inputs) {
        note(input);
        std::ranges::for_each(input.items, note);
      }
    }
  }

  void execute(Frame& frame) const {
    const bool has_grad = c10::GradMode::is_enabled();
    torch::jit::Stack stack;
    for (size_t next = 0; next < instructions_.size();) {
      const Instruction& instruction = instructions_[next++];
      const Step& step = *instruction.step;
      try {
        const c10::AutoGradMode grad_mode(has_grad && step.region.has_grad);
        std::optional<AutocastScope> autocast;
        if (step.region.autocast) autocast.emplace(*step.region.autocast, frame);
        instruction.call.run(frame, stack);
        if (step.kind == Step::Kind::jump) next = step.destination;
        if (step.kind == Step::Kind::jump_unless && !is_true(stack.at(0))) next = step.destination;
      } catch (const std::exception& error) {
        throw Error(fmt::format("{}: {}", describe(step), message_of(error)));
      }
      for (const int64_t slot : instruction.last_uses) frame.slots[slot] = {};
    }
  }

  Program program_;
  std::vector<Instruction> instructions_;
  std::vector<at::Tensor> state_;    ///< one for each of program_.state
  std::vector<at::Tensor> mutated_;  ///< one for each of program_.mutations
};

}  // namespace trainhost::pt2

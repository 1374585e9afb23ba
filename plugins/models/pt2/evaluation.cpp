// Export records the mode that the module was in. This makes the graph that eval() would give.
#include <algorithm>

#include "lib/own_model/training_mode.hpp"
#include "program.hpp"

namespace trainhost::pt2 {
namespace {

using Kind = Operand::Kind;

/// Of the kind `none` if the step has no such argument.
Operand argument(const Step& step, std::string_view name) {
  for (const auto& [key, operand] : step.inputs) {
    if (key == name) return operand;
  }
  return {};
}

bool is_switch(const Step& step, std::string_view name) {
  return is_training_switch(step.target, name, argument(step, "running_mean").kind != Kind::none);
}

/// The step that applies one of two operators to the result of `source`.
Step* next_use(Program& program, const Step& source, std::string_view target,
               std::string_view in_place_target) {
  if (source.outputs.size() != 1) return nullptr;
  const auto found = std::ranges::find_if(program.steps, [&](const Step& step) {
    if (step.target != target && step.target != in_place_target) return false;
    const Operand self = argument(step, "self");
    return self.kind == Kind::slot && self.number == source.outputs[0].number;
  });
  return found == program.steps.end() ? nullptr : &*found;
}

bool divides_by(const Step& step, const Operand& number) {
  const Operand other = argument(step, "other");
  return (step.target == "aten.div.Tensor" || step.target == "aten.div_.Tensor") &&
         number.kind == Kind::real && other.kind == Kind::real && other.real == number.real;
}

// Stochastic depth has no operator. It is a mask of ones with the chance `keep`, and a division by
// `keep`; both spellings below become the identity when the mask is replaced by `keep` itself.

/// torchvision's and timm's: x * x.new_empty(shape).bernoulli_(keep).div_(keep)
void remove_bernoulli_mask(Program& program, Step& step) {
  const bool is_in_place = step.target == "aten.bernoulli_.float";
  if (!is_in_place && step.target != "aten.bernoulli.p") return;
  Operand keep = argument(step, "p");
  if (keep.kind == Kind::none) keep = {.kind = Kind::real, .real = 0.5};
  const Step* division = next_use(program, step, "aten.div.Tensor", "aten.div_.Tensor");
  if (division == nullptr || !divides_by(*division, keep)) return;
  step.target = is_in_place ? "aten.fill_.Scalar" : "aten.fill.Scalar";
  step.inputs = {{"self", argument(step, "self")}, {"value", keep}};
}

/// transformers': x.div(keep) * (keep + torch.rand(shape)).floor_()
void remove_floored_mask(Program& program, Step& step) {
  if (step.target != "aten.rand.default") return;
  const Step* sum = next_use(program, step, "aten.add.Tensor", "aten.add_.Tensor");
  if (sum == nullptr) return;
  Step* floor = next_use(program, *sum, "aten.floor.default", "aten.floor_.default");
  const Operand keep = argument(*sum, "other");
  const auto undoes_it = [&](const Step& each) { return divides_by(each, keep); };
  if (floor == nullptr || std::ranges::none_of(program.steps, undoes_it)) return;
  step.target = "aten.zeros.default";
  floor->target = "aten.alias.default";
}

}  // namespace

Program for_evaluation(Program program) {
  for (Step& step : program.steps) {
    for (auto& [name, operand] : step.inputs) {
      if (is_switch(step, name)) operand = {name == "dropout_p" ? Kind::real : Kind::boolean};
    }
    remove_bernoulli_mask(program, step);
    remove_floored_mask(program, step);
  }
  program.mutations.clear();
  return program;
}

RecordedMode recorded_mode(const Program& program) {
  RecordedMode mode = RecordedMode::either;
  for (const Step& step : program.steps) {
    for (const auto& [name, operand] : step.inputs) {
      if (!is_switch(step, name)) continue;
      if (operand.number != 0 || operand.real != 0) return RecordedMode::training;
      const bool would_matter = argument(step, "p").real > 0 ||
                                argument(step, "dropout").real > 0 ||
                                argument(step, "running_mean").kind != Kind::none;
      if (would_matter) mode = RecordedMode::evaluation;
    }
    if (step.target.find("_no_training") != std::string::npos) mode = RecordedMode::evaluation;
  }
  return mode;
}

bool updates_statistics(const Program& program) {
  return std::ranges::any_of(program.steps, [](const Step& step) {
    const bool is_on =
        argument(step, "training").number != 0 || argument(step, "use_input_stats").number != 0;
    return is_on && argument(step, "running_mean").kind != Kind::none;
  });
}

}  // namespace trainhost::pt2

// The input is read as each of a .pt2 archive's texts: a graph, a list of tensors and a guard.
#include "plugins/models/pt2/expression.hpp"
#include "plugins/models/pt2/program.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

namespace {

void check_slots(const pt2::Operand& operand, const pt2::Program& program) {
  const bool is_slot = operand.kind == pt2::Operand::Kind::slot;
  require(!is_slot || operand.number < program.slot_count, "every slot exists");
  for (const pt2::Operand& item : operand.items) check_slots(item, program);
}

void read_graph(std::string_view text) {
  const pt2::Program program = pt2::for_evaluation(pt2::parse_program(text, "model.pt2"));
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const pt2::Step& step = program.steps[i];
    require(step.destination == 0 || step.destination > i, "jumps go forward");
    for (const auto& [name, operand] : step.inputs) check_slots(operand, program);
  }
  std::vector<pt2::Shape> shapes;
  for (const pt2::Input& input : program.inputs) {
    pt2::Shape& shape = shapes.emplace_back();
    for (const pt2::Axis& axis : input.axes) shape.push_back(axis.size);
  }
  pt2::find_misfit(program, shapes);
}

void read_tensors(std::string_view text) {
  for (const auto& [name, layout] : pt2::parse_tensor_layouts(text, "model.pt2")) {
    require(layout.offset >= 0 && layout.end >= layout.offset, "a tensor ends after it starts");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  accept_or_refuse(data, size, read_graph);
  accept_or_refuse(data, size, read_tensors);
  return accept_or_refuse(data, size, [](std::string_view text) {
    pt2::evaluate_expression(text, [](std::string_view name) { return std::ssize(name); });
  });
}

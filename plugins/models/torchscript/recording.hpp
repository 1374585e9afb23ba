// A TorchScript graph holds as constants whatever tracing saw: the training mode and the device.
#pragma once

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "lib/own_model/training_mode.hpp"

namespace trainhost::torchscript {

using torch::jit::Block;
using torch::jit::Node;

inline std::vector<Node*> all_nodes(Block& block) {
  std::vector<Node*> nodes;
  for (Node* node : block.nodes()) {
    nodes.push_back(node);
    for (Block* inner : node->blocks()) std::ranges::copy(all_nodes(*inner), back_inserter(nodes));
  }
  return nodes;
}

inline bool has_running_statistics(const Node& node, const c10::FunctionSchema& schema) {
  const std::optional<int> index = schema.argumentIndexWithName("running_mean");
  return index && !node.input(*index)->mustBeNone();
}

/// The positions of the arguments that model.eval() would change.
inline std::vector<size_t> find_switches(const Node& node) {
  std::vector<size_t> switches;
  const c10::FunctionSchema* schema = node.kind().is_aten() ? node.maybeSchema() : nullptr;
  if (schema == nullptr || schema->arguments().size() != node.inputs().size()) return switches;
  const bool has_statistics = has_running_statistics(node, *schema);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const std::string& name = schema->arguments()[i].name();
    if (is_training_switch(schema->name(), name, has_statistics)) switches.push_back(i);
  }
  return switches;
}

/// Whether an argument is fixed as true or nonzero; nullopt if it is computed.
inline std::optional<bool> constant_truth(const torch::jit::Value* value) {
  const std::optional<c10::IValue> constant = torch::jit::toIValue(value);
  if (!constant || !constant->isScalar()) return std::nullopt;
  return constant->toScalar().toBool();
}

/// A dropout with the chance 0 is the same in either mode.
inline bool mode_matters(const Node& node) {
  for (const char* chance : {"p", "dropout", "dropout_p"}) {
    if (const auto index = node.schema().argumentIndexWithName(chance)) {
      return constant_truth(node.input(*index)).value_or(true);
    }
  }
  return true;
}

inline bool is_random(const Node& node) {
  const torch::jit::Operator* op = node.kind().is_aten() ? node.maybeOperator() : nullptr;
  return op != nullptr && std::ranges::count(op->getTags(), at::Tag::nondeterministic_seeded) > 0;
}

/// What an inlined graph holds.
struct Findings {
  std::set<std::string> file_operators;
  std::set<std::string> assigned_attributes;
  std::set<std::string> random_operators;  ///< those that run in either mode and have no switch
  bool has_switches_on = false;            ///< dropout or batch norm fixed in training mode
  bool has_switches_off = false;           ///< likewise in evaluation mode
};

inline Findings inspect(torch::jit::Graph& graph) {
  Findings findings;
  for (const Node* node : all_nodes(*graph.block())) {
    const std::string name = node->kind().toQualString();
    if (name == "aten::save" || name == "aten::from_file") findings.file_operators.insert(name);
    if (node->kind() == c10::prim::SetAttr)
      findings.assigned_attributes.insert(node->s(c10::attr::name));
    // Inside a branch, a scripted module is testing its mode itself.
    if (node->owningBlock() != graph.block()) continue;
    const std::vector<size_t> switches = find_switches(*node);
    if (switches.empty() && is_random(*node)) findings.random_operators.insert(name);
    for (const size_t index : switches) {
      const std::optional<bool> is_on = constant_truth(node->input(index));
      if (!is_on || !mode_matters(*node)) continue;
      (*is_on ? findings.has_switches_on : findings.has_switches_off) = true;
    }
  }
  return findings;
}

/// Turns off the dropout and norm layers whose mode is a constant.
inline void switch_to_evaluation(torch::jit::Graph& graph) {
  for (Node* node : all_nodes(*graph.block())) {
    for (const size_t index : find_switches(*node)) {
      if (constant_truth(node->input(index)) != true) continue;
      const torch::jit::WithInsertPoint before(node);
      const bool is_chance = node->input(index)->type()->kind() == c10::TypeKind::FloatType;
      node->replaceInput(index, graph.insertConstant(is_chance ? c10::IValue(0.0) : false));
    }
  }
}

/// Moves the constant tensors, and points the constant devices there.
inline void move_constants(torch::jit::Graph& graph, at::Device device) {
  for (Node* node : all_nodes(*graph.block())) {
    if (node->kind() != c10::prim::Constant || !node->hasAttribute(c10::attr::value)) continue;
    const c10::TypeKind type = node->output()->type()->kind();
    if (type == c10::TypeKind::DeviceObjType) node->s_(c10::attr::value, device.str());
    // A tensor without axes stands for a Python number, which belongs on the CPU.
    if (type == c10::TypeKind::TensorType && node->t(c10::attr::value).dim() > 0) {
      node->t_(c10::attr::value, node->t(c10::attr::value).to(device));
    }
  }
}

}  // namespace trainhost::torchscript

// A TorchScript graph holds as constants whatever tracing saw: the training mode and the device.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include <set>
#include <string>

namespace trainhost::torchscript {

/// What an inlined graph holds.
struct Findings {
  std::set<std::string> file_operators;
  std::set<std::string> assigned_attributes;
  std::set<std::string> random_operators;  ///< those that run in either mode and have no switch
  bool has_switches_on = false;            ///< dropout or batch norm fixed in training mode
  bool has_switches_off = false;           ///< likewise in evaluation mode
};

Findings inspect(torch::jit::Graph& graph);

/// Turns off the dropout and norm layers whose mode is a constant.
void switch_to_evaluation(torch::jit::Graph& graph);

/// Moves the constant tensors, and points the constant devices there.
void move_constants(torch::jit::Graph& graph, at::Device device);

}  // namespace trainhost::torchscript

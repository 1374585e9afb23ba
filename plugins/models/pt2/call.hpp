// One step of a graph, resolved: the code to run, and where each of its arguments comes from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operators.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

/// The values of one pass through a graph.
struct Frame {
  std::vector<c10::IValue> slots;
  /// A device argument of the type that the graph was exported on means the run's device.
  std::string exported_device;
  at::Device device = at::kCPU;
};

class Call {
 public:
  /// nullopt if we cannot run the step, which must outlive the call. Throws if its arguments are
  /// not those of its operator.
  static std::optional<Call> resolve(const Step& step);

  /// Reads the arguments from the frame, and puts the results there. `stack` is scratch space.
  void run(Frame& frame, torch::jit::Stack& stack) const;

  /// Whether it draws random numbers and has no switch for that.
  [[nodiscard]] bool is_always_random() const;

 private:
  struct Source {
    c10::IValue constant;
    const Operand* operand = nullptr;  ///< set if the value depends on the frame
    const c10::Argument* formal = nullptr;
  };

  explicit Call(const Step& step) : step_(&step) {}
  void bind_arguments();

  const Step* step_;
  std::optional<c10::OperatorHandle> operator_;
  ScalarFunction function_;  ///< with neither, the arguments are the results
  std::vector<Source> sources_;
  bool is_batch_norm_ = false;
};

/// The value of an operand that is no list.
c10::IValue value_of(const Operand& operand, const Frame& frame);

}  // namespace trainhost::pt2

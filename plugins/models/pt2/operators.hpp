// Finds the code for a step's target: an ATen operator, or Python's arithmetic on sizes.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <optional>
#include <string>

namespace trainhost::pt2 {

/// nullopt for an operator that LibTorch lacks, or that a model file may not call.
std::optional<c10::OperatorHandle> find_aten_operator(const std::string& target);

/// It takes its arguments from the stack, and leaves its result there.
using ScalarFunction = std::function<void(torch::jit::Stack&)>;

/// Empty unless the target is such a function of so many arguments.
ScalarFunction find_scalar_function(const std::string& target, size_t argument_count);

}  // namespace trainhost::pt2

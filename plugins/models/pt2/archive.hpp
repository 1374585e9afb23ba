// Reads what torch.export.save wrote.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "program.hpp"

namespace trainhost::pt2 {

struct Archive {
  Program program;
  /// The module's state_dict, in the module's order. Tied names have the very same tensor.
  std::vector<NamedTensor> parameters;
  std::vector<NamedTensor> buffers;
  /// Tensors that are plain attributes, and buffers that are not saved.
  std::vector<at::Tensor> constants;
  /// All three kinds, by name.
  std::map<std::string, at::Tensor> tensors;
};

/// Unpickles nothing. The tensors are on the CPU, and take no more memory than twice the file.
Archive read_archive(const std::string& path);

/// The type for the archive's code; nullopt for one that we do not handle.
std::optional<at::ScalarType> scalar_type(int64_t code);

}  // namespace trainhost::pt2

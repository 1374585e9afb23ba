// LibTorch tensors to and from safetensors.
#pragma once

#include <trainhost/torch/model.hpp>
#include <vector>

#include "base/files.hpp"
#include "base/output_file.hpp"
#include "base/safetensors.hpp"

namespace trainhost {

/// Without `copies`, the tensors must keep their values until the file is written.
OutputFile tensor_output(std::string name, std::vector<NamedTensor> tensors, bool copies = false,
                         const std::map<std::string, std::string>& metadata = {});

/// A CPU tensor with memory of its own.
at::Tensor to_tensor(const StoredTensor& stored);

/// Of a contiguous CPU tensor.
inline std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

class TensorFile {
 public:
  explicit TensorFile(const fs::path& path)
      : path_(path), file_(path), tensors_(parse_safetensors(file_.bytes(), path.string())) {}

  [[nodiscard]] const std::vector<StoredTensor>& tensors() const { return tensors_; }
  /// Converts the type and refuses another shape. The file's pages do not stay in memory.
  void copy_to(const StoredTensor& stored, const at::Tensor& target) const;

 private:
  fs::path path_;
  MappedFile file_;
  std::vector<StoredTensor> tensors_;
};

}  // namespace trainhost

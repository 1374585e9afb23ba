#include "base/tensor_file.hpp"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/tensor_types.hpp"

namespace trainhost {
namespace {

/// The tensors come widest elements first. The copies share one block on the CPU.
void replace_with_copies(std::vector<NamedTensor>& tensors) {
  int64_t bytes = 0;
  for (const NamedTensor& each : tensors) bytes += static_cast<int64_t>(each.tensor.nbytes());
  at::Tensor rest = at::empty({bytes}, at::kByte);
  // Page faults are most of the cost. Taken tensor by tensor, threads would wait on the same page.
  rest.slice(0, 0, bytes, 4096).fill_(0);
  for (auto& [name, tensor] : tensors) {
    const auto size = static_cast<int64_t>(tensor.nbytes());
    tensor = rest.slice(0, 0, size)
                 .view(tensor.scalar_type())
                 .view(tensor.sizes())
                 .copy_(tensor.detach());
    rest = rest.slice(0, size);
  }
}

}  // namespace

std::vector<NamedTensor> as_tensors(const std::vector<TensorPart>& parts) {
  std::vector<NamedTensor> tensors;
  for (const TensorPart& part : parts) tensors.push_back({part.name, part.tensor});
  return tensors;
}

void produce_bytes(const at::Tensor& tensor, const OutputFile::Sink& sink) {
  if (tensor.is_cpu()) return sink(bytes_of(tensor));
  for (const at::Tensor& piece : tensor.view(-1).split(1 << 22)) sink(bytes_of(piece.cpu()));
}

OutputFile tensor_output(std::string name, std::vector<NamedTensor> tensors, bool copies,
                         const std::map<std::string, std::string>& metadata) {
  // Widest elements first, which keeps every tensor aligned for readers that map the file.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const NamedTensor& each) { return each.tensor.element_size(); });
  if (copies) replace_with_copies(tensors);
  std::vector<StoredTensor> stored;
  for (auto& [tensor_name, tensor] : tensors) {
    tensor = tensor.detach().contiguous();
    stored.push_back(
        {tensor_name, std::string(element_type_of(tensor).safetensors), tensor.sizes().vec()});
  }
  return {std::move(name), [header = safetensors_header(stored, metadata),
                            tensors = std::move(tensors)](const OutputFile::Sink& sink) {
            sink(header);
            for (const NamedTensor& each : tensors) produce_bytes(each.tensor, sink);
          }};
}

at::Tensor to_tensor(const StoredTensor& stored) {
  const ElementType& type =
      find_element_type([&](const ElementType& each) { return each.safetensors == stored.dtype; });
  at::Tensor tensor = at::empty(stored.shape, type.torch);
  std::ranges::copy(stored.bytes, static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

void TensorFile::copy_to(const StoredTensor& stored, const TensorPart& target) const {
  if (target.shape != stored.shape) {
    throw input_error(
        "{}: {} has the shape {}, and the model's has {}. Check that the file belongs "
        "to this model and config",
        path_.string(), stored.name, stored.shape, target.shape);
  }
  const at::NoGradGuard no_grad;
  // In pieces, so that loading a large model needs no second copy of it.
  constexpr int64_t piece = 1 << 18;
  const size_t width = safetensors_element_size(stored.dtype);
  const at::Tensor flat = target.tensor.detach().view(-1);
  for (int64_t first = 0; first < flat.numel(); first += piece) {
    const int64_t count = std::min(piece, flat.numel() - first);
    const std::string_view bytes =
        stored.bytes.substr((target.first + first) * width, count * width);
    flat.narrow(0, first, count).copy_(to_tensor({"", stored.dtype, {count}, bytes}));
    file_.evict(bytes);
  }
}

}  // namespace trainhost

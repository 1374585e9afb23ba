#include "host/ranks/transfers.hpp"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

#include "base/tensor_file.hpp"
#include "base/tensor_types.hpp"

namespace trainhost {

std::vector<std::vector<NamedTensor>> all_gather(World& world, std::vector<NamedTensor> own) {
  std::vector<std::vector<NamedTensor>> all;
  for (const std::string& bytes : world.all_gather(tensor_output("", std::move(own)).bytes())) {
    std::vector<NamedTensor>& tensors = all.emplace_back();
    for (const StoredTensor& stored : parse_safetensors(bytes, "a rank's tensors"))
      tensors.push_back({stored.name, to_tensor(stored)});
  }
  return all;
}

void Transfers::start(const at::Tensor& tensor, bool is_buffered,
                      const std::function<void(const DLTensor&)>& send) {
  if (tensor.numel() == 0) return;
  const bool is_staged = !tensor.is_cpu() && !world.reads_device_memory();
  if (!tensor.is_cpu() && !is_staged && !world.follows_default_stream())
    at::accelerator::synchronizeDevice(tensor.device().index());
  const bool holds_memory = is_staged || (is_buffered && tensor.is_cpu());
  for (const at::Tensor& piece : tensor.detach().view(-1).split(holds_memory ? 1 << 20 : 1 << 28)) {
    send(to_dlpack(is_staged ? staged_.emplace_back(piece, piece.cpu()).second : piece));
    if (holds_memory) held_bytes_ += static_cast<double>(piece.nbytes());
    if (held_bytes_ > most_bytes_) wait();
  }
}

void Transfers::sum(const at::Tensor& tensor) {
  start(tensor, false, [&](const DLTensor& piece) { world.start_sum(piece); });
}

void Transfers::reduce(const at::Tensor& tensor, int to_rank) {
  start(tensor, true, [&](const DLTensor& piece) { world.start_reduce(piece, to_rank); });
}

void Transfers::broadcast(const at::Tensor& tensor, int from_rank) {
  start(tensor, false, [&](const DLTensor& piece) { world.start_broadcast(piece, from_rank); });
}

void Transfers::wait() {
  world.wait();
  held_bytes_ = 0;
  for (const auto& [on_device, copy] : std::exchange(staged_, {})) on_device.copy_(copy);
}

}  // namespace trainhost

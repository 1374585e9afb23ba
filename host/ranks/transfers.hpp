// Tensors on their way between ranks, from whichever device.
#pragma once

#include <trainhost/torch/model.hpp>

#include "host/ranks/world.hpp"

namespace trainhost {

/// Each rank's tensors, by rank, as copies on the CPU. Their names and shapes may differ.
std::vector<std::vector<NamedTensor>> all_gather(World& world, std::vector<NamedTensor> own);

/// Each takes a contiguous tensor, which must be left alone until `wait` returns.
class Transfers {
 public:
  /// It waits by itself once transfers hold more than `megabytes` of memory of their own.
  Transfers(World& ranks, double megabytes) : world(ranks), most_bytes_(megabytes * (1 << 20)) {}

  void sum(const at::Tensor& tensor);
  void reduce(const at::Tensor& tensor, int to_rank);
  void broadcast(const at::Tensor& tensor, int from_rank);
  void wait();

  World& world;

 private:
  /// `is_buffered` if the collective may keep a copy of each message.
  void start(const at::Tensor& tensor, bool is_buffered,
             const std::function<void(const DLTensor&)>& send);

  double most_bytes_;
  double held_bytes_ = 0;
  std::vector<std::pair<at::Tensor, at::Tensor>> staged_;  ///< on the device, and its copy
};

}  // namespace trainhost

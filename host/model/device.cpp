#include "host/model/device.hpp"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/autocast_mode.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include "base/files.hpp"
#include "base/logging.hpp"
#include "host/model/allocator.hpp"

namespace trainhost {
namespace {

bool has_bf16_units() {
#ifdef __x86_64__
  return at::get_cpu_capability() == "AVX512" && __builtin_cpu_supports("avx512bf16");
#else
  return true;
#endif
}

/// As Trainer sets PyTorch up.
void set_up_cuda(const HardwareSettings& settings, at::DeviceIndex index) {
  at::Context& context = at::globalContext();
  if (settings.full_determinism()) {
    ::setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8", 0);  // before cuBLAS starts
    context.setDeterministicAlgorithms(true, /*warn_only=*/false);
    context.setDeterministicCuDNN(true);
    context.setBenchmarkCuDNN(false);
  }
  context.lazyInitDevice(at::kCUDA);
  at::accelerator::setDeviceIndex(index);
  context.setAllowTF32CuBLAS(settings.tf32());
  if (settings.tf32.was_given()) context.setAllowTF32CuDNN(settings.tf32());
  // cuDNN compiles its attention with NVRTC, and does not find that by itself in every install.
  const auto nvrtc =
      fmt::format("libnvrtc.so.{}", at::detail::getCUDAHooks().versionCUDART() / 1000);
  if (::dlopen(nvrtc.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) context.setSDPUseCuDNN(false);
}

}  // namespace

int Device::gpu_count(const HardwareSettings& settings) {
  return settings.use_cpu() ? 0 : static_cast<int>(at::getNumGPUs());
}

Device Device::set_up(const HardwareSettings& settings, int64_t seed, World& world) {
  Device device;
  if (const int gpus = gpu_count(settings); gpus > 0) {
    device.where = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(world.local_rank() % gpus));
    set_up_cuda(settings, device.where.index());
    if (gpus > 1 && world.size() == 1) {
      logging::warn(
          "this run uses one of the {0} GPUs, so its batch is 1/{0} of Trainer's. To use all, "
          "start it with mpirun -n {0}; to choose one, set CUDA_VISIBLE_DEVICES",
          gpus);
    }
  } else if (settings.tf32()) {
    logging::warn("tf32 has no effect, because this run is on the CPU");
  }
  if (settings.bf16()) device.compute_type = at::kBFloat16;
  if (settings.fp16()) device.compute_type = at::kHalf;
  device.is_tuned = device.where.is_cpu() && settings.tuned_kernels();
  if (device.is_tuned && settings.bf16() && !has_bf16_units()) {
    device.compute_type = at::kFloat;
    if (settings.bf16.was_given())
      logging::info(
          "This CPU has no bf16 units, so it multiplies in float32, which is faster here");
  }
  if (device.is_tuned) install_caching_allocator();

  const int share = world.share_of_cores();
  if (settings.num_threads.is_set()) {
    at::set_num_threads(static_cast<int>(settings.num_threads()));
  } else if (environment("OMP_NUM_THREADS").empty() && share < at::get_num_threads()) {
    at::set_num_threads(share);
  }
  at::manual_seed(seed);
  return device;
}

std::string Device::describe() const {
  const int threads = at::get_num_threads();
  std::string text = where.is_cpu()
                         ? fmt::format("the CPU with {} thread{}", threads, threads == 1 ? "" : "s")
                         : where.str();
  if (compute_type != at::kFloat) text += compute_type == at::kHalf ? ", in fp16" : ", in bf16";
  return text;
}

Batch Device::pin(Batch batch) {
  for (NamedTensor& column : batch.columns) column.tensor = column.tensor.pin_memory();
  return batch;
}

Batch Device::move(Batch batch) const {
  if (where.is_cpu()) return batch;
  batch = pin(std::move(batch));
  for (NamedTensor& column : batch.columns)
    column.tensor = column.tensor.to(where, /*non_blocking=*/true);
  return batch;
}

void Device::synchronize() const {
  if (!where.is_cpu()) at::accelerator::synchronizeDevice(where.index());
}

std::vector<NamedTensor> Device::random_state() const {
  std::vector<NamedTensor> states{
      {"cpu", at::globalContext().defaultGenerator(at::kCPU).get_state()}};
  if (!where.is_cpu())
    states.push_back({"device", at::globalContext().defaultGenerator(where).get_state()});
  return states;
}

void Device::set_random_state(const std::vector<NamedTensor>& states) const {
  for (const auto& [name, state] : states) {
    if (name != "cpu" && where.is_cpu()) continue;
    at::Generator generator =
        at::globalContext().defaultGenerator(name == "cpu" ? at::Device(at::kCPU) : where);
    generator.set_state(state);
  }
}

Autocast::Autocast(const Device& device) : device_(&device) {
  if (device.compute_type == at::kFloat) return;
  at::autocast::set_autocast_dtype(device.where.type(), device.compute_type);
  at::autocast::set_autocast_enabled(device.where.type(), true);
}

Autocast::~Autocast() {
  if (device_->compute_type == at::kFloat) return;
  at::autocast::set_autocast_enabled(device_->where.type(), false);
  at::autocast::clear_cache();  // it holds 16-bit copies of weights that are about to change
}

}  // namespace trainhost

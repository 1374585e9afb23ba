#include "host/loop/tensor_extension.hpp"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <fmt/format.h>

#include <cmath>

#include "base/tensor_types.hpp"
#include "base/text.hpp"
#include "host/plugins/host_table.hpp"

namespace trainhost {
namespace {

TensorExtension* current = nullptr;  // a process has one model

void require_event(const Instance& caller, std::string_view what,
                   std::initializer_list<uint32_t> allowed) {
  const uint32_t event = caller.context().event;
  if (std::ranges::count(allowed, event) > 0) return;
  std::vector<std::string> names;
  for (const uint32_t each : allowed) names.emplace_back(event_name(each));
  throw Error(fmt::format("{} at {} only, and this is {}", what, join(names), event_name(event)),
              TRAINHOST_WRONG_EVENT);
}

void require_every_rank(const Instance& caller) {
  if (caller.context().state.world_size > 1 &&
      !caller.library().has_flag(TRAINHOST_PLUGIN_EVERY_RANK)) {
    throw Error(
        "a change on rank 0 alone would make the ranks differ. Give the plugin the flag "
        "TRAINHOST_PLUGIN_EVERY_RANK");
  }
}

}  // namespace

TensorExtension::~TensorExtension() { current = nullptr; }

struct TensorExtension::Functions {
  template <class Body>
  static trainhost_status with_tensors(const trainhost_host* host, const char* function,
                                       Body&& body) noexcept {
    return serve(host, function, [&](Instance& caller) {
      if (current == nullptr)
        throw Error("there is no model yet. Ask from init_end on", TRAINHOST_WRONG_EVENT);
      body(caller, *current);
    });
  }

  static const Parameter& find(const TensorExtension& tensors, const char* name) {
    const auto found = tensors.by_name_.find(required(name));
    if (found != tensors.by_name_.end()) return *found->second;
    std::vector<std::string> names;
    for (const trainhost_parameter_info& info : tensors.infos_) names.emplace_back(info.name);
    throw Error(fmt::format("there is no parameter \"{}\"{}", name, suggest(name, names)),
                TRAINHOST_NOT_FOUND);
  }

  static DLTensor share(TensorExtension& tensors, const at::Tensor& tensor, uint32_t access) {
    if (access > TRAINHOST_READ_ON_CPU) throw Error(fmt::format("{} is no kind of access", access));
    tensors.network_->device().synchronize();
    if (access != TRAINHOST_READ_ON_CPU || tensor.is_cpu()) return to_dlpack(tensor);
    const std::pair now(tensors.context_->event, tensors.context_->state.global_step);
    if (std::exchange(tensors.event_of_copies_, now) != now) tensors.copies_.clear();
    return to_dlpack(tensors.copies_.emplace_back(tensor.detach().cpu()));
  }

  static const trainhost_parameter_info* parameter(const trainhost_host* host,
                                                   uint64_t index) noexcept {
    const trainhost_parameter_info* info = nullptr;
    with_tensors(host, "parameter", [&](Instance&, TensorExtension& tensors) {
      if (index < tensors.infos_.size()) info = &tensors.infos_[index];
    });
    return info;
  }

  static trainhost_status weights(const trainhost_host* host, const char* name, uint32_t access,
                                  DLTensor* out) noexcept {
    return with_tensors(host, "weights", [&](Instance& caller, TensorExtension& tensors) {
      if (access == TRAINHOST_WRITE) {
        require_event(caller, "they can be written",
                      {TRAINHOST_EVENT_TRAIN_BEGIN, TRAINHOST_EVENT_STEP_BEGIN,
                       TRAINHOST_EVENT_OPTIMIZER_STEP, TRAINHOST_EVENT_STEP_END});
        require_every_rank(caller);
      }
      *required(out) = share(tensors, find(tensors, name).tensor, access);
    });
  }

  static trainhost_status gradient(const trainhost_host* host, const char* name, uint32_t access,
                                   DLTensor* out) noexcept {
    return with_tensors(host, "gradient", [&](Instance& caller, TensorExtension& tensors) {
      require_event(caller, "gradients exist",
                    {TRAINHOST_EVENT_GRADIENTS_READY, TRAINHOST_EVENT_PRE_OPTIMIZER_STEP,
                     TRAINHOST_EVENT_OPTIMIZER_STEP});
      if (access == TRAINHOST_WRITE) {
        require_event(caller, "gradients can be written",
                      {TRAINHOST_EVENT_GRADIENTS_READY, TRAINHOST_EVENT_PRE_OPTIMIZER_STEP});
        require_every_rank(caller);
        tensors.gradients_may_have_changed = true;
      }
      const Parameter& found = find(tensors, name);
      if (!found.has_gradient) {
        throw Error(
            fmt::format("{} has none: it {}", name,
                        found.gradient.defined() ? "took no part in this update" : "is frozen"),
            TRAINHOST_NOT_FOUND);
      }
      *required(out) = share(tensors, found.gradient, access);
    });
  }

  template <at::Tensor TensorExtension::* Member>
  static trainhost_status batch_tensor(const trainhost_host* host, DLTensor* out) noexcept {
    return with_tensors(
        host, Member == &TensorExtension::labels ? "labels" : "predictions",
        [&](Instance& caller, TensorExtension& tensors) {
          require_event(caller, "they exist", {TRAINHOST_EVENT_PREDICTION_STEP});
          if (!caller.library().has_flag(TRAINHOST_PLUGIN_READS_PREDICTIONS)) {
            throw Error("the plugin needs the flag TRAINHOST_PLUGIN_READS_PREDICTIONS");
          }
          if (!(tensors.*Member).defined()) throw Error("this batch has none", TRAINHOST_NOT_FOUND);
          *required(out) = to_dlpack(tensors.*Member);
        });
  }

  static Schedule& schedule(const TensorExtension& tensors) {
    if (!tensors.schedule_) throw Error("this run does not train", TRAINHOST_NOT_FOUND);
    return *tensors.schedule_;
  }

  static trainhost_status learning_rate(const trainhost_host* host, double* out) noexcept {
    return with_tensors(host, "learning_rate", [&](Instance&, TensorExtension& tensors) {
      *required(out) = schedule(tensors).rate();
    });
  }

  static trainhost_status set_learning_rate(const trainhost_host* host, double rate) noexcept {
    return with_tensors(host, "set_learning_rate", [&](Instance& caller, TensorExtension& tensors) {
      if (!std::isfinite(rate) || rate < 0)
        throw Error(fmt::format("{} is no learning rate", rate));
      if (caller.context().event == TRAINHOST_EVENT_OPTIMIZER_STEP) {
        throw Error("at optimizer_step the schedule has yet to move on. Set it at step_end",
                    TRAINHOST_WRONG_EVENT);
      }
      require_every_rank(caller);
      schedule(tensors).set_rate(rate);
    });
  }

  static trainhost_status device_memory(const trainhost_host* host,
                                        trainhost_device_memory* out) noexcept {
    return with_tensors(host, "device_memory", [&](Instance&, TensorExtension& tensors) {
      const at::Device device = tensors.network_->device().where;
      if (device.is_cpu()) throw Error("this run is on the CPU", TRAINHOST_NOT_FOUND);
      if (!TRAINHOST_HAS(trainhost_device_memory, required(out), peak_reserved_bytes))
        throw Error("set struct_size first");
      const auto stats = at::accelerator::getDeviceStats(device.index());
      constexpr auto all_pools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
      out->allocated_bytes = stats.allocated_bytes[all_pools].current;
      out->peak_allocated_bytes = stats.allocated_bytes[all_pools].peak;
      out->reserved_bytes = stats.reserved_bytes[all_pools].current;
      out->peak_reserved_bytes = stats.reserved_bytes[all_pools].peak;
    });
  }
};

const trainhost_tensors_ext TensorExtension::table{
    .struct_size = TRAINHOST_TENSORS_EXT_STRUCT_SIZE,
    .parameter = Functions::parameter,
    .weights = Functions::weights,
    .gradient = Functions::gradient,
    .predictions = Functions::batch_tensor<&TensorExtension::predictions>,
    .labels = Functions::batch_tensor<&TensorExtension::labels>,
    .learning_rate = Functions::learning_rate,
    .set_learning_rate = Functions::set_learning_rate,
    .device_memory = Functions::device_memory};

TensorExtension::TensorExtension(const HostContext& context, Network& network,
                                 std::optional<Schedule>& schedule)
    : context_(&context), network_(&network), schedule_(schedule) {
  for (const Parameter& each : network.parameters()) {
    infos_.push_back({TRAINHOST_PARAMETER_INFO_STRUCT_SIZE, each.tensor.requires_grad(),
                      each.name.c_str(), each.tensor.numel()});
    by_name_[each.name] = &each;
    for (const std::string& alias : each.aliases) by_name_[alias] = &each;
  }
  current = this;
}

}  // namespace trainhost

#include "host/loop/lender.hpp"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "host/plugins/host_table.hpp"
#include "host/runtime/tensor_types.hpp"

namespace trainhost {
namespace {

void require_event(const Instance& caller, std::string_view what,
                   std::initializer_list<uint32_t> allowed) {
  const uint32_t event = caller.services().event;
  if (std::ranges::count(allowed, event) > 0) return;
  std::vector<std::string> names;
  for (const uint32_t each : allowed) names.emplace_back(event_name(each));
  throw Error(fmt::format("{} at {} only, and this is {}", what, join(names), event_name(event)),
              TRAINHOST_WRONG_EVENT);
}

void require_every_rank(const Instance& caller) {
  if (caller.services().state.world_size > 1 &&
      !caller.library().has_flag(TRAINHOST_PLUGIN_EVERY_RANK)) {
    throw Error(
        "a change on rank 0 alone would make the ranks differ. Give the plugin the flag "
        "TRAINHOST_PLUGIN_EVERY_RANK");
  }
}

}  // namespace

struct TensorLender::Functions {
  template <class Body>
  static trainhost_status with_lender(const trainhost_host* host, const char* function,
                                      Body&& body) noexcept {
    return serve(host, function, [&](Instance& caller) {
      TensorLender* lender = caller.services().lender;
      if (lender == nullptr)
        throw Error("there is no model yet. Ask from init_end on", TRAINHOST_WRONG_EVENT);
      body(caller, *lender);
    });
  }

  static const Parameter& find(const TensorLender& lender, const char* name) {
    const auto found = lender.by_name_.find(required(name));
    if (found != lender.by_name_.end()) return *found->second;
    std::vector<std::string> names;
    for (const trainhost_parameter_info& info : lender.infos_) names.emplace_back(info.name);
    throw Error(fmt::format("there is no parameter \"{}\"{}", name, suggest(name, names)),
                TRAINHOST_NOT_FOUND);
  }

  static DLTensor lend(TensorLender& lender, const at::Tensor& tensor, uint32_t access) {
    if (access > TRAINHOST_READ_ON_CPU) throw Error(fmt::format("{} is no kind of access", access));
    lender.network_->device().synchronize();
    if (access != TRAINHOST_READ_ON_CPU || tensor.is_cpu()) return to_dlpack(tensor);
    const std::pair occasion(lender.services_->event, lender.services_->state.global_step);
    if (std::exchange(lender.occasion_of_copies_, occasion) != occasion) lender.copies_.clear();
    return to_dlpack(lender.copies_.emplace_back(tensor.detach().cpu()));
  }

  static const trainhost_parameter_info* parameter(const trainhost_host* host,
                                                   uint64_t index) noexcept {
    const trainhost_parameter_info* info = nullptr;
    with_lender(host, "parameter", [&](Instance&, TensorLender& lender) {
      if (index < lender.infos_.size()) info = &lender.infos_[index];
    });
    return info;
  }

  static trainhost_status weights(const trainhost_host* host, const char* name, uint32_t access,
                                  DLTensor* out) noexcept {
    return with_lender(host, "weights", [&](Instance& caller, TensorLender& lender) {
      if (access == TRAINHOST_WRITE) {
        require_event(caller, "they can be written",
                      {TRAINHOST_EVENT_TRAIN_BEGIN, TRAINHOST_EVENT_STEP_BEGIN,
                       TRAINHOST_EVENT_OPTIMIZER_STEP, TRAINHOST_EVENT_STEP_END});
        require_every_rank(caller);
      }
      *required(out) = lend(lender, find(lender, name).tensor, access);
    });
  }

  static trainhost_status gradient(const trainhost_host* host, const char* name, uint32_t access,
                                   DLTensor* out) noexcept {
    return with_lender(host, "gradient", [&](Instance& caller, TensorLender& lender) {
      require_event(caller, "gradients exist",
                    {TRAINHOST_EVENT_GRADIENTS_READY, TRAINHOST_EVENT_PRE_OPTIMIZER_STEP,
                     TRAINHOST_EVENT_OPTIMIZER_STEP});
      if (access == TRAINHOST_WRITE) {
        require_event(caller, "gradients can be written",
                      {TRAINHOST_EVENT_GRADIENTS_READY, TRAINHOST_EVENT_PRE_OPTIMIZER_STEP});
        require_every_rank(caller);
        lender.gradients_may_have_changed = true;
      }
      const Parameter& found = find(lender, name);
      if (!found.has_gradient) {
        throw Error(
            fmt::format("{} has none: it {}", name,
                        found.gradient.defined() ? "took no part in this update" : "is frozen"),
            TRAINHOST_NOT_FOUND);
      }
      *required(out) = lend(lender, found.gradient, access);
    });
  }

  template <at::Tensor TensorLender::* Member>
  static trainhost_status batch_tensor(const trainhost_host* host, DLTensor* out) noexcept {
    return with_lender(
        host, Member == &TensorLender::labels ? "labels" : "predictions",
        [&](Instance& caller, TensorLender& lender) {
          require_event(caller, "they exist", {TRAINHOST_EVENT_PREDICTION_STEP});
          if (!caller.library().has_flag(TRAINHOST_PLUGIN_READS_PREDICTIONS)) {
            throw Error("the plugin needs the flag TRAINHOST_PLUGIN_READS_PREDICTIONS");
          }
          if (!(lender.*Member).defined()) throw Error("this batch has none", TRAINHOST_NOT_FOUND);
          *required(out) = to_dlpack(lender.*Member);
        });
  }

  static Schedule& schedule(const TensorLender& lender) {
    if (lender.schedule_ == nullptr) throw Error("this run does not train", TRAINHOST_NOT_FOUND);
    return *lender.schedule_;
  }

  static trainhost_status learning_rate(const trainhost_host* host, double* out) noexcept {
    return with_lender(host, "learning_rate", [&](Instance&, TensorLender& lender) {
      *required(out) = schedule(lender).rate();
    });
  }

  static trainhost_status set_learning_rate(const trainhost_host* host, double rate) noexcept {
    return with_lender(host, "set_learning_rate", [&](Instance& caller, TensorLender& lender) {
      if (!std::isfinite(rate) || rate < 0)
        throw Error(fmt::format("{} is no learning rate", rate));
      if (caller.services().event == TRAINHOST_EVENT_OPTIMIZER_STEP) {
        throw Error("at optimizer_step the schedule has yet to move on. Set it at step_end",
                    TRAINHOST_WRONG_EVENT);
      }
      require_every_rank(caller);
      schedule(lender).set_rate(rate);
    });
  }

  static trainhost_status device_memory(const trainhost_host* host,
                                        trainhost_device_memory* out) noexcept {
    return with_lender(host, "device_memory", [&](Instance&, TensorLender& lender) {
      const at::Device device = lender.network_->device().where;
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

const trainhost_tensors_ext TensorLender::table{
    .struct_size = TRAINHOST_TENSORS_EXT_STRUCT_SIZE,
    .parameter = Functions::parameter,
    .weights = Functions::weights,
    .gradient = Functions::gradient,
    .predictions = Functions::batch_tensor<&TensorLender::predictions>,
    .labels = Functions::batch_tensor<&TensorLender::labels>,
    .learning_rate = Functions::learning_rate,
    .set_learning_rate = Functions::set_learning_rate,
    .device_memory = Functions::device_memory};

TensorLender::TensorLender(Services& services, Network& network, Schedule* schedule)
    : services_(&services), network_(&network), schedule_(schedule) {
  for (const Parameter& each : network.parameters()) {
    infos_.push_back({TRAINHOST_PARAMETER_INFO_STRUCT_SIZE, each.tensor.requires_grad(),
                      each.name.c_str(), each.tensor.numel()});
    by_name_[each.name] = &each;
    for (const std::string& alias : each.aliases) by_name_[alias] = &each;
  }
  services.lender = this;
}

}  // namespace trainhost

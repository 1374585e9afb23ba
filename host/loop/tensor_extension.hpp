// The host's side of ext/tensors.h.
#pragma once

#include <trainhost/ext/tensors.h>

#include <string_view>
#include <unordered_map>
#include <vector>

#include "host/model/network.hpp"
#include "host/optim/schedule.hpp"
#include "host/plugins/host_context.hpp"

namespace trainhost {

class TensorExtension {
 public:
  /// Usable before there is a model; its functions then say that it is too early.
  static const trainhost_tensors_ext table;

  /// `schedule` is empty in a run that does not train.
  TensorExtension(const HostContext& context, Network& network, std::optional<Schedule>& schedule);
  ~TensorExtension();
  TensorExtension(const TensorExtension&) = delete;
  TensorExtension& operator=(const TensorExtension&) = delete;

  /// Of the batch whose prediction_step is being fired.
  at::Tensor predictions, labels;
  /// Set when a plugin has asked to write to a gradient.
  bool gradients_may_have_changed = false;

 private:
  struct Functions;

  const HostContext* context_;
  Network* network_;
  std::optional<Schedule>& schedule_;
  std::vector<trainhost_parameter_info> infos_;
  std::unordered_map<std::string_view, const Parameter*> by_name_;
  /// CPU copies, kept until another event asks for one.
  std::vector<at::Tensor> copies_;
  std::pair<uint32_t, int64_t> event_of_copies_;
};

}  // namespace trainhost

#include "host/optim/parameter_groups.hpp"

#include "base/logging.hpp"
#include "base/wording.hpp"

namespace trainhost {

constexpr int saved_format = 1;

uint32_t ParameterGroups::group_of(const Parameter& parameter) const {
  if (const auto found = moved_.find(parameter.name); found != moved_.end()) return found->second;
  return parameter.decays ? TRAINHOST_GROUP_DECAY : TRAINHOST_GROUP_NO_DECAY;
}

void ParameterGroups::set_trainable(const Parameter& parameter, bool trainable) {
  if (parameter.tensor.requires_grad() == trainable) return;
  parameter.tensor.set_requires_grad(trainable);
  if (trainable_.erase(parameter.name) == 0) trainable_[parameter.name] = trainable;
}

double ParameterGroups::rate_of(uint32_t group, double scheduled) const {
  const auto found = rates.find(group);
  if (found == rates.end()) return scheduled;
  return found->second.for_one_update.value_or(scheduled * found->second.scale);
}

void ParameterGroups::assign_rates(double scheduled) const {
  for (Parameter* each : network_.trainable()) each->rate = rate_of(group_of(*each), scheduled);
}

void ParameterGroups::advance() {
  for (auto& [group, rate] : rates) rate.for_one_update.reset();
}

Json ParameterGroups::save() const {
  if (rates.empty() && moved_.empty() && trainable_.empty()) return nullptr;
  Json saved_rates = Json::array();
  for (const auto& [group, rate] : rates) {
    saved_rates.push_back({{"group", group}, {"scale", rate.scale}});
    if (rate.for_one_update) saved_rates.back()["for_one_update"] = *rate.for_one_update;
  }
  return {{"format", saved_format},
          {"rates", saved_rates},
          {"groups", moved_},
          {"trainable", trainable_}};
}

void ParameterGroups::restore(const Json& saved) {
  if (saved.is_null()) return;
  if (saved.at("format") != saved_format)
    throw InputError("the checkpoint's parameter groups are of a newer release. Upgrade trainhost");
  for (const Json& each : saved.at("rates")) {
    Rate& rate = rates[each.at("group")];
    rate.scale = each.at("scale");
    if (each.contains("for_one_update")) rate.for_one_update = each["for_one_update"].get<double>();
  }
  saved.at("groups").get_to(moved_);
  int64_t frozen = 0;
  for (const auto& [name, trainable] : saved.at("trainable").items()) {
    const Parameter& parameter = network_.parameter(name);
    if (trainable && !parameter.gradient.defined()) {
      throw input_error(
          "a plugin had thawed {}, which freeze names, and no plugin of this run can. Load that "
          "plugin again",
          name);
    }
    set_trainable(parameter, trainable);
    frozen += trainable ? 0 : 1;
  }
  if (frozen > 0) logging::info("Still frozen by a plugin: {}", counted(frozen, "tensor"));
}

}  // namespace trainhost

// Keeps parts of the model frozen until their steps.
#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <string>
#include <trainhost/training.hpp>
#include <vector>

namespace trainhost {
namespace {

struct Stage {
  int64_t step = 0;
  std::string pattern;
  std::vector<std::string> names;  // the parameters that no earlier stage thaws

  /// As in the key "freeze", a module's name stands for all that is in it.
  [[nodiscard]] bool matches(const std::string& name) const {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
           ::fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
  }
  [[nodiscard]] std::string quoted() const { return '"' + pattern + '"'; }
};

std::vector<Stage> read_stages(const Value& option) {
  const std::string form = R"(. Write [[step, pattern], ...], such as [[100, "transformer.h.5"]])";
  std::vector<Stage> stages;
  for (const Value& item : option.items()) {
    const auto pair = item.type() == TRAINHOST_TYPE_LIST ? item.items() : std::vector<Value>();
    if (pair.size() != 2 || pair[0].type() != TRAINHOST_TYPE_INT || pair[0].integer() < 0 ||
        pair[1].type() != TRAINHOST_TYPE_STRING) {
      throw InputError("at[" + std::to_string(stages.size()) + "] is " + item.json() + form);
    }
    stages.push_back({pair[0].integer(), pair[1].text(), {}});
  }
  if (stages.empty()) throw InputError("at is empty" + form);
  std::ranges::stable_sort(stages, {}, &Stage::step);
  return stages;
}

class Unfreeze {
 public:
  explicit Unfreeze(Host host) : host_(host) {}

  void on_init_end(Event& event) {
    if (!host_.argument("do_train").boolean()) return;
    std::vector<Tensors::Parameter> parameters = tensors_.parameters();
    std::erase_if(parameters, [&](const auto& each) { return !training_.group_of(each.name); });
    std::set<std::string> taken;
    for (Stage& stage : stages_) {
      bool has_match = false;
      for (const Tensors::Parameter& parameter : parameters) {
        if (!stage.matches(parameter.name)) continue;
        has_match = true;
        if (taken.insert(parameter.name).second) stage.names.push_back(parameter.name);
      }
      if (!has_match) refuse(stage, parameters);
      if (event.state().rank == 0) warn_if_idle(stage, event.state().max_steps);
    }
    const auto trains_anyway = [&](const Tensors::Parameter& each) {
      return each.is_trainable && !taken.contains(each.name);
    };
    if (stages_.front().step > event.step() && std::ranges::none_of(parameters, trains_anyway)) {
      throw InputError("at leaves no parameter to train before step " +
                       std::to_string(stages_.front().step) +
                       ". Add [0, pattern] for those that train from the start");
    }
  }

  void on_train_begin(Event& event) {
    for (const Stage& stage : stages_) set_trainable(stage, stage.step <= event.step());
  }

  void on_step_begin(Event& event) {
    for (const Stage& stage : stages_) {
      if (stage.step != event.step() || stage.step == 0 || stage.names.empty()) continue;
      set_trainable(stage, true);
      host_.info(stage.quoted() + " trains after step " + std::to_string(stage.step));
    }
  }

 private:
  void set_trainable(const Stage& stage, bool is_trainable) const {
    for (const std::string& name : stage.names) training_.set_trainable(name, is_trainable);
  }

  [[noreturn]] static void refuse(const Stage& stage,
                                  const std::vector<Tensors::Parameter>& parameters) {
    std::string names;
    for (size_t i = 0; i < std::min<size_t>(parameters.size(), 4); ++i) {
      names += (i == 0 ? "" : ", ") + parameters[i].name;
    }
    throw InputError("at has " + stage.quoted() +
                     ", which matches no parameter that can train. The names begin: " + names);
  }

  void warn_if_idle(const Stage& stage, int64_t max_steps) const {
    const std::string entry = "at has " + stage.quoted() + " at step " + std::to_string(stage.step);
    if (stage.names.empty()) {
      host_.warn(entry + ", but an earlier entry thaws all that it matches");
    } else if (stage.step >= max_steps) {
      host_.warn(entry + ", but the run ends at step " + std::to_string(max_steps) +
                 ", so that never trains");
    }
  }

  Host host_;
  Tensors tensors_{host_};
  Training training_{host_};
  std::vector<Stage> stages_ = read_stages(host_.option("at"));
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::Unfreeze,
    {.id = "unfreeze",
     .version = TRAINHOST_VERSION,
     .description = "Keeps parts of the model frozen until their steps",
     .flags = TRAINHOST_PLUGIN_EVERY_RANK | TRAINHOST_PLUGIN_UNFREEZES,
     .options = {trainhost::option("at", TRAINHOST_TYPE_LIST, nullptr,
                                   "[[step, pattern], ...]: what the pattern matches trains after "
                                   "that step. Patterns are those of the key freeze",
                                   TRAINHOST_OPTION_REQUIRED)},
     .required_host_minor = 1})

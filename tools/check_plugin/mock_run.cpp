#include "tools/check_plugin/mock_run.hpp"

#include <cmath>
#include <filesystem>

namespace trainhost {

MockRun::MockRun(const PluginUnderTest& tested, const std::string& folder)
    : library_(tested.library()), test_(trainhost_test_new(&library_.plugin), trainhost_test_free) {
  const Json options = tested.options();
  for (const trainhost_option& option : library_.options) {
    const Json& value = options[option.name];
    if (value.is_null()) continue;
    const bool is_text = option.type == TRAINHOST_TYPE_STRING;
    trainhost_test_set_option(get(), option.name,
                              (is_text ? value.get<std::string>() : dump_json(value)).c_str());
  }
  Json arguments = tested.arguments();
  arguments["output_dir"] = std::filesystem::absolute(folder).string();
  for (const auto& [key, value] : arguments.items()) {
    trainhost_test_set_argument(get(), key.c_str(), dump_json(value).c_str());
  }
  test_->state.max_steps = steps;
  test_->state.eval_steps = test_->state.save_steps = 3;

  for (Parameter& each : parameters) {
    for (size_t i = 0; i < each.weights.size(); ++i) each.weights[i] = std::cos(float(i * i));
    trainhost_test_add_parameter(get(), each.name, each.weights.data(),
                                 each.has_gradient ? each.gradient.data() : nullptr, width * width);
  }
  const int64_t shape[] = {2, 3};
  test_->predictions = trainhost_test_tensor(get(), logits_.data(), kDLFloat, 32, 2, shape);
  test_->labels = trainhost_test_tensor(get(), labels_.data(), kDLInt, 64, 1, shape);
}

void MockRun::throw_if_failed() const {
  if (test_->status != TRAINHOST_OK) throw Error(test_->error);
}

void MockRun::check_status(const char* function, trainhost_status status) const {
  trainhost_mock_returned(get(), function, status);
  throw_if_failed();
}

const trainhost_state_ext* MockRun::state_extension() const {
  return library_.extension<trainhost_state_ext>(TRAINHOST_EXT_STATE, 0);
}

const trainhost_optimizer_ext* MockRun::optimizer() const {
  return library_.extension<trainhost_optimizer_ext>(TRAINHOST_EXT_OPTIMIZER, 0);
}

void MockRun::create() {
  if (test_->created != 0) return;
  trainhost_test_create(get());
  throw_if_failed();
  if (optimizer() != nullptr) set_up_optimizer();
}

void MockRun::set_up_optimizer() {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const uint32_t is_bias = std::string_view(parameters[i].name).ends_with("bias") ? 1 : 0;
    const int64_t shape[] = {is_bias != 0 ? width * width : width, width};
    const auto view = [&](auto& values) {
      return trainhost_test_tensor(get(), values.data(), kDLFloat, 32, 2 - int(is_bias), shape);
    };
    parameter_views_[i] = {.struct_size = TRAINHOST_OPTIMIZER_PARAMETER_STRUCT_SIZE,
                           .group = is_bias,
                           .name = parameters[i].name,
                           .weights = view(parameters[i].weights),
                           .gradient = view(parameters[i].gradient),
                           .weight_decay = is_bias != 0 ? 0 : 0.01,
                           .has_gradient = parameters[i].has_gradient ? 1U : 0U};
    parameter_pointers_[i] = &parameter_views_[i];
  }
  const trainhost_optimizer_setup setup{
      .struct_size = TRAINHOST_OPTIMIZER_SETUP_STRUCT_SIZE,
      .host_data = this,
      .parameters = parameter_pointers_.data(),
      .parameter_count = parameter_pointers_.size(),
      .add_state = [](const trainhost_optimizer_setup* given, uint64_t index,
                      const char* /*name*/) -> const DLTensor* {
        if (index >= given->parameter_count) return nullptr;
        auto& run = *static_cast<MockRun*>(given->host_data);
        const DLTensor& like = *given->parameters[index]->weights;
        float* values = run.optimizer_state_.emplace_back(width * width).data();
        return trainhost_test_tensor(run.get(), values, kDLFloat, 32, like.ndim, like.shape);
      }};
  check_status("setup", optimizer()->setup(test_->self, &setup));
}

void MockRun::start() {
  create();
  trainhost_test_start(get());
  throw_if_failed();
}

void MockRun::step(double loss) {
  if ((test_->requested & TRAINHOST_STOP_TRAINING) != 0 || test_->created == 0) return;
  for (Parameter& each : parameters) {
    for (size_t i = 0; each.has_gradient && i < each.weights.size(); ++i) {
      each.gradient[i] = 2 * each.weights[i];
    }
  }
  if (optimizer() != nullptr && std::isfinite(loss)) {
    const trainhost_update update{.struct_size = TRAINHOST_UPDATE_STRUCT_SIZE,
                                  .number = test_->state.global_step + 1,
                                  .learning_rate = test_->learning_rate};
    check_status("step", optimizer()->step(test_->self, &update));
  }
  trainhost_test_step(get(), loss);
  throw_if_failed();
}

void MockRun::train() {
  for (int64_t done = test_->state.global_step; done < steps; ++done) step(2.0 + 1.0 / (done + 1));
}

void MockRun::finish() {
  trainhost_test_finish(get());
  throw_if_failed();
}

std::string MockRun::save_state() {
  trainhost_test_save_state(get());
  throw_if_failed();
  return {test_->saved, test_->saved_size};
}

}  // namespace trainhost

#include "tools/check_plugin/mock_run.hpp"

#include <cmath>
#include <filesystem>

#include "tools/check_plugin/provided_extensions.hpp"

namespace trainhost {
namespace {

const void* get_extension(const trainhost_host* host, const char* id) noexcept {
  if (const void* table = trainhost_mock_get_extension(host, id)) return table;
  // As the real host, which loads libraries on the training thread only.
  if (pthread_equal(pthread_self(), trainhost_mock_of(host)->thread) == 0) return nullptr;
  try {
    return provided_extension(id);
  } catch (const std::exception& error) {
    trainhost_mock_fail(trainhost_mock_of(host), TRAINHOST_ERROR, id, error.what());
    return nullptr;
  }
}

void add_media_of_each_kind(trainhost_test* test) {
  const uint8_t pixels[] = {255, 0, 0, 0, 0, 255};
  const trainhost_image image{TRAINHOST_IMAGE_STRUCT_SIZE, 3, 2, 1, pixels};
  const char* const columns[] = {"label", "score"};
  const char* const texts[] = {"a \"cat\"", nullptr};
  const double numbers[] = {0, 0.5};
  const trainhost_table table{TRAINHOST_TABLE_STRUCT_SIZE, 2, 1, columns, texts, numbers};
  const char* const names[] = {"check/text", "check/image", "check/table"};
  for (uint32_t kind = 0; kind < std::size(names); ++kind) {
    const trainhost_media media{
        TRAINHOST_MEDIA_STRUCT_SIZE, kind, names[kind], "Two\nlines", &image, &table};
    trainhost_test_add_media(test, &media);
  }
}

}  // namespace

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
  test_->host.get_extension = get_extension;
  test_->continuation = " and so on";
  set_up_batch(tested.request.language_model);
}

void MockRun::set_up_batch(bool is_language_model) {
  // Two rows: of four tokens, which are bytes, or of four features and one of three classes.
  const std::array<int64_t, 3> sizes{2, width, 256};
  const int64_t classes[] = {2, 3};
  const auto tokens = [&](std::vector<int64_t>& values) {
    return trainhost_test_tensor(get(), values.data(), kDLInt, 64, 2, sizes.data());
  };
  if (is_language_model) {
    logits_.resize(sizes[0] * sizes[1] * sizes[2]);
    for (size_t i = 0; i < logits_.size(); ++i) logits_[i] = std::cos(float(i));
    labels_ = {'a', 'b', 'c', 'd', 'e', 'f', 'g', -100};
    test_->predictions =
        trainhost_test_tensor(get(), logits_.data(), kDLFloat, 32, 3, sizes.data());
    test_->labels = tokens(labels_);
    trainhost_test_set_column(get(), "input_ids", tokens(input_ids_));
    trainhost_test_set_model_config(get(), R"({"model_type": "test", "vocab_size": 256})");
  } else {
    test_->predictions = trainhost_test_tensor(get(), logits_.data(), kDLFloat, 32, 2, classes);
    test_->labels = trainhost_test_tensor(get(), labels_.data(), kDLInt, 64, 1, classes);
    trainhost_test_set_column(
        get(), "inputs",
        trainhost_test_tensor(get(), features_.data(), kDLFloat, 32, 2, sizes.data()));
  }
  trainhost_test_set_column(get(), "labels", test_->labels);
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
    if (test_->host.abi_minor == 0) {
      parameter_views_[i].struct_size =
          TRAINHOST_SIZE_THROUGH(trainhost_optimizer_parameter, has_gradient);
      const std::string_view bytes(reinterpret_cast<const char*>(&parameter_views_[i]),
                                   offsetof(trainhost_optimizer_parameter, learning_rate));
      parameter_pointers_[i] = reinterpret_cast<const trainhost_optimizer_parameter*>(
          cut_views_.emplace_back(bytes).data());
    }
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
    for (trainhost_optimizer_parameter& view : parameter_views_)
      view.learning_rate = trainhost_test_rate(get(), view.name);
    const trainhost_update update{.struct_size = TRAINHOST_UPDATE_STRUCT_SIZE,
                                  .number = test_->state.global_step + 1,
                                  .learning_rate = test_->learning_rate};
    check_status("step", optimizer()->step(test_->self, &update));
  }
  trainhost_test_step(get(), loss);
  throw_if_failed();
}

void MockRun::train() {
  add_media_of_each_kind(get());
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

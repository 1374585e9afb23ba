#include "lib/nn/feedforward/settings.hpp"

#include <algorithm>
#include <deque>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace trainhost::feedforward {
namespace {

constexpr int config_format = 1;
constexpr int64_t max_size = 1 << 28;
constexpr size_t max_list_length = 1000;

bool is_size(const Json& value) {
  return value.is_number_integer() && value >= 1 && value <= max_size;
}

}  // namespace

std::vector<Setting> with_shared_settings(std::vector<Setting> own) {
  own.insert(
      own.end(),
      {{"hidden", TRAINHOST_TYPE_LIST, "[128]", "The widths of the hidden dense layers"},
       {"activation", TRAINHOST_TYPE_STRING, R"("relu")", "What follows each hidden layer",
        "relu|gelu|silu|tanh"},
       {"dropout", TRAINHOST_TYPE_FLOAT, "0.0",
        "The share of each hidden dense layer's outputs that training zeroes", nullptr, true},
       {"input_scaling", TRAINHOST_TYPE_STRING, R"("standard")",
        "Fitted on the training split: standard or min_max for each feature or channel, global for "
        "one mean and deviation over all",
        "standard|global|min_max|none"},
       {"target_scaling", TRAINHOST_TYPE_STRING, R"("standard")",
        "With the loss mse, whether outputs are stretched to the targets' mean and deviation",
        "standard|none"}});
  return own;
}

std::vector<trainhost_option> declare_options(const std::vector<Setting>& settings) {
  static auto& help_texts = *new std::deque<std::string>;  // as long-lived as the descriptor
  std::vector<trainhost_option> options;
  for (const Setting& setting : settings) {
    std::string& help = help_texts.emplace_back(setting.help);
    if (setting.default_json != nullptr) {
      help += fmt::format(". Unset: the saved model's, or {}", setting.default_json);
    }
    options.push_back(option(setting.name, setting.type, nullptr, help.c_str()));
    options.back().choices = setting.choices;
  }
  return options;
}

Settings::Settings(const std::vector<Setting>& settings, Host host, const ModelContext& context)
    : config_path_(context.path + "/config.json") {
  if (!context.config.empty()) values_ = parse_json(context.config, config_path_);
  values_.erase("data_schema");
  values_["model_type"] = context.type;
  set_default("format", config_format);
  if (size("format") > config_format) {
    throw input_error("{} is from a newer trainhost. Use that version", config_path_);
  }
  for (const Setting& setting : settings) {
    if (const Value option = host.option(setting.name); option.is_set()) {
      const Json& value = given_[setting.name] = parse_json(option.json(), setting.name);
      if (context.loads_weights && !setting.may_change && has(setting.name) &&
          values_[setting.name] != value) {
        throw input_error(
            "model.{} is {}, but the weights in {} were trained with {}. Leave the option out",
            setting.name, dump_json(value), context.path, dump_json(values_[setting.name]));
      }
      values_[setting.name] = value;
    }
    if (setting.default_json != nullptr)
      set_default(setting.name, Json::parse(setting.default_json));
    if (setting.choices == nullptr) continue;
    const std::vector<std::string> choices = split(setting.choices, "|");
    const Json& value = values_[setting.name];
    if (!value.is_string() || std::ranges::count(choices, value.get<std::string>()) == 0) {
      refuse(setting.name, "one of " + join(choices));
    }
  }
}

bool Settings::flag(const char* name) const {
  if (!values_[name].is_boolean()) refuse(name, "true or false");
  return values_[name];
}

double Settings::probability(const char* name) const {
  const Json& value = values_[name];
  if (!value.is_number() || value < 0 || value >= 1) refuse(name, "at least 0 and below 1");
  return value;
}

int64_t Settings::size(const char* name) const {
  if (!is_size(values_[name])) refuse(name, fmt::format("a whole number from 1 to {}", max_size));
  return values_[name];
}

std::vector<int64_t> Settings::sizes(const char* name) const {
  const Json& value = values_[name];
  if (!value.is_array() || value.size() > max_list_length || !std::ranges::all_of(value, is_size)) {
    refuse(name,
           fmt::format("a list of up to {} whole numbers from 1 to {}", max_list_length, max_size));
  }
  return value;
}

void Settings::set_default(const char* name, const Json& value) {
  if (!has(name)) values_[name] = value;
}

void Settings::refuse(const char* name, std::string_view need) const {
  const bool is_saved = !was_given(name) && config_path_ != "/config.json";
  throw input_error("{}{} must be {}, not {}", is_saved ? config_path_ + ": " : "model.", name,
                    need, dump_json(values_[name]));
}

}  // namespace trainhost::feedforward

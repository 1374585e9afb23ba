#include "tools/check_plugin/plugin_under_test.hpp"

#include "base/errors.hpp"
#include "base/value_types.hpp"
#include "host/config/settings.hpp"
#include "host/plugins/options.hpp"

namespace trainhost {
namespace {

std::pair<std::string, std::string> name_and_value(const char* flag, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw input_error("{} takes NAME=VALUE", flag);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace

const Library& PluginUnderTest::library() const {
  try {
    return Library::load(request.library);
  } catch (const InputError& error) {
    throw FatalFailure(error.what());
  }
}

Json PluginUnderTest::options() const {
  Json given = Json::object();
  for (const std::string& assignment : request.options) {
    auto [name, text] = name_and_value("--set", assignment);
    if (name.starts_with(library().id() + ".")) name.erase(0, library().id().size() + 1);
    for (const trainhost_option& option : library().options) {
      if (name == option.name && (option.flags & TRAINHOST_OPTION_PATH) != 0) {
        text = working_dir / text;
      }
    }
    given[name] = as_untyped(text);
  }
  return resolve_options(library().options, given, "--set");
}

Json PluginUnderTest::arguments() const {
  Json values = {{"run_name", "check-plugin"},
                 {"do_train", true},
                 {"eval_strategy", "steps"},
                 {"save_strategy", "steps"},
                 {"metric_for_best_model", "eval_loss"},
                 {"greater_is_better", false}};
  const Settings settings;
  for (const Setting* key : settings.all()) values.emplace(key->name, key->json());
  for (const std::string& assignment : request.arguments) {
    const auto [name, text] = name_and_value("--argument", assignment);
    const Setting* key = settings.find(name);
    if (key == nullptr || name == "output_dir") {
      throw input_error(
          "--argument cannot set \"{}\". It takes the keys of trainhost --help, but for output_dir",
          name);
    }
    const bool is_local = key->has(input_path) && exists(working_dir / text);
    Json& value = values[name] =
        value_from_text(is_local ? (working_dir / text).string() : text, key->type);
    if (const std::string problem = check_type(value, key->type, key->choices.c_str());
        !problem.empty()) {
      throw input_error("--argument {} {}", name, problem);
    }
  }
  return values;
}

}  // namespace trainhost

#include "host/model/model_source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/manifest.hpp"
#include "base/text.hpp"
#include "host/config/typed.hpp"
#include "host/plugins/fetch.hpp"

namespace trainhost {
namespace {

bool looks_like_hub_id(const std::string& name) {
  constexpr std::string_view file_endings[] = {".json", ".safetensors", ".pt2", ".pt",
                                               ".pth",  ".torchscript", ".ts",  ".so"};
  return !name.starts_with('/') && !name.starts_with('.') && !name.starts_with('~') &&
         !name.ends_with('/') && std::ranges::count(name, '/') <= 1 &&
         std::ranges::none_of(file_endings,
                              [&](std::string_view ending) { return name.ends_with(ending); });
}

/// The local file or folder that a key names; empty if the key is not set.
fs::path bring(const Settings& settings, Roster& roster, Services& services, const char* key,
               uint32_t what) {
  std::string name = settings.text(key);
  if (name.empty() || fs::exists(name)) return name;
  std::optional<InstanceSpec> spec;
  if (looks_like_hub_id(name)) spec = roster.find_provider("fetch", "hub", key);
  if (!spec) {
    settings.refuse(
        key,
        name + " does not exist, beside the run file or in the working directory. Check the path");
  }
  Instance hub(std::move(*spec), services);
  const std::optional<fs::path> folder = fetch(hub, what, name);
  if (!folder)
    settings.refuse(key, fmt::format("{} is no local path and was not found on the Hub: {}", name,
                                     hub.error("fetch")));
  return *folder;
}

Json read_config(const Settings& settings, const fs::path& place) {
  const fs::path file = fs::is_directory(place) ? place / "config.json" : place;
  Json config = read_json_file(file);
  if (!config.is_object())
    throw InputError(file.string() + " must hold a JSON object. Check that it is a model's config");
  for (const std::string& change : split(settings.text("config_overrides"), ",")) {
    const size_t equals = change.find('=');
    const std::string name(trim(std::string_view(change).substr(0, equals)));
    if (equals == std::string::npos || !config.contains(name)) {
      settings.refuse(
          "config_overrides",
          fmt::format("has \"{}\". Write KEY=VALUE, with a key of {}", change, file.string()));
    }
    const uint32_t type = config[name].is_boolean() ? TRAINHOST_TYPE_BOOL : TRAINHOST_TYPE_NULL;
    config[name] = value_from_text(trim(std::string_view(change).substr(equals + 1)), type);
  }
  return config;
}

/// The folder whose config replaces the named one, or is taken for lack of one; empty if none.
fs::path config_of_trained(const Settings& settings, const ModelSource& source,
                           const RunRecord& first, bool has_model_folder) {
  const bool is_named = settings.is_set("config_name");
  if (!settings.flag("do_train")) {
    if (source.own.exists()) return source.own.folder;
    return is_named ? fs::path() : first.folder;
  }
  if (is_named || has_model_folder || !first.exists()) return {};
  return source.own.exists() ? source.own.folder : first.folder;
}

InstanceSpec pick_plugin(const Settings& settings, Roster& roster, ModelSource& source,
                         bool is_model_file) {
  Json options = settings["model"];
  const Json chosen = options.contains("type") ? options["type"] : Json();
  if (options.is_object()) options.erase("type");
  const char* blamed = settings.is_set("model") ? "model" : "model_name_or_path";
  if (is_model_file) {
    if (chosen.is_string()) return roster.named_provider(chosen, blamed, options);
    if (auto spec =
            roster.find_provider("model_file", fs::path(source.path).filename(), blamed, options))
      return *spec;
    settings.refuse("model_name_or_path",
                    fmt::format("{} is a file that no model plugin takes ({}). For a transformers "
                                "model, name its folder",
                                source.path, join(roster.patterns("model_file"), " ")));
  }
  const Json type = chosen.is_null() && source.config.is_object()
                        ? source.config.value("model_type", Json())
                        : chosen;
  if (!type.is_string()) {
    throw InputError(source.config.is_null()
                         ? "there is no model. Set model_name_or_path, config_name, or model to "
                           "{\"type\": \"mlp\"}"
                         : source.path +
                               ": its config has no model_type. Add one, or set model.type");
  }
  source.type = type;
  if (auto spec = roster.find_provider("model", source.type, blamed, options)) return *spec;
  if (source.type.ends_with(".so")) return roster.named_provider(source.type, blamed, options);
  settings.refuse(
      blamed,
      fmt::format("needs the model type \"{}\", and the plugins have: {}. Export any other with "
                  "torch.export, and name the .pt2 file",
                  source.type, join(roster.patterns("model"))));
}

}  // namespace

ModelSource ModelSource::resolve(const Settings& settings, Roster& roster, Services& services,
                                 const fs::path& own_weights) {
  const auto local = [&](const char* key, uint32_t what) {
    return bring(settings, roster, services, key, what);
  };
  const fs::path model = local("model_name_or_path", TRAINHOST_FETCH_MODEL);
  const bool is_model_file = !model.empty() && !fs::is_directory(model);
  fs::path config = local("config_name", TRAINHOST_FETCH_CONFIG);

  ModelSource source;
  if (!is_model_file) source.first_weights = model;
  if (settings.is_set("model_weights"))
    source.first_weights = local("model_weights", TRAINHOST_FETCH_MODEL);
  source.weights = own_weights.empty() ? source.first_weights : own_weights;
  source.own = RunRecord::read(own_weights);
  const RunRecord first = RunRecord::read(source.first_weights);
  if (const fs::path trained =
          config_of_trained(settings, source, first, !model.empty() && !is_model_file);
      !trained.empty())
    config = trained;
  if (config.empty() && !is_model_file) config = model;
  if (!config.empty()) {
    source.config = read_config(settings, config);
    if (!fs::is_directory(config)) config = fs::absolute(config).parent_path();
  } else if (settings.is_set("config_overrides")) {
    settings.refuse("config_overrides",
                    "has no config to change. Set config_name, or use the model's options");
  }
  // Trained weights mean something only with the columns and classes that they were trained on.
  if (const RunRecord& trained = source.own.exists() ? source.own : first; trained.exists()) {
    source.schema = trained.schema();
  } else if (Json schema = schema_in_metadata(
                 fs::is_directory(source.weights) ? source.weights / weights_name : source.weights);
             !schema.is_null()) {
    source.schema = std::move(schema);
  } else if (source.config.contains("data_schema")) {
    source.schema = source.config["data_schema"];
    if (source.schema.is_object()) source.schema.erase("held_out");
  }
  source.path = is_model_file ? model : config;
  source.plugin = pick_plugin(settings, roster, source, is_model_file);

  fs::path tokenizer = local("tokenizer_name", TRAINHOST_FETCH_TOKENIZER);
  if (!tokenizer.empty() && !fs::is_directory(tokenizer)) {
    if (tokenizer.filename() != "tokenizer.json")
      settings.refuse("tokenizer_name", "must name tokenizer.json or its folder");
    tokenizer = fs::absolute(tokenizer).parent_path();
  }
  for (const fs::path& folder : {model, config}) {
    if (tokenizer.empty() && !folder.empty() && fs::exists(folder / "tokenizer.json"))
      tokenizer = folder;
  }
  source.tokenizer_dir = tokenizer;
  source.companion_files = read_tokenizer_files(tokenizer.empty() ? config : tokenizer);
  if (!config.empty() && fs::exists(config / generation_config_name))
    source.companion_files[generation_config_name] = read_file(config / generation_config_name);
  return source;
}

}  // namespace trainhost

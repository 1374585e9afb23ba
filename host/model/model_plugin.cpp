#include "host/model/model_plugin.hpp"

#include <cstring>

#include "base/text.hpp"

namespace trainhost {
namespace {

const trainhost_model_ext& matching_extension(const Library& library) {
  const auto* table = library.extension<trainhost_model_ext>(
      TRAINHOST_EXT_MODEL, TRAINHOST_SIZE_THROUGH(trainhost_model_ext, build));
  if (table == nullptr || table->torch_version == nullptr || table->cxx_library == nullptr) {
    throw InputError(library.path.string() + " is no model plugin. Choose another");
  }
  if (std::strcmp(table->torch_version, TORCH_VERSION) != 0 ||
      std::strcmp(table->cxx_library, cxx_library) != 0 ||
      table->interface_revision != model_interface_revision) {
    throw input_error(
        "the model plugin {} was built for LibTorch {} with {} and model interface {}, and this "
        "host has LibTorch {} with {} and model interface {}. Rebuild the plugin against the "
        "host's",
        library.path.string(), table->torch_version, table->cxx_library, table->interface_revision,
        TORCH_VERSION, cxx_library, model_interface_revision);
  }
  return *table;
}

}  // namespace

ModelPlugin::ModelPlugin(const ModelSettings& settings, const ModelSource& source,
                         PluginRegistry& registry) {
  Json options = settings.options();
  Json chosen = options.contains("type") ? options["type"] : Json();
  if (options.is_object()) options.erase("type");
  const Setting& key = settings.options.is_set() ? static_cast<const Setting&>(settings.options)
                                                 : settings.model_name_or_path;
  const auto list = [&](const char* kind) { return join(registry.patterns(kind)); };
  std::optional<InstanceSpec> found;
  if (source.is_file) {
    found = chosen.is_string()
                ? registry.named_provider(chosen, key, options)
                : registry.find_provider("model_file", source.path.filename(), key, options);
    if (!found) {
      settings.model_name_or_path.refuse(
          "{} is a file that no model plugin takes ({}). For a transformers model, name its folder",
          source.path.string(), join(registry.patterns("model_file"), " "));
    }
  } else {
    if (chosen.is_null() && source.config.is_object())
      chosen = source.config.value("model_type", Json());
    if (!chosen.is_string() && source.config.is_null()) {
      throw input_error(
          "there is no model. Set model_name_or_path, config_name, or model to one of: {}",
          list("model"));
    }
    if (!chosen.is_string())
      throw input_error("{}: its config has no model_type. Add one, or set model.type",
                        source.path.string());
    type = chosen;
    found = registry.find_provider("model", type, key, options);
    if (!found && type.ends_with(".so")) found = registry.named_provider(type, key, options);
    if (!found) {
      key.refuse(
          "needs the model type \"{}\", and the plugins have: {}. Export any other with "
          "torch.export, and name that file ({})",
          type, list("model"), list("model_file"));
    }
  }
  spec = std::move(*found);
}

std::unique_ptr<Model> ModelPlugin::build(const ModelSource& source, std::vector<Split> splits,
                                          PluginSet& plugins) const {
  const trainhost_model_ext& table = matching_extension(*spec.library);
  const ModelContext context{type, source.path,
                             source.config.is_null() ? "" : dump_json(source.config),
                             source.has_weights(), std::move(splits)};
  Instance& instance = plugins.add(spec);
  void* model = nullptr;
  instance.call("build", [&] { return table.build(instance.self(), &context, &model); });
  if (model == nullptr) instance.refuse_missing("a model");
  return std::unique_ptr<Model>(static_cast<Model*>(model));
}

Json ModelPlugin::public_options() const {
  Json options = spec.public_options();
  options["type"] = type.empty() ? spec.library->id() : library_stem(type);
  return options;
}

}  // namespace trainhost

// Finds the model that a run names, and describes the folder that from_pretrained loads.
#include <trainhost/ext/fetch.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/interfaces/object.hpp"
#include "base/manifest.hpp"
#include "base/safetensors.hpp"
#include "base/schema.hpp"
#include "base/text.hpp"
#include "base/value_types.hpp"
#include "lib/pretrained/chat_templates.hpp"
#include "plugins/sources/pretrained/adapters.hpp"
#include "plugins/sources/pretrained/config_fitting.hpp"
#include "plugins/sources/pretrained/trainer_checkpoint.hpp"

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

/// Null if `weights` has no schema in its metadata.
Json schema_in_metadata(fs::path weights) {
  if (fs::is_directory(weights)) weights /= weights_name;
  if (!fs::is_regular_file(weights)) return nullptr;
  const std::string text =
      safetensors_metadata(MappedFile(weights).bytes(), weights.string(), "data_schema");
  return text.empty() ? Json() : parse_json(text, weights.string() + " (data_schema)");
}

class TransformersFolder final : public Pretrained {
 public:
  TransformersFolder(Host host, Request request) : host_(host), request_(std::move(request)) {}

  [[nodiscard]] std::vector<std::string> weights_names() const override {
    return {weights_name, shard_index_name, "pytorch_model.bin", adapter_weights_name,
            adapter_config_name};
  }

  [[nodiscard]] std::vector<std::string> companion_names() const override {
    std::vector<std::string> names{generation_config_name};
    if (!has_tokenizer_in_output_dir())
      names.insert(names.end(), std::begin(tokenizer_names), std::end(tokenizer_names));
    return names;
  }

  [[nodiscard]] std::vector<fs::path> files_read(const std::string& key,
                                                 const fs::path& folder) const override {
    if (key == "tokenizer_name") return {folder / "tokenizer.json"};
    if (key == "config_name") return {folder / "config.json"};
    if (key != "model_name_or_path" && key != "model_weights") return {folder};
    return {folder / weights_name, folder / shard_index_name, folder / "config.json",
            folder / adapter_weights_name};
  }

  [[nodiscard]] std::set<fs::path> weight_files(const fs::path& place,
                                                bool required) const override {
    std::set<fs::path> files = trainhost::weight_files(place);
    if (!files.empty() || !required) return files;
    throw input_error(
        "{} has no model.safetensors. {}", place.string(),
        fs::exists(place / "pytorch_model.bin")
            ? "trainhost unpickles nothing: convert pytorch_model.bin with save_pretrained"
            : "To start from random weights, name the folder in config_name");
  }

  [[nodiscard]] bool is_embedding(const std::string& parameter) const override {
    const auto mentions = [&](const char* part) {
      return parameter.find(part) != std::string::npos;
    };
    return mentions("embed") || mentions(".wte.") || mentions(".wpe.");
  }

  [[nodiscard]] ModelSource resolve(const fs::path& own_weights, const TrainedModel& own) override {
    fs::path model = localize("model_name_or_path", TRAINHOST_FETCH_MODEL);
    fs::path config = localize("config_name", TRAINHOST_FETCH_CONFIG);
    const fs::path weights = localize("model_weights", TRAINHOST_FETCH_MODEL);
    if (request_.key("sft").json() == true)
      changes_ = TokenizerChanges::read([&](const char* key) { return request_.key(key).json(); });
    fs::path adapter_folder;
    for (const fs::path& each : {model.empty() ? own_weights : model, weights}) {
      if (is_adapter_folder(each)) adapter_folder = each;
    }
    const Json adapter = choose_adapter(
        host_, request_, adapter_folder.empty() ? Json() : read_adapter(adapter_folder));
    if (!own_weights.empty() && is_adapter_folder(own_weights) == adapter.is_null()) {
      request_.key("use_peft")
          .refuse(
              "must be {}, as it was when {} was saved. Put it back, or choose another output_dir",
              adapter.is_null(), own_weights.string());
    }
    if (!adapter.is_null()) {
      if (!config.empty() || (!weights.empty() && weights != adapter_folder)) {
        request_.key(config.empty() ? "model_weights" : "config_name")
            .refuse(
                "cannot go with an adapter, which names its base by one folder. Name that "
                "in model_name_or_path");
      }
      return resolve_adapter(adapter, adapter_folder, is_adapter_folder(model) ? fs::path() : model,
                             own_weights, own);
    }
    if (const std::string type = text_of("dtype"); type.ends_with("16"))
      host_.info(fmt::format(
          "dtype is {}, and weights that train stay in float32. bf16 sets how they are multiplied",
          type));
    source_.is_file = !model.empty() && !fs::is_directory(model);
    const fs::path model_folder = source_.is_file ? fs::path() : model;
    source_.initial_weights = weights.empty() ? model_folder : weights;
    source_.weights = own_weights.empty() ? source_.initial_weights : own_weights;
    const TrainedModel initial = request_.read_trained(source_.initial_weights);
    const TrainedModel& trained = own.exists() ? own : initial;

    // Trained weights come with their config. Only a run that trains may name another.
    const bool prefers_trained = request_.key("do_train").json() == true
                                     ? config.empty() && model_folder.empty() && initial.exists()
                                     : own.exists() || (config.empty() && initial.exists());
    if (prefers_trained) config = trained.folder;
    if (config.empty()) config = model_folder;
    source_.config = read_config(config);
    if (!config.empty() && !fs::is_directory(config)) config = fs::absolute(config).parent_path();
    source_.path = source_.is_file ? model : config;
    source_.schema = trained.exists() ? trained.schema : schema_of_foreign_weights();
    source_.generation_folder = source_.path;
    read_companions(model, config, config);
    if (!source_.is_file && source_.config.is_object())
      fit_config(own);  // a model file's shape is fixed
    return source_;
  }

  /// The weights are compared, so their origin need not be. class_axis follows from the graph and
  /// the data, and 1.0.0 could get it wrong.
  [[nodiscard]] bool may_change(const std::string& member) const override {
    constexpr std::string_view endings[] = {"_version", "_name_or_path", ".revision",
                                            ".class_axis"};
    return std::ranges::any_of(endings,
                               [&](std::string_view each) { return member.ends_with(each); });
  }

  void require_same_tokenizer(const fs::path& folder, bool has_same_file,
                              const std::string& ending) const override {
    if (!has_same_file)
      request_.key("tokenizer_name").refuse("gives another tokenizer.json{}", ending);
    if (source_.tokenizer_file.empty()) return;
    Json current = read_tokenizer_config(source_.tokenizer_file.parent_path());
    current.update(changes_.special_tokens);
    if (read_tokenizer_config(folder) != current) {
      request_.key("tokenizer_name")
          .refuse("gives another tokenizer_config.json or special_tokens_map.json{}", ending);
    }
  }

  [[nodiscard]] bool is_foreign_checkpoint(const fs::path& folder) const override {
    return is_trainer_checkpoint(folder);
  }
  [[nodiscard]] ForeignCheckpoint read_foreign_checkpoint(const fs::path& folder,
                                                          const std::vector<Weight>& trainable,
                                                          const Json& config) const override {
    return read_trainer_checkpoint(folder, trainable, config);
  }

  /// Only what is saved gets the tokenizer's ids: as in Trainer, a new pad token still learns.
  [[nodiscard]] Json saved_config(Json config) const override {
    config.erase("image_processor");
    return with_special_ids(std::move(config), special_ids_);
  }

  [[nodiscard]] Files companion_files(const Json& config, bool for_checkpoint) const override {
    Files files = for_checkpoint ? without_subfolders(companions_) : companions_;
    if (!for_checkpoint && has_tokenizer_in_output_dir())
      std::erase_if(files, [](const auto& file) { return file.first != generation_config_name; });
    add_end_tokens(config, files);
    if (const Json::json_pointer used("/data_schema/image_processor");
        config.contains(used) && config.contains("architectures"))
      files.emplace(image_processor_name, dump_json(config[used], 2) + "\n");
    if (config.contains("adapter"))
      files[adapter_config_name] = adapter_config_text(config["adapter"]);
    return files;
  }

  /// Columns' and classes' names go into the weights file too, since it may be copied away alone.
  [[nodiscard]] std::map<std::string, std::string> weights_metadata(
      const Json& config) const override {
    constexpr size_t most_bytes = 10'000'000;  // a tenth of what a header may have
    Schema schema = Schema::from_json(config.value("data_schema", Json()));
    schema.extra.erase("held_out");  // equal weights make equal files, whatever form the data had
    const std::string text = dump_json(schema.to_json());
    if (!schema.has_names() || text.size() > most_bytes) return {};
    return {{"data_schema", text}};
  }

 private:
  void fit_config(const TrainedModel& own) {
    untie_head(host_, source_, own);
    special_ids_ = fit_to_tokenizer(host_, source_, own, changes_.special_tokens, companions_);
  }

  /// `folder` is that of the adapter to go on with, or empty. `base` is empty if that names it.
  ModelSource resolve_adapter(Json adapter, const fs::path& folder, fs::path base,
                              const fs::path& own_weights, const TrainedModel& own) {
    constexpr const char* key = "model_name_or_path";
    std::string name = text_of(key);
    if (base.empty() && !folder.empty()) {
      base = name = adapter.value("base_model_name_or_path", "");
      const std::string revision = adapter.value("revision", "main");
      if (!fs::exists(base) && !name.empty() && looks_like_hub_id(name))
        base = request_.download(key, name + "@" + revision, TRAINHOST_FETCH_MODEL);
      if (!fs::is_directory(base)) {
        throw input_error(
            "{} is an adapter of \"{}\", which is not there. Correct base_model_name_or_path in "
            "its {}",
            folder.string(), name, adapter_config_name);
      }
    } else if (!fs::exists(name) && text_of("model_revision") != "main") {
      adapter["revision"] = text_of("model_revision");
    }
    if (!fs::is_directory(base))
      request_.key("use_peft")
          .refuse(
              "needs a pretrained transformer. Name its folder or Hub id in model_name_or_path");
    (void)weight_files(base, true);
    adapter["base_model_name_or_path"] =
        fs::exists(name) ? fs::weakly_canonical(fs::absolute(name)).string() : name;
    adapter["base_dtype"] = base_dtype(base, request_.key("dtype").json());

    source_.path = source_.base_weights = base;
    source_.initial_weights = folder == own_weights ? fs::path() : folder;
    source_.weights = own_weights.empty() ? folder : own_weights;
    source_.generation_folder =
        !folder.empty() && fs::exists(folder / generation_config_name) ? folder : base;
    source_.config = read_config(base);
    source_.config.erase("data_schema");
    source_.config["adapter"] = std::move(adapter);
    source_.schema =
        own.exists() || folder.empty() ? own.schema : request_.read_trained(folder).schema;
    if (source_.schema.contains("num_labels"))
      source_.config["data_schema"] = source_.schema;  // its head's size
    read_companions(folder, base, source_.generation_folder);
    fit_config(own);
    return source_;
  }

  [[nodiscard]] std::string text_of(const char* key) const { return request_.key(key).text(); }

  [[nodiscard]] bool has_tokenizer_in_output_dir() const {
    std::error_code missing;
    const fs::path named = text_of("tokenizer_name");
    const fs::path output_dir = text_of("output_dir");
    return fs::equivalent(named, output_dir, missing) ||
           fs::equivalent(named, output_dir / "tokenizer.json", missing);
  }

  /// The local file or folder that a key names; empty if the key is not set.
  fs::path localize(const char* key, uint32_t what) {
    std::string name = text_of(key);
    if (name.empty() || fs::exists(name)) return name;
    fs::path folder = looks_like_hub_id(name) ? request_.download(key, name, what) : fs::path();
    if (folder.empty()) {
      request_.key(key).refuse(
          "{} does not exist, beside the run file or in the working directory. Check the path",
          name);
    }
    // The Hub's cache names a snapshot by its commit.
    source_.downloads.push_back(
        fmt::format("{} {} at commit {}", key, name, folder.filename().string()));
    return folder;
  }

  /// With config_overrides. Null if `place` is empty.
  [[nodiscard]] Json read_config(const fs::path& place) const {
    const std::string overrides = text_of("config_overrides");
    if (place.empty() && !overrides.empty()) {
      request_.key("config_overrides")
          .refuse("has no config to change. Set config_name, or use the model's options");
    }
    if (place.empty()) return nullptr;
    const fs::path file = fs::is_directory(place) ? place / "config.json" : place;
    Json config = read_json_file(file);
    if (!config.is_object())
      throw InputError(file.string() +
                       " must hold a JSON object. Check that it is a model's config");
    for (const std::string& change : split(overrides, ",")) {
      const size_t equals = change.find('=');
      const std::string name(trim(std::string_view(change).substr(0, equals)));
      if (equals == std::string::npos || !config.contains(name)) {
        request_.key("config_overrides")
            .refuse("has \"{}\". Write KEY=VALUE, with a key of {}", change, file.string());
      }
      const uint32_t type = config[name].is_boolean() ? TRAINHOST_TYPE_BOOL : TRAINHOST_TYPE_NULL;
      config[name] = value_from_text(trim(std::string_view(change).substr(equals + 1)), type);
    }
    return config;
  }

  /// Weights that were copied away from their run still need the columns that they were trained on.
  [[nodiscard]] Json schema_of_foreign_weights() const {
    Json schema = schema_in_metadata(source_.weights);
    if (!schema.is_null() || !source_.config.contains("data_schema")) return schema;
    schema = source_.config["data_schema"];
    if (schema.is_object()) schema.erase("held_out");
    return schema;
  }

  void read_companions(const fs::path& model, const fs::path& config, const fs::path& generation) {
    fs::path tokenizer = localize("tokenizer_name", TRAINHOST_FETCH_TOKENIZER);
    if (!tokenizer.empty() && !fs::is_directory(tokenizer)) {
      if (tokenizer.filename() != "tokenizer.json")
        request_.key("tokenizer_name").refuse("must name tokenizer.json or its folder");
      tokenizer = fs::absolute(tokenizer).parent_path();
    }
    for (const fs::path& folder : {model, config}) {
      if (tokenizer.empty() && !folder.empty() && fs::exists(tokenizer_file(folder)))
        tokenizer = folder;
    }
    if (!tokenizer.empty()) source_.tokenizer_file = tokenizer_file(tokenizer);
    companions_ = read_tokenizer_files(tokenizer.empty() ? config : tokenizer);
    changes_.apply(companions_);
    if (companions_.contains(image_processor_name) && source_.config.is_object()) {
      source_.config["image_processor"] =  // for the reader, which sees only the config
          parse_object(companions_[image_processor_name], config / image_processor_name);
    }
    if (!generation.empty() && fs::exists(generation / generation_config_name))
      companions_[generation_config_name] = read_file(generation / generation_config_name);
  }

  Host host_;
  Request request_;
  ModelSource source_;
  Files companions_;  ///< tokenizer and generation files
  TokenizerChanges changes_;
  Json special_ids_ = Json::object();
};

struct PretrainedPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Pretrained> make(const Pretrained::Request& request) const {
    return std::make_unique<TransformersFolder>(host, request);
  }
  static const void* extension(std::string_view id) {
    return object_extension<PretrainedPlugin, Pretrained>(id);
  }
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::PretrainedPlugin,
                 {.id = "pretrained",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads and describes the folder that from_pretrained loads",
                  .provides = "interface:pretrained"})

#include "plugins/sources/pretrained/adapters.hpp"

#include "base/errors.hpp"
#include "base/manifest.hpp"
#include "base/safetensors.hpp"
#include "base/text.hpp"

namespace trainhost {
namespace {

constexpr int adapter_format = 1;

/// The run's keys, and PEFT's for them.
constexpr std::pair<const char*, const char*> keys[] = {
    {"lora_r", "r"},
    {"lora_alpha", "lora_alpha"},
    {"lora_dropout", "lora_dropout"},
    {"use_rslora", "use_rslora"},
    {"lora_target_modules", "target_modules"},
    {"lora_modules_to_save", "modules_to_save"}};

/// As PEFT has it: one text is all-linear or a regular expression.
Json peft_value(const Pretrained::Request& request, const std::string& key) {
  Json value = request.key(key).json();
  if (!value.is_array()) return value;
  std::vector<std::string> names;
  for (const Json& item : value) {
    if (!item.is_string()) request.key(key).refuse("must list names of modules, such as q_proj");
    for (const std::string& name : split(item.get<std::string>(), " ")) names.push_back(name);
  }
  if (key == "lora_target_modules" && names.size() == 1 &&
      (names[0] == "all-linear" || names[0].find_first_of("*+?|([\\") != std::string::npos))
    return names[0];
  return names.empty() ? Json() : Json(names);
}

Json as_set(Json value) {
  if (value.is_array()) std::sort(value.begin(), value.end());
  return value;
}

}  // namespace

bool is_adapter_folder(const fs::path& folder) {
  std::error_code unreadable;
  return !folder.empty() && fs::exists(folder / adapter_config_name, unreadable) &&
         !fs::exists(folder / weights_name) && !fs::exists(folder / shard_index_name);
}

Json read_adapter(const fs::path& folder) {
  const fs::path file = folder / adapter_config_name;
  if (!fs::exists(folder / adapter_weights_name)) {
    throw input_error(
        "{} has no {}, and trainhost unpickles nothing. Save it again with save_pretrained",
        folder.string(), adapter_weights_name);
  }
  Json given = parse_object(read_file(file), file);
  Json adapter = {{"r", 8}, {"lora_alpha", 8}, {"lora_dropout", 0}, {"use_rslora", false}};
  for (const auto& [own, name] : keys) {
    if (given.contains(name)) adapter[name] = given[name];
  }
  for (const char* name : {"base_model_name_or_path", "revision", "task_type"}) {
    if (given.value(name, Json()).is_string()) adapter[name] = given[name];
  }
  // These change nothing at these values. Null stands for any.
  const Json harmless = {
      {"peft_type", "LORA"},          {"task_type", nullptr},     {"bias", "none"},
      {"init_lora_weights", true},    {"auto_mapping", nullptr},  {"fan_in_fan_out", nullptr},
      {"inference_mode", nullptr},    {"megatron_core", nullptr}, {"peft_version", nullptr},
      {"qalora_group_size", nullptr}, {"runtime_config", nullptr}};
  if (given.value("init_lora_weights", Json()) == "gaussian") given.erase("init_lora_weights");
  for (const auto& [name, value] : given.items()) {
    if (adapter.contains(name) || value.empty() || value == false) continue;
    if (harmless.contains(name) && (harmless[name].is_null() || harmless[name] == value)) continue;
    throw input_error(
        "{}: {} is {:.60}, and trainhost has only plain LoRA. Merge it with PEFT's "
        "merge_and_unload, and name the result",
        file.string(), name, dump_json(value));
  }
  return adapter;
}

Json choose_adapter(const Host& host, const Pretrained::Request& request, Json stored) {
  const bool is_stored = !stored.is_null();
  for (const auto& [key, name] : keys) {
    const Json value = peft_value(request, key);
    if (!is_stored && request.key("use_peft").json() != true) {
      if (request.key(key).was_given())
        host.warn(fmt::format("{} has no effect, because use_peft is not set", key));
    } else if (!is_stored ||
               (request.key(key).was_given() && key == std::string_view("lora_dropout"))) {
      stored[name] = value;
    } else if (request.key(key).was_given() && !value.is_null() && value != "all-linear" &&
               as_set(value) != as_set(stored.value(name, Json()))) {
      request.key(key).refuse(
          "is {}, and the adapter that the run goes on with has {}. Remove the key, "
          "or name the base model to start a new adapter",
          dump_json(value), dump_json(stored.value(name, Json())));
    }
  }
  if (!stored.is_null()) stored["format"] = adapter_format;
  return stored;
}

std::string base_dtype(const fs::path& base, const Json& dtype) {
  if (dtype == "bfloat16") return dtype;
  for (const fs::path& path : weight_files(base)) {
    const MappedFile file(path);
    for (const StoredTensor& stored : parse_safetensors(file.bytes(), path.string())) {
      if (stored.shape.size() == 2 && stored.dtype != "BF16") return "float32";
    }
  }
  return "bfloat16";
}

std::string adapter_config_text(Json adapter) {
  for (const char* own : {"format", "base_dtype"}) adapter.erase(own);
  adapter.emplace("task_type", "CAUSAL_LM");
  adapter.update({{"peft_type", "LORA"}, {"bias", "none"}, {"inference_mode", true}});
  if (const double alpha = adapter["lora_alpha"]; alpha == std::floor(alpha) && alpha < 0x1p53)
    adapter["lora_alpha"] = static_cast<int64_t>(alpha);
  return dump_json(adapter, 2) + "\n";
}

}  // namespace trainhost

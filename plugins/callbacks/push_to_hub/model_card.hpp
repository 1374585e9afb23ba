// README.md for a trained model. It names no path of the machine that trained it.
#pragma once

#include <trainhost/plugin.hpp>

#include "base/json.hpp"
#include "base/manifest.hpp"

namespace trainhost::hub {

/// The key's value if it is a Hub id, or else null.
inline Json hub_id(const Json& name) {
  if (!name.is_string()) return nullptr;
  const std::string text = name;
  std::error_code unreadable;
  const bool is_path = fs::exists(text, unreadable) || text.find_first_of("/.~") == 0 ||
                       std::ranges::count(text, '/') > 1;
  return is_path || text.empty() ? Json() : name;
}

/// JSON is YAML too, so the user's text stays text.
inline std::string model_card(const Host& host, const std::string& id, const fs::path& folder) {
  const auto setting = [&](const char* key) { return Json::parse(host.argument(key).json()); };
  const Json config = read_json_file(config_file(folder));
  const bool is_adapter = config.contains("adapter");
  const Json base = hub_id(is_adapter ? config["adapter"]["base_model_name_or_path"]
                                      : setting("model_name_or_path"));
  const Json dataset = hub_id(setting("dataset_name"));

  std::string card = "---\n";
  if (!base.is_null()) card += "base_model: " + dump_json(base) + "\n";
  if (!dataset.is_null()) card += "datasets: [" + dump_json(dataset) + "]\n";
  if (config.contains("architectures"))
    card += fmt::format("library_name: {}\npipeline_tag: text-generation\n",
                        is_adapter ? "peft" : "transformers");
  card += fmt::format("tags: [trainhost{}{}]\n---\n\n# {}\n\n", is_adapter ? ", lora" : "",
                      setting("sft") == true ? ", sft" : "", id.substr(id.find('/') + 1));
  card += fmt::format("{} trained with trainhost {}.\n\n| Setting | Value |\n|---|---|\n",
                      is_adapter ? "A LoRA adapter," : "A model", TRAINHOST_VERSION);
  for (const char* key : {"learning_rate", "lr_scheduler_type", "optim",
                          "per_device_train_batch_size", "gradient_accumulation_steps", "seed"})
    card += fmt::format("| {} | {} |\n", key, dump_json(setting(key)));
  card += "\n| Result | Value |\n|---|---|\n";
  for (const char* name : {"train_results.json", "eval_results.json"}) {
    const Json results = fs::exists(folder / name) ? read_json_file(folder / name) : Json::object();
    for (const auto& [key, value] : results.items()) {
      if (value.is_number() && key.find('|') == std::string::npos)
        card += fmt::format("| {} | {:.6g} |\n", key, value.get<double>());
    }
  }
  return card;
}

}  // namespace trainhost::hub

#include "host/config/settings.hpp"

#include <algorithm>
#include <set>

#include "base/wording.hpp"

namespace trainhost {

Settings::Settings(const fs::path& plugin_keys) {
  add_host_keys();
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(plugin_keys), {})) {
    if (file.extension() != ".json" || file.filename().string().starts_with('.')) continue;
    const Json declared = read_json_file(file);
    for (const Json& key : declared.at("keys")) add_plugin_key(key);
    for (const Json& name : declared.value("loss_metrics", Json())) loss_metrics.push_back(name);
    for (const char* kind : {"presets", "without_model", "loads", "report_to_all"})
      rules[kind].update(declared.value(kind, Json::object()));
  }
  for (Setting* setting : all_) setting->set(setting->default_value());
}

void Settings::add_plugin_key(const Json& declared) {
  // The help of a host key can name plugins only if they write it.
  if (Setting* known = find(declared.at("name").get<std::string>())) {
    known->help = declared.at("help");
    return;
  }
  const std::map<std::string, uint32_t> traits = {
      {"input_path", input_path},           {"output_path", output_path},
      {"fixed_in_run", fixed_in_run},       {"for_plugins", for_plugins},
      {"changes_weights", changes_weights}, {"any_form", any_form}};
  Setting& setting = plugin_keys_.emplace_back(type_named(declared.at("type").get<std::string>()));
  setting.name = declared.at("name");
  setting.group = declared.at("group");
  setting.help = declared.at("help");
  setting.default_text = declared.value("default", "");
  setting.choices = declared.value("choices", "");
  setting.minimum = declared.value("minimum", setting.minimum);
  setting.maximum = declared.value("maximum", setting.maximum);
  for (const Json& trait : declared.value("traits", Json())) setting.traits |= traits.at(trait);
  const auto last = std::ranges::find(all_.rbegin(), all_.rend(), setting.group, &Setting::group);
  all_.insert(last == all_.rend() ? all_.end() : last.base(), &setting);
}

Setting* Settings::find(std::string_view key) const {
  const auto found = std::ranges::find(all_, key, &Setting::name);
  return found == all_.end() ? nullptr : *found;
}

bool Settings::evaluates() const {
  const bool while_training = evaluation.eval_strategy() != "no" || evaluation.eval_on_start();
  return run.do_eval() || (run.do_train() && while_training);
}

const Setting& Settings::length() const {
  if (training.max_steps() > 0) return training.max_steps;
  return training.num_train_epochs;
}

bool Settings::ranks_by_loss() const {
  const auto is_it = [&](const std::string& name) {
    return evaluation.metric_for_best_model() == "eval_" + name;
  };
  return is_it("loss") || std::ranges::any_of(loss_metrics, is_it);
}

std::string Settings::locate(const std::string& path) const {
  const std::string expanded = expand_home(path);
  const fs::path beside = run_file.parent_path() / expanded;
  const bool is_beside = !path.empty() && path != "auto" && !paths_matching(beside).empty();
  return is_beside ? beside.string() : expanded;
}

Json Settings::without_plugin_options() const {
  Json values;
  for (const Setting* each : all_) {
    // A URL may carry a password or a signature.
    const bool is_path = each->has(input_path) && each->is_set();
    values[each->name] = is_path ? Json(without_credentials(each->json())) : each->json();
  }
  for (const char* key : {"plugins", "model", "data", "optimizer"}) values[key] = nullptr;
  return values;
}

}  // namespace trainhost

#include "host/app/named_dataset.hpp"

#include "base/interfaces/datasets.hpp"
#include "base/text.hpp"
#include "host/plugins/plugin_object.hpp"

namespace trainhost {

Json locate_dataset(Settings& settings, PluginSet& plugins) {
  DataSettings& data = settings.data;
  Json others = Json::object();
  if (!data.dataset_name.is_set()) return others;
  const PluginObject<Datasets> dataset(plugins, {data.dataset_name(), data.dataset_config()});
  const std::vector<std::string> splits = dataset->split_names();
  const auto has = [&](const std::string& split) { return std::ranges::count(splits, split) > 0; };
  const auto take = [&](const TextSetting& key, const std::string& split, TextSetting& file) {
    if (!has(split))
      key.refuse("is {}, and {} has: {}. Choose one", split, data.dataset_name(), join(splits));
    const std::vector<fs::path> files = dataset->files_of(split);
    file.set(files[0].string());
    file.origin = data.dataset_name.origin;
    others[file()] = std::vector<std::string>(files.begin() + 1, files.end());
  };
  take(data.dataset_train_split, data.dataset_train_split(), data.train_file);
  if (!settings.evaluates() || data.validation_file.is_set()) return others;
  const TextSetting& split = data.dataset_test_split;
  if (split.was_given() || has(split())) {
    take(split, split(), data.validation_file);
  } else if (has("validation")) {
    take(split, "validation", data.validation_file);
  }
  return others;
}

}  // namespace trainhost

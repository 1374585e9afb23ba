#include "plugins/sources/pretrained/folder.hpp"

#include <fmt/format.h>

#include "base/manifest.hpp"
#include "base/text.hpp"

namespace trainhost {

Files read_tokenizer_files(const fs::path& folder) {
  Files files;
  if (folder.empty()) return files;
  for (const fs::path name : tokenizer_names) {
    if (fs::is_directory(folder / name)) {
      for (const fs::path& file : fs::directory_iterator(folder / name)) {
        if (file.extension() == ".jinja") files[name / file.filename()] = read_file(file);
      }
    } else if (fs::exists(folder / name)) {
      files[name] = read_file(folder / name);
    }
  }
  return files;
}

Json parse_object(const Files& files, const std::string& name) {
  if (!files.contains(name)) return Json::object();
  const std::string origin = "the model's " + name;
  Json object = parse_json(decode_text(files.at(name), origin), origin);
  if (!object.is_object())
    throw InputError(origin + " is not a JSON object. Save it again with save_pretrained");
  return object;
}

Files without_subfolders(Files files) {
  const auto is_nested = [](const auto& file) { return file.first.find('/') != std::string::npos; };
  if (std::ranges::none_of(files, is_nested)) return files;
  const auto is_template = [](const auto& file) { return file.first.ends_with(".jinja"); };
  Json config = parse_object(files, "tokenizer_config.json");
  Json& templates = config["chat_template"] = Json::array();
  for (const auto& file : files) {
    if (!is_template(file)) continue;
    templates.push_back(
        {{"name", is_nested(file) ? fs::path(file.first).stem().string() : "default"},
         {"template", file.second}});
  }
  std::erase_if(files, is_template);
  files["tokenizer_config.json"] = dump_json(config, 2) + "\n";
  return files;
}

Json tokenizer_settings(const Files& files) {
  Json settings = parse_object(files, "special_tokens_map.json");
  settings.update(parse_object(files, "tokenizer_config.json"));
  settings.erase("chat_template");
  return settings;
}

std::set<fs::path> weight_files(const fs::path& place) {
  if (!fs::is_directory(place)) return {place};
  if (fs::exists(place / weights_name)) return {place / weights_name};
  const fs::path index_file = place / shard_index_name;
  if (!fs::exists(index_file)) return {};
  const Json index = read_json_file(index_file);
  std::set<fs::path> files;
  for (const Json& shard : index.contains("weight_map") ? index["weight_map"] : Json()) {
    if (!shard.is_string() || !stays_inside_folder(shard.get<std::string>())) {
      throw InputError(
          fmt::format("{}: the shard {} is no file inside its folder. Correct the index",
                      index_file.string(), dump_json(shard)));
    }
    files.insert(place / shard.get<std::string>());
  }
  return files;
}

}  // namespace trainhost

#include "lib/pretrained/chat_templates.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"

namespace trainhost {
namespace {

ChatTemplateText read_template(const fs::path& file) {
  return {decode_text(read_file(file), file.string()), file};
}

}  // namespace

TokenizerChanges TokenizerChanges::read(const std::function<Json(const char* key)>& setting) {
  TokenizerChanges changes;
  for (const char* key : {"eos_token", "pad_token"}) {
    if (const Json token = setting(key); !token.is_null()) changes.special_tokens[key] = token;
  }
  const Json path = setting("chat_template_path"), text = setting("chat_template");
  if (!path.is_null() && !text.is_null())
    throw InputError("chat_template and chat_template_path are both set. Keep one of them");
  if (!path.is_null() && !fs::is_regular_file(path.get<std::string>())) {
    throw input_error(
        "chat_template_path {} is no file. Name a Jinja file; or, for another model's template "
        "with its tokens, name that model in tokenizer_name",
        path.get<std::string>());
  }
  if (!path.is_null()) changes.chat_template = read_template(path.get<std::string>());
  if (text.is_null()) return changes;
  if (text.get<std::string>().find('{') == std::string::npos) {
    throw input_error(
        "chat_template is {}, and must be a template's Jinja text. Name a file in "
        "chat_template_path",
        dump_json(text));
  }
  changes.chat_template = {text, "chat_template"};
  return changes;
}

void TokenizerChanges::apply(Files& files) const {
  if (!chat_template && special_tokens.empty()) return;
  files.emplace("tokenizer_config.json", "{}");
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    if (!files.contains(name)) continue;
    Json config = parse_object(files[name], name);
    config.update(special_tokens);
    if (chat_template) config.erase("chat_template");
    files[name] = dump_json(config, 2) + "\n";
  }
  if (!chat_template) return;
  std::erase_if(files, [](const auto& file) { return file.first.ends_with(".jinja"); });
  files["chat_template.jinja"] = chat_template->text;
}

std::map<std::string, ChatTemplateText> read_chat_templates(const fs::path& folder) {
  std::map<std::string, ChatTemplateText> templates;
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file))
    templates["default"] = read_template(file);
  if (const fs::path more = folder / "additional_chat_templates"; fs::is_directory(more)) {
    for (const fs::path& file : fs::directory_iterator(more)) {
      if (file.extension() == ".jinja") templates[file.stem()] = read_template(file);
    }
  }
  const fs::path file = folder / "tokenizer_config.json";
  if (!templates.empty() || !fs::exists(file)) return templates;
  const Json listed = parse_object(read_file(file), file).value("chat_template", Json());
  const std::string origin = file.string() + ", chat_template";
  try {
    if (listed.is_string()) return {{"default", {listed, origin}}};
    for (const Json& each : listed) templates[each.at("name")] = {each.at("template"), origin};
  } catch (const Json::exception&) {
    throw input_error("{} is no template. Save the tokenizer again with save_pretrained", origin);
  }
  return templates;
}

}  // namespace trainhost

#include "plugins/sources/pretrained/config_fitting.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <list>

#include "base/errors.hpp"
#include "base/tensor_file.hpp"
#include "base/wording.hpp"

namespace trainhost {
namespace {

bool has_head_of_its_own(const fs::path& weights) {
  std::list<TensorFile> files;
  const StoredTensor* head = nullptr;
  const StoredTensor* embedding = nullptr;
  for (const fs::path& path : weight_files(weights)) {
    for (const StoredTensor& stored : files.emplace_back(path).tensors()) {
      if (stored.name == "lm_head.weight") head = &stored;
      if (stored.name.ends_with("wte.weight") || stored.name.ends_with("embed_tokens.weight"))
        embedding = &stored;
    }
  }
  if (head == nullptr || embedding == nullptr) return false;
  if (head->dtype == embedding->dtype) return head->bytes != embedding->bytes;
  return !at::equal(to_tensor(*head).to(at::kFloat), to_tensor(*embedding).to(at::kFloat));
}

struct Vocabulary {
  std::map<std::string, int64_t> ids;
  int64_t size = 0;
  int64_t size_without_added = 0;

  void add(const std::string& token, int64_t id) {
    ids[token] = id;
    size = std::max(size, id + 1);
  }
};

Vocabulary list_vocabulary(const Json& tokenizer, const Json& settings) {
  Vocabulary vocabulary;
  const Json& own = tokenizer.at("model").at("vocab");
  if (own.is_array()) {  // Unigram: a token and its score at each id
    for (const Json& entry : own) vocabulary.add(entry.at(0), vocabulary.size);
  } else {
    for (const auto& [token, id] : own.items()) vocabulary.add(token, id);
  }
  vocabulary.size_without_added = vocabulary.size;
  const Json listed = settings.value("added_tokens_decoder", Json());
  for (const auto& [id, token] : listed.items())
    vocabulary.add(token.at("content"), Json::parse(id));
  for (const Json& token : tokenizer.value("added_tokens", Json()))
    vocabulary.add(token.at("content"), token.at("id"));
  return vocabulary;
}

void grow_vocabulary(const Host& host, ModelSource& source, const TrainedModel& own,
                     const Vocabulary& vocabulary) {
  const int64_t stated = source.config["vocab_size"];
  if (vocabulary.size <= stated) return;
  // Trained weights that lack the tokenizer's ordinary tokens belong to another tokenizer.
  const bool grows = own.exists()
                         ? own.config.value("vocab_size", Json()) == vocabulary.size
                         : !source.has_weights() || vocabulary.size_without_added <= stated;
  if (!grows) return;
  if (source.has_adapter()) {
    throw input_error(
        "the tokenizer has {} and the model {}, and an adapter cannot grow its base. Turn use_peft "
        "off, or use the model's own tokenizer with a template in chat_template_path",
        counted(vocabulary.size, "token"), with_commas(stated));
  }
  source.config["vocab_size"] = vocabulary.size;
  source.grown_rows = {stated, vocabulary.size};
  host.info(fmt::format("The embeddings grow from {} to the tokenizer's {}", with_commas(stated),
                        counted(vocabulary.size, "token")));
}

}  // namespace

void untie_head(const Host& host, ModelSource& source, const TrainedModel& own) {
  const auto is_untied = [](const Json& config) {
    return config.value("tie_word_embeddings", Json()) == false;
  };
  const fs::path& weights = source.has_adapter() ? source.base_weights : source.weights;
  if (weights.empty() || is_untied(source.config)) return;
  if (own.exists() && !is_untied(own.config)) return;
  if (!has_head_of_its_own(weights)) return;
  source.config["tie_word_embeddings"] = false;
  host.info("lm_head.weight differs from the embedding, so the two are not tied");
}

Json fit_to_tokenizer(const Host& host, ModelSource& source, const TrainedModel& own,
                      const Json& special_tokens, Files& files) try {
  Json ids = Json::object();
  if (!files.contains("tokenizer.json") ||
      !source.config.value("vocab_size", Json()).is_number_integer())
    return ids;
  Json settings = read_tokenizer_config(source.tokenizer_file.parent_path());
  settings.update(special_tokens);
  const Vocabulary vocabulary =
      list_vocabulary(parse_object(files["tokenizer.json"], source.tokenizer_file), settings);
  grow_vocabulary(host, source, own, vocabulary);
  for (const std::string role : {"bos_token", "eos_token", "pad_token"}) {
    const Json token = settings.value(role, Json());
    const Json& text = token.is_object() ? token.at("content") : token;
    const auto found = text.is_string() ? vocabulary.ids.find(text) : vocabulary.ids.end();
    if (found != vocabulary.ids.end() && found->second < source.config["vocab_size"])
      ids[role + "_id"] = found->second;
  }
  if (!files.contains(generation_config_name)) return ids;
  const Json generation = parse_object(files[generation_config_name],
                                       source.generation_folder / generation_config_name);
  if (const Json fitted = with_special_ids(generation, ids, true); fitted != generation)
    files[generation_config_name] = dump_json(fitted, 2) + "\n";
  return ids;
} catch (const Json::exception&) {
  throw InputError(source.tokenizer_file.string() +
                   " does not describe a tokenizer. Save it again with save_pretrained");
}

void add_end_tokens(const Json& config, Files& files) {
  const Json::json_pointer learned("/data_schema/eos_token_ids");
  if (!config.contains(learned)) return;
  Json generation = Json::object();
  if (files.contains(generation_config_name))
    generation = parse_object(files[generation_config_name], generation_config_name);
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
    if (config.contains(key)) generation.emplace(key, config[key]);
  }
  Json ends = Json::array();
  for (const Json& ids : {generation.value("eos_token_id", Json()), config[learned]}) {
    for (const Json& id : ids) {
      if (std::ranges::count(ends, id) == 0) ends.push_back(id);
    }
  }
  generation["eos_token_id"] = ends.size() == 1 ? ends[0] : ends;
  files[generation_config_name] = dump_json(generation, 2) + "\n";
}

Json with_special_ids(Json config, const Json& ids, bool keeps_single_end) {
  for (const auto& [key, id] : ids.items()) {
    Json& stated = config[key];
    if (stated == id || (stated.is_array() && std::ranges::count(stated, id) > 0)) continue;
    if (key == "eos_token_id" && keeps_single_end && stated.is_number())
      stated = Json::array({stated});
    if (key == "eos_token_id" && stated.is_array()) {
      stated.insert(stated.begin(), id);
    } else {
      stated = id;
    }
  }
  return config;
}

}  // namespace trainhost

// Reads tokenizer.json. What would change the ids and is not implemented is refused by name.
#include "lib/tokenizer/tokenizer.hpp"

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "lib/tokenizer/bert_patterns.hpp"

namespace trainhost {
namespace {

constexpr size_t most_split_steps = 32;

// What ByteLevel cuts at when it has "use_regex".
constexpr std::string_view gpt2_words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(std::string_view what) { throw input_error("{} is not supported", what); }

const Json& member(const Json& object, const char* key) {
  static const Json absent;
  return object.contains(key) ? object[key] : absent;
}

std::string type_of(const Json& part) { return part.at("type").get<std::string>(); }

/// The parts of a stage, which may be null, one part, or a Sequence that lists them under `key`.
std::vector<const Json*> parts_of(const Json& stage, const char* key) {
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  std::vector<const Json*> parts;
  for (const Json& item : stage.at(key)) {
    for (const Json* part : parts_of(item, key)) parts.push_back(part);
  }
  return parts;
}

decltype(Tokenizer::model) read_model(const Json& model, bool is_byte_level) {
  // The oldest files name no type.
  const char* implied = model.contains("merges")       ? "BPE"
                        : model.at("vocab").is_array() ? "Unigram"
                                                       : "WordPiece";
  const std::string type = model.value("type", implied);
  if (type != "BPE" && is_byte_level) refuse(type + " with the ByteLevel pre-tokenizer");
  if (type == "WordPiece") return WordPiece(model, read_vocabulary(model));
  if (type == "Unigram") return Unigram(model, read_vocabulary(model));
  if (type != "BPE") refuse(fmt::format("the model {}", type));
  if (is_byte_level && model.value("byte_fallback", false))
    refuse("byte_fallback with the ByteLevel pre-tokenizer");
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, key);
    if (!value.is_null() && value != Json("") && value != 0)
      refuse(fmt::format("BPE with {}", key));
  }
  return Bpe(model, read_vocabulary(model), is_byte_level);
}

SplitStep read_metaspace(const Json& part) {
  using Prefix = SplitStep::Prefix;
  const std::string scheme =
      part.value("add_prefix_space", true) ? part.value("prepend_scheme", "always") : "never";
  SplitStep step{.match_joins = SplitStep::Joins::next,
                 .space = part.at("replacement"),
                 .prefix = scheme == "never"   ? Prefix::never
                           : scheme == "first" ? Prefix::first
                                               : Prefix::always};
  if (part.value("split", true)) step.pattern = Pattern::literal(step.space);
  return step;
}

SplitStep read_split(const Json& part) {
  const std::string type = type_of(part);
  if (type == "ByteLevel") {
    SplitStep step;
    if (part.value("add_prefix_space", true)) step.prefix = SplitStep::Prefix::always;
    if (part.value("use_regex", true)) step.pattern = Pattern::regex(gpt2_words);
    return step;
  }
  if (type == "Digits") {
    return {Pattern::regex(part.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)")};
  }
  if (type == "Metaspace") return read_metaspace(part);
  if (type == "WhitespaceSplit") return {Pattern::regex(R"(\s+)"), /*keeps_matches=*/false};
  if (type == "BertPreTokenizer") {
    return {Pattern::regex(bert_piece), true,
            /*keeps_the_rest=*/false};
  }
  if (type != "Split") refuse("the pre-tokenizer " + type);
  SplitStep step{read_pattern(part.at("pattern"))};
  if (const auto behavior = part.at("behavior").get<std::string>(); behavior == "Removed") {
    step.keeps_matches = part.value("invert", false);
    step.keeps_the_rest = !step.keeps_matches;
  } else if (behavior.starts_with("MergedWith") && !part.value("invert", false)) {
    step.match_joins =
        behavior == "MergedWithNext" ? SplitStep::Joins::next : SplitStep::Joins::previous;
  } else if (behavior != "Isolated") {
    refuse("the pre-tokenizer Split with the behavior " + behavior);
  }
  return step;
}

std::vector<SplitStep> read_splits(const Json& stage, bool& is_byte_level) {
  const std::vector<const Json*> parts = parts_of(stage, "pretokenizers");
  if (parts.size() > most_split_steps) {
    refuse(fmt::format("a sequence of more than {} pre-tokenizers", most_split_steps));
  }
  std::vector<SplitStep> steps;
  for (const Json* part : parts) {
    if (is_byte_level) refuse(fmt::format("the pre-tokenizer {} after ByteLevel", type_of(*part)));
    steps.push_back(read_split(*part));
    is_byte_level = type_of(*part) == "ByteLevel";
  }
  return steps;
}

std::vector<PairPart> read_pair_template(const Json& part) {
  std::vector<PairPart> parts;
  for (const Json& piece : part.at("pair")) {
    const Json& inner = piece.at(piece.contains("Sequence") ? "Sequence" : "SpecialToken");
    const int32_t type = token_id(inner.value("type_id", Json(0)));
    if (piece.contains("Sequence")) {
      parts.push_back({inner.at("id") == "A" ? PairPart::first_text : PairPart::second_text, type});
      continue;
    }
    for (const Json& id : part.at("special_tokens").at(inner.at("id").get<std::string>()).at("ids"))
      parts.push_back({token_id(id), type});
  }
  return parts;
}

void read_post_processor(const Json& part, Tokenizer& tokenizer) {
  const std::string type = type_of(part);
  TokenIds before;
  TokenIds after;
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    before = {token_id(part.at("cls").at(1))};
    after = {token_id(part.at("sep").at(1))};
    const int32_t second = type == "BertProcessing" ? 1 : 0;
    tokenizer.pair = {{before[0]}, {PairPart::first_text}, {after[0]}};
    if (second == 0) tokenizer.pair.push_back({after[0]});
    tokenizer.pair.insert(tokenizer.pair.end(),
                          {{PairPart::second_text, second}, {after[0], second}});
  } else if (type == "TemplateProcessing") {
    if (part.contains("pair")) tokenizer.pair = read_pair_template(part);
    int texts = 0;
    for (const Json& piece : part.at("single")) {
      if (piece.contains("Sequence")) {
        ++texts;
        continue;
      }
      const auto name = piece.at("SpecialToken").at("id").get<std::string>();
      for (const Json& id : part.at("special_tokens").at(name).at("ids")) {
        (texts == 0 ? before : after).push_back(token_id(id));
      }
    }
    if (texts != 1) refuse("a template that does not hold the text exactly once");
  } else if (type != "ByteLevel") {  // which only moves offsets
    refuse("the post-processor " + type);
  }
  tokenizer.prefix.insert(tokenizer.prefix.begin(), before.begin(), before.end());
  tokenizer.suffix.insert(tokenizer.suffix.end(), after.begin(), after.end());
}

/// transformers' LlamaTokenizer replaces the normalizer of the older files, which puts a space
/// after every special token.
std::optional<SplitStep> llama_split(const std::vector<const Json*>& normalizers,
                                     const Json& config) {
  const Json& name = member(config, "tokenizer_class");
  if ((name != "LlamaTokenizer" && name != "LlamaTokenizerFast") || normalizers.size() != 2 ||
      type_of(*normalizers[0]) != "Prepend")
    return std::nullopt;
  return read_metaspace(
      {{"replacement", "▁"},
       {"split", false},
       {"add_prefix_space", member(config, "add_prefix_space") != false},
       {"prepend_scheme", member(config, "legacy") == true ? "always" : "first"}});
}

Tokenizer read_stages(const Json& definition, const Json& config) {
  const Json& model = definition.at("model");
  bool is_byte_level = false;
  Tokenizer tokenizer{.splits = read_splits(member(definition, "pre_tokenizer"), is_byte_level),
                      .model = read_model(model, is_byte_level)};
  const auto normalizers = parts_of(member(definition, "normalizer"), "normalizers");
  if (normalizers.size() > most_split_steps) refuse("so long a sequence of normalizers");
  if (const std::optional<SplitStep> step = llama_split(normalizers, config)) {
    tokenizer.splits = {*step};
  } else {
    for (const Json* part : normalizers) tokenizer.normalizers.push_back(read_normalizer(*part));
  }
  for (const Json* part : parts_of(member(definition, "post_processor"), "processors")) {
    read_post_processor(*part, tokenizer);
  }
  // GPT-2's own files leave it to the tokenizer's class.
  Json eos = member(config, "eos_token").is_null() ? "<|endoftext|>" : config["eos_token"];
  if (eos.is_object()) eos = Json(eos.at("content"));
  if (const auto entry = model["vocab"].find(eos.get<std::string>());
      entry != model["vocab"].end()) {
    tokenizer.end_of_text = token_id(*entry);
  }
  Pattern::Scratch scratch;
  for (const auto& [text, token] : list_added_tokens(definition, config)) {
    const bool is_normalized = token.value("normalized", !token.value("special", false));
    (is_normalized ? tokenizer.normalized_tokens : tokenizer.raw_tokens)
        .add({.text = is_normalized ? tokenizer.normalized(text, scratch) : text,
              .id = token_id(token.at("id")),
              .single_word = token.value("single_word", false),
              .strips_left = token.value("lstrip", false),
              .strips_right = token.value("rstrip", false)});
    if (eos == text) tokenizer.end_of_text = token_id(token["id"]);
  }
  return tokenizer;
}

}  // namespace

std::map<std::string, Json> list_added_tokens(const Json& definition, const Json& config) {
  std::map<std::string, Json> tokens;
  for (const Json& token : member(definition, "added_tokens")) {
    tokens.emplace(token.at("content").get<std::string>(), token);
  }
  for (const auto& [id, token] : member(config, "added_tokens_decoder").items()) {
    const auto [entry, is_new] = tokens.emplace(token.at("content").get<std::string>(), token);
    if (is_new) entry->second["id"] = Json::parse(id);
  }
  return tokens;
}

Tokenizer parse_tokenizer(const Json& definition, const Json& config, std::string_view origin) {
  try {
    return read_stages(definition, config);
  } catch (const InputError& error) {
    throw input_error(
        "{}: {}. BPE, Unigram and WordPiece are built in; for another tokenizer, write rows of "
        "input_ids to a JSON Lines file and train on that",
        origin, error.what());
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw input_error("{} does not describe a tokenizer: {}. Save it again with save_pretrained",
                      origin, cause.substr(cause.find("] ") + 2));
  }
}

Json read_tokenizer_definition(const fs::path& folder) {
  const fs::path path = tokenizer_file(folder);
  if (path.extension() == ".json") return read_json_file(path);
  try {
    return wordpiece_definition(decode_text(read_file(path), path.string()),
                                read_tokenizer_config(folder));
  } catch (const Json::exception&) {
    throw input_error(
        "{} lacks one of BERT's special tokens. Save the tokenizer again with "
        "save_pretrained",
        path.string());
  }
}

Tokenizer load_tokenizer(const fs::path& folder) {
  return parse_tokenizer(read_tokenizer_definition(folder), read_tokenizer_config(folder),
                         tokenizer_file(folder).string());
}

}  // namespace trainhost

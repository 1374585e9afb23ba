// Text in and out of a language model, for callbacks and for `trainhost generate`.
#include <unistd.h>

#include <random>
#include <set>

#include "base/errors.hpp"
#include "base/interfaces/generator.hpp"
#include "base/interfaces/object.hpp"
#include "base/text.hpp"
#include "lib/chat/chat_format.hpp"
#include "lib/nn/cached_model.hpp"
#include "lib/tokenizer/decoder.hpp"
#include "lib/tokenizer/tokenizer.hpp"
#include "plugins/tasks/generation/sampling.hpp"

namespace trainhost::generation {
namespace {

using Ids = std::vector<int64_t>;

constexpr int64_t default_new_tokens = 20, default_answer_tokens = 512;

std::vector<trainhost_option> flags() {
  return {
      option("prompt", TRAINHOST_TYPE_STRING, nullptr, "The text to continue"),
      option("chat", TRAINHOST_TYPE_BOOL, nullptr,
             "Take the prompt as a user's message, and print the answer"),
      option("system", TRAINHOST_TYPE_STRING, nullptr, "With --chat, the system message"),
      option("max_new_tokens", TRAINHOST_TYPE_INT, nullptr,
             "The most tokens to add; by default the model's setting, or 20, or 512 with --chat"),
      option("min_new_tokens", TRAINHOST_TYPE_INT, nullptr, "No end token before this many"),
      option("eos_token_id", TRAINHOST_TYPE_LIST, nullptr, "The ids that end the text: 2,7"),
      option("repetition_penalty", TRAINHOST_TYPE_FLOAT, nullptr,
             "Above 1, makes the tokens so far less likely"),
      option("no_repeat_ngram_size", TRAINHOST_TYPE_INT, nullptr,
             "No run of this many tokens comes twice"),
      option("do_sample", TRAINHOST_TYPE_BOOL, nullptr,
             "Draw each token at random. Any of the next four turns this on"),
      option("temperature", TRAINHOST_TYPE_FLOAT, nullptr, "Divides the logits; 0 is greedy"),
      option(
          "top_k", TRAINHOST_TYPE_INT, nullptr,
          "Draw from this many of the likeliest, 0 for all; by default the model's setting, or 50"),
      option("top_p", TRAINHOST_TYPE_FLOAT, nullptr,
             "Draw from the likeliest that together have this probability"),
      option("min_p", TRAINHOST_TYPE_FLOAT, nullptr,
             "Draw from those with this share of the likeliest one's probability"),
      option("seed", TRAINHOST_TYPE_INT, nullptr, "Of the draws; by default a new one each time")};
}

void write_now(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw_system_error("write to", "standard output");
}

class TextGenerator final : public Generator {
 public:
  TextGenerator(Host host, Request request) : host_(host), request_(std::move(request)) {
    if (!request_.config.is_object()) request_.config = Json::object();
  }

  [[nodiscard]] Ids encode(std::string_view text, bool add_special_tokens) override {
    Encoder encoder(tokenizer());
    if (const size_t place = find_invalid_utf8(text); place != std::string_view::npos)
      throw input_error("byte {} of the text is not UTF-8. Convert the text to that", place + 1);
    TokenIds ids;
    encoder.encode(text, ids);
    if (add_special_tokens) return {ids.begin(), ids.end()};
    return {ids.begin() + std::ssize(tokenizer().prefix),
            ids.end() - std::ssize(tokenizer().suffix)};
  }

  [[nodiscard]] std::string decode(std::span<const int64_t> ids,
                                   bool skip_special_tokens) override {
    std::string text;
    for (const char byte : decoder().decode(ids, skip_special_tokens))
      text += byte == '\0' ? "\uFFFD" : std::string_view(&byte, 1);
    return text;
  }

  [[nodiscard]] Ids generate(std::span<const int64_t> prompt, const Json& given,
                             uint64_t seed) override {
    if (request_.model.task() != Task::causal_lm)
      throw Error("the model is no causal language model, so it cannot generate",
                  TRAINHOST_NOT_FOUND);
    Options options = read_options({given, "the options of generate"});
    if (!given.contains("eos_token_id")) {
      // A run gives the config its tokenizer's end token, and Trainer then stops at that too.
      const Json ends = request_.config.value("eos_token_id", Json());
      for (const Json& token : ends) {
        if (token.is_number_integer()) options.eos_token_ids.push_back(token);
      }
    }
    Ids made;
    extend(start_of(prompt, options), options, seed, [&](int64_t token) { made.push_back(token); });
    return made;
  }

  void print_continuation(Json given, const std::function<void()>& load_weights) override {
    if (request_.model.task() != Task::causal_lm) {
      throw input_error(
          "{} is no causal language model. To use it, run trainhost with --do_predict",
          request_.model_folder.string());
    }
    if (request_.tokenizer_file.empty()) {
      throw input_error("{} has no tokenizer.json. Name a folder with one in --tokenizer_name",
                        request_.model_folder.string());
    }
    const auto take = [&](const char* key) {
      const Json value = given.value(key, Json());
      given.erase(key);
      return value;
    };
    const Json text = take("prompt"), system = take("system"), chats = take("chat");
    if (!chats.is_null() && !chats.is_boolean()) throw InputError("--chat must be true or false");
    if (!system.is_null() && chats != true) throw InputError("--system is a message. Add --chat");
    const bool names_end = given.contains("eos_token_id");
    Options options = read_flags(std::move(given));
    const Ids prompt = chats == true ? start_chat(text, system, names_end, options)
                                     : encode(text.get<std::string>(), true);
    const Ids start = start_of(prompt, options);
    TextDecoder::Stream stream(decoder(), /*skip_special_tokens=*/true,
                               /*continues=*/chats != true && !prompt.empty());
    const uint32_t seed = std::random_device()() >> 1;
    if (options.do_sample && !options.seed)
      host_.info(fmt::format("Sampling with --seed {}", seed));

    load_weights();
    bool has_ended = false;
    extend(start, options, seed, [&](int64_t token) {
      has_ended = std::ranges::count(options.eos_token_ids, token) > 0;
      if (!has_ended || chats != true) write_now(stream.next(token));
    });
    write_now(stream.finish() + (::isatty(STDOUT_FILENO) != 0 ? "\n" : ""));
    if (chats == true && !has_ended)
      host_.warn("the answer was cut off before its end token. Raise --max_new_tokens");
  }

 private:
  /// The tokens that ask for an answer. It lets `options` go on until the turn ends.
  Ids start_chat(const Json& question, const Json& system, bool names_end, Options& options) {
    const chat::ChatFormat format(request_.tokenizer_file.parent_path(), {}, tokenizer(),
                                  std::time(nullptr),
                                  "Leave --chat out, or use the model's instruct version");
    chat::Conversation conversation;
    for (const auto& [role, content] : {std::pair("system", system), {"user", question}}) {
      if (content.is_null()) continue;
      (void)encode(content.get<std::string>(), false);  // refuses what is not UTF-8
      conversation.messages.push_back({{"role", role}, {"content", content.get<std::string>()}});
    }
    if (!names_end && format.end_token()) options.eos_token_ids.push_back(*format.end_token());
    if (!options.max_new_tokens) options.max_new_tokens = default_answer_tokens;
    return encode(format.render(conversation, true).text, false);
  }

  const Tokenizer& tokenizer() {
    if (request_.tokenizer_file.empty())
      throw Error("the run has no tokenizer. Set tokenizer_name", TRAINHOST_NOT_FOUND);
    if (!tokenizer_) tokenizer_ = load_tokenizer(request_.tokenizer_file.parent_path());
    return *tokenizer_;
  }

  const TextDecoder& decoder() {
    tokenizer();  // checks the files
    const fs::path& file = request_.tokenizer_file;
    if (!decoder_)
      decoder_.emplace(read_json_file(file), read_tokenizer_config(file.parent_path()),
                       file.string());
    return *decoder_;
  }

  /// As in from_pretrained: generation_config.json, or without one config.json.
  const Source& model_options() {
    if (model_options_) return *model_options_;
    const fs::path file = request_.model_folder / generation_config_name;
    Source source{request_.config, (request_.model_folder / "config.json").string()};
    if (!request_.model_folder.empty() && fs::exists(file))
      source = {parse_object(read_file(file), file), file};
    source.values.erase("seed");  // not a key of transformers
    const bool names_end =
        source.values.contains("eos_token_id") || request_.config.contains("eos_token_id");
    if (!names_end && !request_.tokenizer_file.empty() && tokenizer().end_of_text)
      source.values["eos_token_id"] = *tokenizer().end_of_text;
    return model_options_.emplace(std::move(source));
  }

  Options read_options(const Source& caller) {
    Options options(model_options(), caller);
    for (const std::string& warning : options.warnings) warn_once(warning);
    return options;
  }

  /// The command is greedy unless its flags ask for sampling.
  Options read_flags(Json given) {
    if (!given.contains("do_sample")) {
      given["do_sample"] =
          std::ranges::any_of(sampling_keys, [&](const char* key) { return given.contains(key); });
      if (given["do_sample"] == false && model_options().values.value("do_sample", Json()) == true)
        host_.info("This is greedy. Add --do_sample to sample with the model's own settings");
    }
    Options options = read_options({given, "the command line"});
    if (options.seed && !options.do_sample) host_.warn("seed has no effect without sampling");
    return options;
  }

  /// A callback may generate at every step.
  void warn_once(const std::string& warning) {
    if (warned_.insert(warning).second) host_.warn(warning);
  }

  /// The tokens to go on from, checked against the model.
  [[nodiscard]] Ids start_of(std::span<const int64_t> prompt, const Options& options) const {
    Ids ids(prompt.begin(), prompt.end());
    if (ids.empty() && !options.bos_token_id)
      throw InputError("the prompt is empty, and the model has no bos_token_id. Give some text");
    if (ids.empty()) ids = {*options.bos_token_id};
    const int64_t length = std::ssize(ids);
    if (!options.max_new_tokens && options.max_length && length >= *options.max_length) {
      throw input_error("the prompt has {} tokens, and max_length is {}. Set max_new_tokens",
                        length, *options.max_length);
    }
    if (cached_ == nullptr) return ids;
    if (const int64_t limit = cached_->position_limit(); limit > 0 && length > limit) {
      throw input_error("the prompt has {} tokens, and the model's n_positions is {}. Shorten it",
                        length, limit);
    }
    for (const int64_t token : ids) {
      if (token >= 0 && token < cached_->vocabulary()) continue;
      throw input_error(
          "the prompt holds {}, and the model's vocab_size allows 0 to {}. Use this model's "
          "tokenizer",
          token, cached_->vocabulary() - 1);
    }
    return ids;
  }

  /// The length of context that the config states, which RoPE can go beyond.
  [[nodiscard]] std::optional<int64_t> stated_positions() const {
    for (const char* key : {"max_position_embeddings", "n_positions"}) {
      const Json stated = request_.config.value(key, Json());
      if (stated.is_number_integer()) return stated.get<int64_t>();
    }
    return std::nullopt;
  }

  [[nodiscard]] int64_t most_new_tokens(const Options& options, int64_t prompt) const {
    if (options.max_new_tokens) return *options.max_new_tokens;
    if (options.max_length) return *options.max_length - prompt;
    const std::optional<int64_t> positions = stated_positions();
    return positions ? std::clamp<int64_t>(*positions - prompt, 1, default_new_tokens)
                     : default_new_tokens;
  }

  /// Whether the model can read this many tokens.
  bool has_room(int64_t length) {
    if (const int64_t limit = cached_ ? cached_->position_limit() : 0;
        limit > 0 && length > limit) {
      warn_once(fmt::format("the text stops early, as it fills the model's {} positions", limit));
      return false;
    }
    if (const std::optional<int64_t> stated = stated_positions(); stated && length > *stated) {
      warn_once(fmt::format(
          "the text is longer than the model's {} positions, and may get worse from there",
          *stated));
    }
    return true;
  }

  void extend(Ids ids, const Options& options, uint64_t seed,
              const std::function<void(int64_t token)>& take) {
    const int64_t prompt = std::ssize(ids), most = most_new_tokens(options, prompt);
    const int64_t least = options.min_new_tokens.value_or(options.min_length.value_or(0) - prompt);
    Sampler sampler(options, options.seed.value_or(seed));
    nn::KeyValueCache cache;
    fixed_length_ = 0;
    for (int64_t count = 0; count < most && has_room(std::ssize(ids)); ++count) {
      const at::Tensor logits =
          cached_ != nullptr ? cached_->next_logits(std::span(ids).subspan(cache.length), cache)
                             : logits_of_whole_pass(ids);
      ids.push_back(sampler.choose(logits, ids, count >= least));
      take(ids.back());
      if (std::ranges::count(options.eos_token_ids, ids.back()) > 0) break;
    }
  }

  /// A user's model may take only rows of block_size tokens. It then gets the last of them, padded
  /// on the right, which no earlier position sees.
  at::Tensor logits_of_whole_pass(std::span<const int64_t> ids) {
    if (fixed_length_ > 0) ids = ids.last(std::min<size_t>(ids.size(), fixed_length_));
    const int64_t length = std::ssize(ids), padding = std::max<int64_t>(fixed_length_ - length, 0);
    const at::Tensor row = at::tensor(Ids(ids.begin(), ids.end())).unsqueeze(0).to(request_.device);
    const Batch batch{{{"input_ids", at::constant_pad_nd(row, {0, padding})},
                       {"attention_mask", at::constant_pad_nd(at::ones_like(row), {0, padding})}}};
    at::Tensor logits;
    try {
      logits = request_.model.forward(batch, {.wants_predictions = true}).predictions;
    } catch (const std::exception& error) {
      const Value block_size = host_.argument("block_size");
      if (fixed_length_ == 0 && block_size.is_set() && block_size.integer() > 0) {
        fixed_length_ = block_size.integer();
        return logits_of_whole_pass(ids);
      }
      throw input_error(
          "the model cannot take one row of {} tokens: {}. To generate, it must take a batch of "
          "one row, of any length or of block_size tokens",
          length + padding, message_of(error));
    }
    if (!logits.defined() || logits.dim() != 3 || logits.size(1) != length + padding) {
      throw InputError(
          "to generate, the model must return logits of the shape [rows, tokens, vocabulary]");
    }
    return logits[0][length - 1];
  }

  Host host_;
  Request request_;
  /// Null for a user's own model.
  const nn::CachedModel* cached_ = dynamic_cast<const nn::CachedModel*>(&request_.model);
  std::optional<Tokenizer> tokenizer_;
  std::optional<TextDecoder> decoder_;
  std::optional<Source> model_options_;
  std::set<std::string> warned_;
  int64_t fixed_length_ = 0;  ///< set for the rest of a text once the model has refused a length
};

struct GenerationPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Generator> make(const Generator::Request& request) const {
    return std::make_unique<TextGenerator>(host, request);
  }
  static const void* extension(std::string_view id) {
    return object_extension<GenerationPlugin, Generator>(id);
  }
};

}  // namespace
}  // namespace trainhost::generation

TRAINHOST_PLUGIN(trainhost::generation::GenerationPlugin,
                 {.id = "generation",
                  .version = TRAINHOST_VERSION,
                  .description = "Generates text. Its options are the flags of trainhost generate",
                  .provides = "interface:generator",
                  .options = trainhost::generation::flags()})

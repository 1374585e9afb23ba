#include "plugins/tasks/generation/options.hpp"

#include <algorithm>
#include <limits>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/value_types.hpp"

namespace trainhost::generation {
namespace {

/// They concern speed, padding, what else transformers returns, or methods that are refused below.
constexpr std::string_view harmless_keys =
    "pad_token_id decoder_start_token_id use_cache cache_implementation cache_config "
    "compile_config disable_compile prefill_chunk_size low_memory synced_gpus renormalize_logits "
    "length_penalty early_stopping diversity_penalty output_attentions output_hidden_states "
    "output_scores output_logits return_dict_in_generate is_assistant num_assistant_tokens "
    "num_assistant_tokens_schedule assistant_confidence_threshold assistant_lookbehind "
    "target_lookbehind assistant_early_exit prompt_lookup_num_tokens max_matching_ngram_size "
    "continuous_batching_config transformers_version _from_model_config _commit_hash";

/// A key that is not implemented. It does nothing if it is null, empty, false or `neutral`.
struct Missing {
  const char* key;
  std::optional<double> neutral;
  bool needs_sampling = false;
};
constexpr Missing missing_keys[] = {{"num_beams", 1},
                                    {"num_beam_groups", 1},
                                    {"num_return_sequences", 1},
                                    {"penalty_alpha", 0},
                                    {"guidance_scale", 1},
                                    {"encoder_repetition_penalty", 1},
                                    {"encoder_no_repeat_ngram_size", 0},
                                    {"typical_p", 1, true},
                                    {"epsilon_cutoff", 0, true},
                                    {"eta_cutoff", 0, true},
                                    {"top_h", {}, true},
                                    {"max_time"},
                                    {"stop_strings"},
                                    {"bad_words_ids"},
                                    {"force_words_ids"},
                                    {"constraints"},
                                    {"sequence_bias"},
                                    {"suppress_tokens"},
                                    {"begin_suppress_tokens"},
                                    {"forced_bos_token_id"},
                                    {"forced_eos_token_id"},
                                    {"exponential_decay_length_penalty"},
                                    {"remove_invalid_values"},
                                    {"token_healing"},
                                    {"dola_layers"},
                                    {"watermarking_config"}};

constexpr double unbounded = std::numeric_limits<double>::max();

class Reader {
 public:
  Reader(const Source& model, const Source& caller) : model_(model), caller_(caller) {
    if (!caller.values.is_null() && !caller.values.is_object())
      throw InputError(caller.origin + " must be a JSON object, such as {\"max_new_tokens\": 20}");
  }

  [[nodiscard]] bool is_callers(const char* key) const { return caller_.values.contains(key); }

  Json find(const char* key) {
    known_.emplace_back(key);
    return is_callers(key) ? caller_.values[key] : model_.values.value(key, Json());
  }

  Json typed(const char* key, uint32_t type) {
    Json value = find(key);
    const std::string problem = check_type(value, type, nullptr);
    if (!problem.empty()) refuse(key, "it " + problem);
    return value;
  }

  std::optional<int64_t> integer(const char* key, int64_t least) {
    const Json value = typed(key, TRAINHOST_TYPE_INT);
    if (value.is_null()) return std::nullopt;
    if (value.get<int64_t>() < least) refuse(key, fmt::format("it must be at least {}", least));
    return value.get<int64_t>();
  }

  double number(const char* key, double fallback, double least, double most, const char* range) {
    const Json value = typed(key, TRAINHOST_TYPE_FLOAT);
    const double found = value.is_null() ? fallback : value.get<double>();
    if (found < least || found > most) refuse(key, fmt::format("it must be {}", range));
    return found;
  }

  std::vector<int64_t> ids(const char* key) {
    Json value = find(key);
    if (value.is_null()) return {};
    if (!value.is_array()) value = Json::array({value});
    if (!std::ranges::all_of(value, &Json::is_number_integer))
      refuse(key, "it must be a token id or a list of them");
    return value.get<std::vector<int64_t>>();
  }

  [[noreturn]] void refuse(const char* key, const std::string& cause) {
    throw input_error("{}: {} is {:.200}, but {}", (is_callers(key) ? caller_ : model_).origin, key,
                      dump_json(find(key)), cause);
  }

  /// After all keys have been looked up. A model's file may hold others, as in transformers.
  void refuse_unknown() const {
    const std::vector<std::string> harmless = split(harmless_keys, " ");
    for (const auto& [key, value] : caller_.values.items()) {
      if (std::ranges::count(known_, key) > 0 || std::ranges::count(harmless, key) > 0) continue;
      const std::string nearest = suggest(key, known_);
      throw input_error("{}: unknown key \"{}\"{}", caller_.origin, key,
                        nearest.empty() ? ". Use the keys of generation_config.json" : nearest);
    }
  }

 private:
  const Source& model_;
  const Source& caller_;
  std::vector<std::string> known_;
};

}  // namespace

Options::Options(const Source& model, const Source& caller) {
  Reader reader(model, caller);
  max_new_tokens = reader.integer("max_new_tokens", 1);
  max_length = reader.integer("max_length", 1);
  min_new_tokens = reader.integer("min_new_tokens", 0);
  min_length = reader.integer("min_length", 0);
  bos_token_id = reader.integer("bos_token_id", std::numeric_limits<int64_t>::min());
  eos_token_ids = reader.ids("eos_token_id");
  repetition_penalty = reader.number("repetition_penalty", 1, std::numeric_limits<float>::min(),
                                     unbounded, "above 0");
  no_repeat_ngram_size = reader.integer("no_repeat_ngram_size", 0).value_or(0);

  temperature = reader.number("temperature", 1, 0, unbounded, "0 or more");
  do_sample = reader.typed("do_sample", TRAINHOST_TYPE_BOOL) == true && temperature > 0;
  top_k = reader.integer("top_k", 0).value_or(reader.is_callers("top_k") ? 0 : 50);
  top_p = reader.number("top_p", 1, 0, 1, "from 0 to 1");
  min_p = reader.number("min_p", 0, 0, 1, "from 0 to 1");
  if (const Json given = reader.find("seed"); !given.is_null())
    seed = (given.is_number_unsigned() ? given : reader.typed("seed", TRAINHOST_TYPE_INT))
               .get<uint64_t>();

  for (const auto& [key, neutral, needs_sampling] : missing_keys) {
    const Json value = reader.find(key);
    if (value.empty() || value == false || (neutral && value == *neutral)) continue;
    if (needs_sampling && !do_sample) continue;
    reader.refuse(key, "trainhost does not implement it. Remove it");
  }
  reader.refuse_unknown();

  const auto warn_if_given = [&](const char* key, const char* reason) {
    if (reader.is_callers(key) && !caller.values[key].is_null())
      warnings.push_back(fmt::format("{} has no effect, because {}", key, reason));
  };
  if (max_new_tokens) warn_if_given("max_length", "max_new_tokens is set");
  if (min_new_tokens) warn_if_given("min_length", "min_new_tokens is set");
  for (const std::string_view key : sampling_keys) {
    if (do_sample || (temperature == 0 && key == "temperature")) continue;
    warn_if_given(key.data(), temperature == 0 ? "temperature is 0" : "do_sample is not true");
  }
}

}  // namespace trainhost::generation

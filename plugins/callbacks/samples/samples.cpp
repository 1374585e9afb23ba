// Logs the model's continuation of some prompts at each evaluation.
#include <string>
#include <trainhost/inference.hpp>
#include <trainhost/media.hpp>
#include <vector>

namespace trainhost {
namespace {

GenerateOptions read_options(const Host& host) {
  GenerateOptions options{.max_new_tokens = host.option("max_new_tokens").integer()};
  if (*options.max_new_tokens < 1) throw InputError("max_new_tokens must be 1 or more");
  const auto read = [&](const char* name, auto& field, auto as_type) {
    if (const Value value = host.option(name); value.is_set()) field = (value.*as_type)();
  };
  read("do_sample", options.do_sample, &Value::boolean);
  read("temperature", options.temperature, &Value::number);
  read("top_k", options.top_k, &Value::integer);
  read("top_p", options.top_p, &Value::number);
  read("repetition_penalty", options.repetition_penalty, &Value::number);
  read("seed", options.seed, &Value::integer);
  for (const std::string name : {"temperature", "top_k", "top_p", "seed"}) {
    if (!host.option(name.c_str()).is_set()) continue;
    if (options.do_sample == false) {
      throw InputError(name + " is for sampling, and do_sample is false. Remove one of them");
    }
    options.do_sample = true;
  }
  return options;
}

class Samples {
 public:
  explicit Samples(Host host) : host_(host) {
    for (const Value& prompt : host.option("prompts").items()) prompts_.push_back(prompt.text());
    if (prompts_.empty()) throw InputError(R"(prompts is empty. Write ["Once upon a time"])");
    if (host.argument("do_train").boolean() && !host.argument("do_eval").boolean() &&
        host.argument("eval_strategy").text() == "no") {
      throw InputError(
          "it writes at each evaluation, and this run has none. Set eval_strategy to \"steps\" or "
          "\"epoch\", or do_eval for one at the end");
    }
  }

  /// Whatever would fail at the first evaluation fails here, before any training.
  void on_init_end(Event& /*event*/) {
    if (!model_.has_tokenizer()) {
      throw InputError(
          "it needs a language model with a tokenizer, and this run has no tokenizer. Set "
          "tokenizer_name, or leave the plugin out");
    }
    GenerateOptions one_token = options_;
    one_token.max_new_tokens = 1;
    for (size_t i = 0; i < prompts_.size(); ++i) {
      const std::vector<int64_t> ids = model_.encode(prompts_[i]);
      if (ids.empty()) {
        throw InputError("prompts[" + std::to_string(i) + "] has no tokens. Give it some text");
      }
      try {
        (void)model_.generate(ids, one_token);
      } catch (const HostError& error) {
        if (error.status() != TRAINHOST_NOT_FOUND) throw;
        throw InputError("it needs a language model, and this one cannot generate. Leave it out");
      }
    }
  }

  void on_evaluate(Event& /*event*/) {
    for (size_t i = 0; i < prompts_.size(); ++i) {
      media_.add_text(host_.instance_name() + "/" + std::to_string(i),
                      prompts_[i] + model_.generate(prompts_[i], options_));
    }
  }

 private:
  Host host_;
  Inference model_{host_};
  Media media_{host_};
  GenerateOptions options_ = read_options(host_);
  std::vector<std::string> prompts_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::Samples,
    {.id = "samples",
     .version = TRAINHOST_VERSION,
     .description = "Logs the model's continuation of some prompts at each evaluation",
     .options =
         {
             trainhost::option("prompts", TRAINHOST_TYPE_LIST, nullptr,
                               "The texts to continue: [\"Once upon a time\"]",
                               TRAINHOST_OPTION_REQUIRED),
             trainhost::option("max_new_tokens", TRAINHOST_TYPE_INT, "40",
                               "The most tokens to add to each"),
             trainhost::option("do_sample", TRAINHOST_TYPE_BOOL, nullptr,
                               "Sample, and not take the likeliest token. Unset, this and the next "
                               "four follow the model's generation_config.json"),
             trainhost::option("temperature", TRAINHOST_TYPE_FLOAT, nullptr,
                               "Sample at this temperature"),
             trainhost::option("top_k", TRAINHOST_TYPE_INT, nullptr,
                               "Sample from this many of the likeliest tokens"),
             trainhost::option("top_p", TRAINHOST_TYPE_FLOAT, nullptr,
                               "Sample from the likeliest tokens that add up to this probability"),
             trainhost::option("repetition_penalty", TRAINHOST_TYPE_FLOAT, nullptr,
                               "Above 1, tokens that have come already are less likely"),
             trainhost::option("seed", TRAINHOST_TYPE_INT, nullptr,
                               "Sample from this seed each time; by default it follows the step"),
         },
     .required_host_minor = 1})

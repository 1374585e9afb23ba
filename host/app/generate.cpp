#include "host/app/generate.hpp"

#include <c10/core/GradMode.h>

#include "base/console.hpp"
#include "base/interfaces/generator.hpp"
#include "base/text.hpp"
#include "host/app/stored_model.hpp"
#include "host/config/load_settings.hpp"

namespace trainhost {
namespace {

constexpr const char* usage = "trainhost generate MODEL --prompt TEXT [FLAG]...";

void print_help(const std::vector<trainhost_option>& flags) {
  console::print(fmt::format(
      "usage: {}\n\nPrints a language model's continuation of the text, as it comes. MODEL is a "
      "folder, an adapter, a checkpoint or a Hub id.\nEach token is the likeliest one, unless a "
      "flag asks for "
      "sampling.\n",
      usage));
  for (const trainhost_option& flag : flags) {
    const char* value = flag.type == TRAINHOST_TYPE_BOOL ? "" : type_name(flag.type);
    console::print(fmt::format("  --{:<26} {}", fmt::format("{} {}", flag.name, value), flag.help));
  }
  console::print(fmt::format("  --{:<26} Print this help", "help"));
}

[[noreturn]] void refuse_flag(const std::string& name, const std::vector<trainhost_option>& flags) {
  std::vector<std::string> names;
  for (const trainhost_option& flag : flags) names.emplace_back(flag.name);
  const std::string nearest = suggest(name, names);
  throw input_error("unknown flag --{}{}", name,
                    nearest.empty() ? ". trainhost generate --help lists them" : nearest);
}

struct Arguments {
  CommandLine line{.reads_default_run_file = false};
  Json for_plugin = Json::object();
};

/// Returns nullopt after printing the help. A value is taken as it is, even if it starts with "-".
std::optional<Arguments> parse(const std::vector<std::string>& args, const Settings& settings) {
  const std::vector<trainhost_option> flags = generate_flags(settings);
  Arguments parsed;
  std::vector<std::string> models;
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string& arg = args[i];
    if (arg == "--help" || arg == "-h") {
      print_help(flags);
      return std::nullopt;
    }
    if (!arg.starts_with("--")) {
      models.push_back(arg);
      continue;
    }
    const size_t equals = std::min(arg.find('='), arg.size());
    const std::string name = current_spelling(arg.substr(2, equals - 2));
    const auto flag = std::ranges::find(flags, name, &trainhost_option::name);
    if (flag == flags.end()) refuse_flag(name, flags);
    const bool takes_next =
        i + 1 < args.size() && (flag->type != TRAINHOST_TYPE_BOOL ||
                                value_from_text(args[i + 1], flag->type).is_boolean());
    std::string text = "true";
    if (equals < arg.size() || takes_next) {
      text = equals < arg.size() ? arg.substr(equals + 1) : args[++i];
    } else if (flag->type != TRAINHOST_TYPE_BOOL) {
      throw input_error("--{} needs a value: {}", name, flag->help);
    }
    if (settings.find(name) != nullptr && name != "seed") {  // which is not that of a run
      parsed.line.keys[name] = text;
    } else {
      parsed.for_plugin[name] =
          flag->type == TRAINHOST_TYPE_STRING ? Json(text) : value_from_text(text, flag->type);
    }
  }
  if (models.size() > 1) {
    throw input_error("\"{}\" is a second MODEL. Put a prompt of several words in quotes",
                      models[1]);
  }
  if (models.empty() || models[0].empty() || !parsed.for_plugin.contains("prompt"))
    throw input_error("a model and a prompt are needed: {}", usage);
  parsed.line.keys["model_name_or_path"] = models[0];
  return parsed;
}

}  // namespace

int generate(const std::vector<std::string>& args) {
  Settings settings;
  const std::optional<Arguments> arguments = parse(args, settings);
  if (!arguments) return 0;
  read_settings(arguments->line, settings);
  if (settings.hardware.bf16() && settings.hardware.fp16())
    settings.hardware.fp16.refuse("and bf16 are both set. Keep one of them");

  StoredModel model(settings, arguments->line);
  const ModelSource& source = model.source;
  const PluginObject<Generator> generator(model.plugins,
                                          {model.network.model(), model.device.where, source.config,
                                           source.generation_folder, source.tokenizer_file});
  const c10::NoGradGuard no_grad;
  const Autocast autocast(model.device);
  generator->print_continuation(arguments->for_plugin, [&] { model.load_weights(); });
  return 0;
}

}  // namespace trainhost

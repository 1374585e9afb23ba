// trainhost generate: a model without data or a run, for the plugin that continues a text.
#pragma once

#include <string>
#include <vector>

#include "host/config/settings.hpp"
#include "host/plugins/finder.hpp"

namespace trainhost {

/// The plugin's options, and then the keys of a run that apply. Valid as long as `settings`.
inline std::vector<trainhost_option> generate_flags(const Settings& settings) {
  const Library* library = Finder::provider("interface", "generator", {});
  if (library == nullptr) throw Error("a bundled plugin is missing. Install trainhost again");
  std::vector<trainhost_option> flags = library->options;
  for (const char* key : {"tokenizer_name", "model_revision", "cache_dir", "use_cpu", "bf16",
                          "fp16", "num_threads", "tuned_kernels", "log_level"}) {
    if (const Setting* setting = settings.find(key))
      flags.push_back({.type = setting->type, .name = key, .help = setting->help.c_str()});
  }
  return flags;
}

/// `args` are the words after "generate". Returns the exit code.
int generate(const std::vector<std::string>& args);

}  // namespace trainhost

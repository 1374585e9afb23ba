// What the model keys point to, brought to this machine.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "host/plugins/roster.hpp"

namespace trainhost {

struct ModelSource {
  InstanceSpec plugin;
  std::string type;
  std::string path;               ///< as in ModelContext
  Json config;                    ///< null if there is none
  std::filesystem::path weights;  ///< for the host to load; empty if there are none
  std::string tokenizer_dir;
  /// Tokenizer and generation files by name, saved with the model so that from_pretrained has them.
  std::map<std::string, std::string> companion_files;

  /// `own_weights` is the folder of this run's checkpoint or final model, or empty.
  static ModelSource resolve(const Settings& settings, Roster& roster, Services& services,
                             const std::filesystem::path& own_weights);
};

}  // namespace trainhost

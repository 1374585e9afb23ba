// What the model keys point to, brought to this machine.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "host/checkpoint/run_record.hpp"
#include "host/model/model_files.hpp"
#include "host/plugins/roster.hpp"

namespace trainhost {

struct ModelSource {
  InstanceSpec plugin;
  std::string type;
  std::string path;                     ///< as in ModelContext
  Json config;                          ///< null if there is none
  std::filesystem::path weights;        ///< for the host to load; empty if there are none
  std::filesystem::path first_weights;  ///< those that the run begins with, had it no checkpoint
  RunRecord own;                        ///< of this run's checkpoint or final model
  Json schema;  ///< of the data that `weights` were trained on; null if that is not known
  std::string tokenizer_dir;
  /// Tokenizer and generation files by name, saved with the model so that from_pretrained has them.
  Files companion_files;
  Json special_ids = Json::object();  ///< the tokenizer's, by their keys in a config
  std::pair<int64_t, int64_t>
      grown_vocabulary;  ///< its size before and after; 0 if it has not grown

  /// `own_weights` is the folder of this run's checkpoint or final model, or empty.
  static ModelSource resolve(const Settings& settings, Roster& roster, Services& services,
                             const std::filesystem::path& own_weights);
};

}  // namespace trainhost

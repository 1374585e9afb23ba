// A checkpoint or the final model as a W&B artifact, named as Trainer names it.
#pragma once

#include <string>
#include <vector>

#include "lib/http/file.hpp"
#include "plugins/callbacks/wandb/history.hpp"

namespace trainhost::wandb {

inline constexpr const char* artifact_type = "model";
inline constexpr const char* storage_policy = "wandb-storage-policy-v1";

struct Artifact {
  struct Part {
    uint64_t offset = 0;
    uint64_t size = 0;
    std::string md5;  ///< raw bytes
  };
  struct File {
    std::string name;
    std::string md5;  ///< base64
    uint64_t size = 0;
    std::vector<Part> parts;  ///< after `split_large_files`; none if it goes in one request
  };

  /// Reads every file in `source`.
  Artifact(const Json& run, const Record& record, const History& history, fs::path source,
           const std::stop_token& stop);

  /// Reads the files that need a multipart upload again, for their parts' hashes.
  void split_large_files(const std::stop_token& stop);

  fs::path folder;
  std::string name;
  std::vector<std::string> aliases;
  std::string metadata;  ///< JSON
  std::vector<File> files;
  std::string digest;
  std::string client_id;
  std::string sequence_client_id;
};

}  // namespace trainhost::wandb

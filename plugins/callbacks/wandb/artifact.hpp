// A checkpoint or the final model as a W&B artifact, named as Trainer names it.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "lib/http/digest.hpp"
#include "lib/http/file.hpp"
#include "lib/tracking/spool.hpp"
#include "plugins/callbacks/wandb/history.hpp"

namespace trainhost::wandb {

inline constexpr const char* artifact_type = "model";
inline constexpr const char* storage_policy = "wandb-storage-policy-v1";

inline constexpr size_t max_name_length = 128;
inline constexpr size_t client_id_length = 128;

// Those of W&B's own client.
inline constexpr uint64_t multipart_from_bytes = uint64_t{2} << 30;
inline constexpr uint64_t least_part_bytes = uint64_t{100} << 20;
inline constexpr uint64_t max_parts = 10'000;

inline std::string collection_name(const Json& run) {
  std::string name = "model-" + run.value("name", run.at("id").get<std::string>());
  std::ranges::replace_if(
      name,
      [](unsigned char byte) {
        return byte >= 0x80 || (std::isalnum(byte) == 0 && byte != '_' && byte != '.');
      },
      '-');
  return name.substr(0, max_name_length);
}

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
           const std::stop_token& stop)
      : folder(std::move(source)),
        name(collection_name(run)),
        client_id(random_hex(client_id_length)),
        sequence_client_id(random_hex(client_id_length)) {
    Json facts = Json::object();
    for (const auto& [key, value] : history.summary.items()) {
      if (value.is_number() && !key.starts_with('_')) facts[key] = value;
    }
    if (record.name == final_model_name) {
      facts["final_model"] = true;
      aliases = {"final_model", "latest"};
    } else {
      aliases = {"epoch_" + dump_json(std::round(record.epoch * 100) / 100),
                 fmt::format("checkpoint_global_step_{}", record.step), "latest"};
    }
    metadata = dump_json(facts);

    std::string listing = "wandb-artifact-manifest-v1\n";
    for (const fs::path& path : list_files(folder, /*recursive=*/true)) {
      const http::OpenFile file(path);
      files.push_back({path.lexically_relative(folder),
                       http::base64(http::digest("MD5", "", file.whole, stop)), file.whole.size});
      listing += fmt::format("{}:{}\n", files.back().name, files.back().md5);
    }
    digest = http::hex(http::digest("MD5", listing));
  }

  /// Reads the files that need a multipart upload again, for their parts' hashes.
  void split_large_files(const std::stop_token& stop) {
    for (File& file : files) {
      if (file.size < multipart_from_bytes || !file.parts.empty()) continue;
      const http::OpenFile source(folder / file.name);
      const uint64_t step = std::max(least_part_bytes, file.size / max_parts + 1);
      std::vector<Part> parts;
      for (uint64_t offset = 0; offset < file.size; offset += step) {
        const http::FileRange part = source.whole.part(offset, std::min(step, file.size - offset));
        parts.push_back({offset, part.size, http::digest("MD5", "", part, stop)});
      }
      file.parts = std::move(parts);
    }
  }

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

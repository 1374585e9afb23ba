// Text in and out of the run's model: what ext/inference.h offers beside forward. See object.hpp.
#pragma once

#include <span>
#include <trainhost/torch/model.hpp>

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost {

/// An Error has the status that ext/inference.h names.
class Generator {
 public:
  static constexpr const char* id = "generator";

  struct Request {
    Model& model;
    at::Device device;
    Json config;              ///< the model's
    fs::path model_folder;    ///< as ModelSource::generation_folder
    fs::path tokenizer_file;  ///< empty if there is none
  };

  virtual ~Generator() = default;

  [[nodiscard]] virtual std::vector<int64_t> encode(std::string_view text,
                                                    bool add_special_tokens) = 0;
  [[nodiscard]] virtual std::string decode(std::span<const int64_t> ids,
                                           bool skip_special_tokens) = 0;
  /// The new tokens. The caller has set grad mode and autocast. `seed` counts unless `options` has
  /// one.
  [[nodiscard]] virtual std::vector<int64_t> generate(std::span<const int64_t> prompt,
                                                      const Json& options, uint64_t seed) = 0;

  /// `trainhost generate`. `flags` holds those of the plugin's options that were given, the prompt
  /// among them. It calls `load_weights` once it has found them in order.
  virtual void print_continuation(Json flags, const std::function<void()>& load_weights) = 0;
};

}  // namespace trainhost

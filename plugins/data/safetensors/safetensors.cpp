// The data plugin for .safetensors files.
#include <algorithm>

#include "plugins/data/safetensors/columns.hpp"
#include "support/files.hpp"

namespace trainhost::safetensors {
namespace {

TokenLimits read_limits(const Value& config) {
  const auto limit = [&](const char* key) {
    return config[key].type() == TRAINHOST_TYPE_INT ? config[key].integer() : 0;
  };
  // Scaled RoPE stretches the length that the model was first trained for.
  double stretch = 1;
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const Value factor = config[key]["factor"];
    if (factor.is_set()) stretch = std::max(stretch, factor.number());
  }
  const auto positions =
      static_cast<double>(std::max(limit("max_position_embeddings"), limit("n_positions")));
  return {limit("vocab_size"), limit("type_vocab_size"),
          static_cast<int64_t>(std::clamp<double>(positions * stretch, 0, INT32_MAX))};
}

struct SafetensorsPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Dataset> open(const trainhost_data_request& raw) const {
    const auto file = std::make_shared<const MappedFile>(raw.path);
    return read_table(file->bytes(), tables::make_request(host, raw),
                      read_limits(host.model_config()), file);
  }

  static const void* extension(std::string_view id) {
    return data_extension<SafetensorsPlugin>(id);
  }
};

}  // namespace
}  // namespace trainhost::safetensors

TRAINHOST_PLUGIN(trainhost::safetensors::SafetensorsPlugin,
                 {.id = "safetensors",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads a .safetensors file whose tensors are the columns",
                  .provides = "data:*.safetensors",
                  .options = {trainhost::tables::classes_option}})

// The data plugin for .safetensors files.
#include "lib/tables/data_file.hpp"
#include "plugins/data/safetensors/columns.hpp"

namespace trainhost::safetensors {
namespace {

struct SafetensorsPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Dataset> open(const trainhost_data_request& raw) const {
    return open_watched([&](DataFiles& files) {
      const std::shared_ptr<DataFile> file = files.map(raw.path);
      return read_table(file->bytes(), tables::make_request(host, raw), ModelLimits::of(host),
                        file);
    });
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

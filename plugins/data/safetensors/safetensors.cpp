// The data plugin for .safetensors files.
#include "lib/rows/data_file.hpp"
#include "lib/tasks/encoders/arrays.hpp"
#include "plugins/data/safetensors/parser.hpp"

namespace trainhost::safetensors {
namespace {

struct SafetensorsPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Dataset> open(const trainhost_data_request& raw) const {
    return open_watched([&](DataFiles& files) {
      const std::shared_ptr<DataFile> file = files.map(raw.path);
      return tasks::encode_named_arrays(parse(file->bytes(), raw.path, file),
                                        tasks::make_request(host, raw));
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
                  .options = {trainhost::tasks::classes_option}})

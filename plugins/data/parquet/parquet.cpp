// Parquet files, whose rows mean what they would in JSON Lines.
#include <fmt/format.h>
#include <parquet/exception.h>

#include <trainhost/data.hpp>

#include "lib/tasks/reader.hpp"
#include "parquet_rows.hpp"

namespace trainhost {
namespace {

struct Parquet {
  Host host;
  tasks::Reader reader{host};

  std::unique_ptr<Dataset> open(const trainhost_data_request& request) {
    try {
      return reader.open(request, [&](auto&...) { return rows::open_parquet_rows(request.path); });
    } catch (const parquet::ParquetException& error) {  // most come back as a Status, not all
      throw InputError(
          fmt::format("{} cannot be read as Parquet ({:.300}). Copy or download it again",
                      request.path, error.what()));
    }
  }

  static const void* extension(std::string_view id) { return data_extension<Parquet>(id); }
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::Parquet,
                 {.id = "parquet",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads numbers, lists and text from Parquet files",
                  .provides = "data:*.parquet",
                  .options = trainhost::tasks::Reader::options()})

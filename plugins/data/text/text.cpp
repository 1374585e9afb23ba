// Plain text and JSON Lines.
#include <trainhost/data.hpp>

#include "base/text.hpp"
#include "lib/tasks/reader.hpp"
#include "plugins/data/text/line_sources.hpp"

namespace trainhost {
namespace {

struct Text {
  Host host;
  tasks::Reader reader{host};

  std::unique_ptr<Dataset> open(const trainhost_data_request& request) {
    fs::path name = to_lower(request.path);
    if (name.extension() == ".gz") name.replace_extension();
    if (const fs::path type = name.extension();
        type == ".jsonl" || type == ".ndjson" || type == ".json") {
      return reader.open(
          request, [](const DataFile& file, auto&) { return rows::open_json_rows(file.path()); });
    }
    const Value setting = host.argument("keep_linebreaks");
    const bool keeps = !setting.is_set() || setting.boolean();
    return reader.open(
        request,
        [&](const DataFile& file, auto&) { return rows::open_text_lines(file.path(), keeps); },
        keeps);
  }

  static const void* extension(std::string_view id) { return data_extension<Text>(id); }
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::Text,
                 {.id = "text",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads plain text and JSON Lines, and tokenizes them",
                  .provides = "data:*.txt data:*.jsonl data:*.ndjson data:*.json data:*.txt.gz "
                              "data:*.jsonl.gz data:*.json.gz",
                  .options = trainhost::tasks::Reader::options()})

// What a remote store can hand the uploader: its two documents.
#include "plugins/callbacks/uploader/index.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;
using namespace trainhost::uploader;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  accept_or_refuse(data, size, [](std::string_view text) {
    const std::string written = Index::parse(text, "file").text();
    require(Index::parse(written, "file").text() == written, "an index reads back");
  });
  return accept_or_refuse(data, size,
                          [](std::string_view text) { Unfinished::parse(text, "file"); });
}

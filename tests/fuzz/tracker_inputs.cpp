// What the trackers read: spooled records, credential files, and W&B's JSON with bare NaN.
// Libraries: curl crypto png
#include "lib/tracking/setting.hpp"
#include "plugins/callbacks/mlflow/limits.hpp"
#include "plugins/callbacks/wandb/history.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace trainhost;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return accept_or_refuse(data, size, [](std::string_view text) {
    if (const auto record = decode_record(text)) {
      for (const Json& row : wandb::History().add({&*record, 1}, 0).rows) {
        require(wandb::parse_with_bare_nan(wandb::dump_with_bare_nan(row)) == row,
                "a row reads back");
      }
    }
    wandb::parse_with_bare_nan(text);
    netrc_password(text, "host");
    ini_value(text, "comet", "api_key");
    const std::string key = mlflow::valid_key(text);
    require(mlflow::valid_key(key) == key, "a valid key stays as it is");
  });
}

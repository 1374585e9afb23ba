// The host's side of ext/fetch.h.
#pragma once

#include <trainhost/ext/fetch.h>

#include <filesystem>
#include <optional>
#include <string>

#include "host/plugins/instance.hpp"

namespace trainhost {

inline const trainhost_fetch_ext* fetch_extension(const Instance& instance) {
  return instance.library().extension<trainhost_fetch_ext>(
      TRAINHOST_EXT_FETCH, TRAINHOST_SIZE_THROUGH(trainhost_fetch_ext, fetch));
}

/// The local folder, or nullopt if the location holds nothing; instance.error then says more.
inline std::optional<std::filesystem::path> fetch(Instance& instance, uint32_t what,
                                                  const std::string& location,
                                                  const std::string& directory = "",
                                                  const std::string& local_checkpoint = "") {
  const trainhost_fetch_ext* table = fetch_extension(instance);
  if (table == nullptr) instance.refuse_missing(TRAINHOST_EXT_FETCH);
  const trainhost_fetch_request request{TRAINHOST_FETCH_REQUEST_STRUCT_SIZE, what, location.c_str(),
                                        directory.c_str(), local_checkpoint.c_str()};
  const char* folder = nullptr;
  instance.call("fetch", [&] {
    const trainhost_status status = table->fetch(instance.self(), &request, &folder);
    if (status != TRAINHOST_NOT_FOUND) return status;
    folder = nullptr;
    return trainhost_status{TRAINHOST_OK};
  });
  return folder == nullptr ? std::nullopt : std::optional<std::filesystem::path>(folder);
}

}  // namespace trainhost

// Keeps converted files between runs, and between the processes of one run.
#pragma once

#include <functional>
#include <memory>
#include <trainhost/plugin.hpp>

#include "lib/rows/store.hpp"

namespace trainhost::rows {

/// Makes a store in the given folder, or with none in memory, and gives it this key.
using BuildStore =
    std::function<std::unique_ptr<Store>(const std::optional<fs::path>& folder, const Json& key)>;

/// The store of `data` under `settings`: the cached one if the file has not changed since, or else
/// a new one, which takes its place.
std::unique_ptr<Store> cached_store(const Host& host, const DataFile& data, const Json& settings,
                                    const BuildStore& build);

/// A file's size and CRC-32C; null if there is no such file.
Json content_mark(const fs::path& file);

}  // namespace trainhost::rows

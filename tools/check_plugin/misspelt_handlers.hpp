// Finds functions that plugin.hpp would have bound, had their names been spelt right.
// trainhost_add_plugin has the same rule, in sdk/cmake/TrainhostCheckHandlers.cmake.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace trainhost {

/// A line for each function in these sources, and in the headers that they include in quotes, that
/// looks like a handler, save_state or load_state, has another name, and is used nowhere.
std::vector<std::string> misspelt_handlers(std::vector<std::filesystem::path> sources);

/// "on_init_end" and the others, in the order of their events, and then "on_event".
std::vector<std::string> handler_names();

}  // namespace trainhost

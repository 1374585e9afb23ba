// The extensions that bundled plugins provide, for the mock run. Through them a plugin reaches only
// a server that the user named with --set: its default address may be a real service.
#pragma once

#include <trainhost/plugin.h>

#include <string>
#include <vector>

namespace trainhost {

/// Holds for the whole process. Call it before the plugin has any thread.
void allow_addresses_in(const std::vector<std::string>& assignments);

/// Null if no bundled plugin provides it.
const void* provided_extension(const char* id);

/// Whether a request or a tracker's log was kept from a server.
bool anything_was_held_back();

}  // namespace trainhost

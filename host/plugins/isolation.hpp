// Libraries that only child processes load. The bundled plugin "isolator" does the work.
#pragma once

#include <string>

#include "host/plugins/library.hpp"

namespace trainhost {

/// The file that a reference to a plugin names: "a.py" for "a.py:Class", and "a.so" for itself.
/// Empty if it has neither suffix.
std::string file_part(const std::string& reference);

/// Whether it is FILE.py[:Class] or MODULE:Class.
bool names_python(const std::string& reference);

/// Asks a child process for the descriptor, once for each library or class. Throws InputError.
const Library& load_isolated(const std::string& reference);

}  // namespace trainhost

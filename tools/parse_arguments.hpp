#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <string>
#include <trainhost/cpp/error.hpp>
#include <vector>

namespace trainhost {

/// Returns false after printing the help. Throws InputError for bad usage.
inline bool parse_arguments(CLI::App& app, const std::vector<std::string>& args) {
  try {
    app.parse(std::vector(args.rbegin(), args.rend()));
    return true;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}. See {} --help", error.what(), app.get_name()));
  }
}

}  // namespace trainhost

// The plugin that check-plugin examines, and the settings to run it with.
#pragma once

#include <filesystem>
#include <string>
#include <trainhost/cpp/error.hpp>
#include <vector>

#include "base/json.hpp"
#include "host/plugins/library.hpp"

namespace trainhost {

struct CheckRequest {
  std::string library;
  std::vector<std::string> options;    ///< OPTION=VALUE
  std::vector<std::string> arguments;  ///< KEY=VALUE
  std::vector<std::string> sources;
  std::string data_file;
  bool language_model = false;
  std::string only;
  bool in_process = false;
  double timeout_seconds = 60;
};

/// A failure after which no other check could tell anything more.
struct FatalFailure : Error {
  using Error::Error;
};

struct PluginUnderTest {
  CheckRequest request;               ///< with absolute paths
  std::filesystem::path working_dir;  ///< where the command was typed
  mutable std::string remark;  ///< what a check that passes shows in place of its description

  /// Throws FatalFailure if the host would refuse it.
  [[nodiscard]] const Library& library() const;

  /// Every declared option. Both throw InputError for a fault in the command line.
  [[nodiscard]] Json options() const;
  /// Every key of a run that logs, evaluates and saves by steps.
  [[nodiscard]] Json arguments() const;
};

}  // namespace trainhost

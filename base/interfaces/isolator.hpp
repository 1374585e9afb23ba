// Callbacks in processes of their own, as the host sees them. See docs/isolation.md.
#pragma once

#include <trainhost/plugin.h>

#include <memory>
#include <string>

namespace trainhost {

/// The `self` of an isolated instance.
class Proxy {
 public:
  virtual ~Proxy() = default;

  /// Starts a process, and calls create in it. After a death it can be called again.
  virtual trainhost_status start() = 0;
  /// False once a call has failed because the process died or was killed.
  [[nodiscard]] virtual bool is_alive() const = 0;
};

/// A plugin that only child processes load.
class IsolatedLibrary {
 public:
  struct Request {
    const trainhost_host* host;
    double timeout;  ///< seconds for one call; 0 for no limit
    /// The file of the bundled plugin that provides an extension, or "".
    std::string (*find_provider)(const std::string& extension_id);
  };

  virtual ~IsolatedLibrary() = default;

  /// Its handlers and its destroy take a Proxy. The next two stand for create and get_extension.
  [[nodiscard]] virtual const trainhost_plugin& descriptor() const = 0;
  [[nodiscard]] virtual std::unique_ptr<Proxy> make_proxy(const Request& request) = 0;
  [[nodiscard]] virtual const void* extension(const char* id) const = 0;

  /// Ends the process that gave the descriptor, which otherwise waits to serve the first instance.
  virtual void drop_spare_process() = 0;
};

struct IsolatorExtension {
  static constexpr const char* id = "isolator";

  uint32_t struct_size;
  /// `reference` is the path of a library, or else FILE.py[:Class] or MODULE:Class. Throws Error.
  std::unique_ptr<IsolatedLibrary> (*open)(const std::string& reference, bool is_python);
};

}  // namespace trainhost

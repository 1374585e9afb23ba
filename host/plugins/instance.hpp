// One instance of a plugin, from create to destroy.
#pragma once

#include <trainhost/plugin.h>

#include <array>
#include <string>
#include <trainhost/cpp/error.hpp>

#include "host/plugins/host_context.hpp"
#include "host/plugins/library.hpp"
#include "host/plugins/signals.hpp"

namespace trainhost {

class Proxy;

enum class OnError : uint8_t { fail, warn, disable };

/// An instance that is yet to be made.
struct InstanceSpec {
  std::string name;
  const Library* library = nullptr;
  Json options;  ///< resolved
  OnError on_error = OnError::fail;
  bool is_from_folder = false;  ///< so it ends when its file is removed
  double timeout = 0;           ///< of an isolated one: seconds for each call, or 0 for no limit

  /// What may be shown and saved.
  [[nodiscard]] Json public_options() const;
};

class Instance {
 public:
  /// Calls create. Throws what `call` does.
  Instance(InstanceSpec spec, HostContext& context);
  ~Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  static Instance& of(const trainhost_host* host) {
    return *static_cast<Instance*>(host->host_data);
  }

  [[nodiscard]] const InstanceSpec& spec() const { return spec_; }
  [[nodiscard]] const std::string& name() const { return spec_.name; }
  [[nodiscard]] const Library& library() const { return *spec_.library; }
  [[nodiscard]] void* self() const { return self_; }
  [[nodiscard]] HostContext& context() const { return *context_; }
  [[nodiscard]] const ValueTree& options() const { return options_; }

  /// Runs `body`, which calls the plugin and returns its status. An exception that escapes a faulty
  /// plugin becomes TRAINHOST_ERROR.
  template <class Body>
  trainhost_status try_call(const char* activity, Body&& body) {
    const signals::Calling calling(table_.instance_name, activity);
    error_.clear();
    try {
      return body();
    } catch (...) {
      return note_exception();
    }
  }

  /// Like `try_call`, but a failure throws an Error with the plugin's status, name and message.
  template <class Body>
  void call(const char* activity, Body&& body) {
    const trainhost_status status = try_call(activity, body);
    if (status != TRAINHOST_OK) throw Error(name() + ": " + error(activity), status);
  }

  /// Whether it is isolated, and its process has died.
  [[nodiscard]] bool is_dead() const { return proxy_ != nullptr && !is_proxy_alive(); }
  /// Calls create again, in a new process.
  trainhost_status restart();

  /// The extension that the instance was picked for.
  template <class Table>
  [[nodiscard]] const Table& require(const char* id, uint32_t least_size) const {
    const auto* table = library().extension<Table>(id, least_size);
    if (table == nullptr) refuse_missing(id);
    return *table;
  }
  [[noreturn]] void refuse_missing(const std::string& what) const;

  /// Sets the error message and returns `status`.
  trainhost_status fail(trainhost_status status, std::string message);
  [[nodiscard]] std::string error(const char* activity) const;
  /// For host functions: false, with a message printed, on any thread but the training one.
  [[nodiscard]] bool is_on_training_thread(const char* function) const;

  std::array<trainhost_handler, TRAINHOST_EVENT_COUNT> handlers{};

 private:
  trainhost_status note_exception();
  [[nodiscard]] bool is_proxy_alive() const;

  InstanceSpec spec_;
  HostContext* context_;
  ValueTree options_;
  trainhost_host table_;
  void* self_ = &table_;
  Proxy* proxy_ = nullptr;  ///< `self_` of an isolated one
  std::string error_;
};

/// The functions and extensions that plugins call; the instance's own fields are left empty.
trainhost_host make_host_table();

}  // namespace trainhost

// The frame of every function that a plugin calls in the host.
#pragma once

#include <exception>
#include <trainhost/cpp/error.hpp>

#include "host/plugins/instance.hpp"

namespace trainhost {

/// Runs `body(Instance&)` if this is the training thread. No exception goes back to the plugin: it
/// becomes the status and the instance's error message.
template <class Body>
trainhost_status serve(const trainhost_host* host, const char* function, Body&& body) noexcept {
  Instance& caller = Instance::of(host);
  try {
    if (!caller.is_on_training_thread(function)) return TRAINHOST_WRONG_THREAD;
    body(caller);
    return TRAINHOST_OK;
  } catch (const Error& error) {
    return caller.fail(error.status(), std::string(function) + ": " + error.what());
  } catch (const std::exception& error) {
    const std::string text = error.what();
    return caller.fail(TRAINHOST_ERROR,
                       std::string(function) + ": " + text.substr(0, text.find('\n')));
  }
}

/// Throws unless the caller may add a metric, or media, of this name to the log now.
void check_may_log(const Instance& caller, std::string_view name, bool is_media);

/// What a plugin passed as a pointer; null fails the call.
template <class T>
T* required(T* pointer) {
  if (pointer == nullptr) throw Error("an argument is NULL");
  return pointer;
}

}  // namespace trainhost

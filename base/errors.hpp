// Errors with formatted messages.
#pragma once

#include <fmt/format.h>

#include <trainhost/cpp/error.hpp>

namespace trainhost {

template <class... Args>
[[nodiscard]] InputError input_error(fmt::format_string<Args...> format, Args&&... args) {
  return InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// An exception's message without LibTorch's backtrace.
inline std::string message_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    return "out of memory. Lower the batch size, or set gradient_checkpointing";
  const std::string text = error.what();
  return text.substr(0, text.find("\nException raised from"));
}

}  // namespace trainhost

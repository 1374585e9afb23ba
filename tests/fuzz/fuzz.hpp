// What fuzz targets share. tests/checks/fuzz.py builds and runs them.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <trainhost/cpp/error.hpp>

/// Stops the fuzzer unless a property holds.
inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "it does not hold that %s\n", property);
  std::abort();
}

/// Gives `parse` the input. An InputError is a proper answer, and any other exception is a fault.
template <class Parse>
int accept_or_refuse(const uint8_t* data, size_t size, Parse parse) {
  try {
    parse(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const trainhost::InputError& error) {
    require(*error.what() != '\0', "a refusal says why");
  }
  return 0;
}

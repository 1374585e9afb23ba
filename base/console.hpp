// The terminal. Status lines, such as progress bars, stay below everything that is written here.
// Thread-safe.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace trainhost::console {

void print(std::string_view line, std::FILE* stream = stdout);

void disable_status_lines();

/// As in ext/console.h.
uint32_t width();
bool has_color();
void set_status(const void* owner, std::string lines);

}  // namespace trainhost::console

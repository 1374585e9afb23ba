// Renders a chat template as transformers does, or throws an InputError that names the line and
// what is wrong or not supported.
#pragma once

#include <ctime>

#include "lib/jinja/syntax.hpp"

namespace trainhost::jinja {

/// Offsets of bytes.
struct Span {
  size_t begin = 0, end = 0;
};

struct Rendering {
  std::string text;
  std::vector<Span> generated;  ///< what its {% generation %} blocks wrote
};

/// Threads may share one.
class Template {
 public:
  static constexpr int64_t default_steps = 50'000'000;

  explicit Template(std::string_view source);

  /// `variables` is an object. `now` is the time for strftime_now.
  [[nodiscard]] Rendering render(const nlohmann::ordered_json& variables, std::time_t now,
                                 int64_t max_steps = default_steps) const;
  [[nodiscard]] bool marks_generation() const { return marks_generation_; }

 private:
  Node root_;
  bool marks_generation_ = false;
};

}  // namespace trainhost::jinja

// Whether inputs have sizes that the exported graph is valid for.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "expression.hpp"
#include "program.hpp"

namespace trainhost::pt2 {
namespace {

/// A dynamic axis is `factor * symbol + offset`; torch.export.Dim allows nothing else.
struct Line {
  std::string symbol;
  int64_t factor = 1;
  int64_t offset = 0;
};

std::optional<Line> as_line(const std::string& expression) {
  Line line;
  bool has_two_symbols = false;
  const auto at = [&](int64_t value) {
    return evaluate_expression(expression, [&](std::string_view name) {
      has_two_symbols |= !line.symbol.empty() && line.symbol != name;
      line.symbol = name;
      return std::optional(value);
    });
  };
  const auto at_zero = at(0);
  const auto at_one = at(1);
  constexpr int64_t limit = int64_t{1} << 40;
  if (!at_zero || !at_one || has_two_symbols) return std::nullopt;
  if (*at_zero < -limit || *at_one > limit || *at_one <= *at_zero) return std::nullopt;
  line.offset = *at_zero;
  line.factor = *at_one - *at_zero;
  return line;
}

/// What the axis must be, if `size` is not that. `symbols` has the values that earlier axes gave.
std::optional<std::string> check_axis(const Program& program, const Axis& axis, int64_t size,
                                      std::map<std::string, int64_t>& symbols) {
  if (axis.expression.empty()) {
    return size == axis.size ? std::nullopt : std::optional(fmt::format("exactly {}", axis.size));
  }
  const std::optional<Line> line = as_line(axis.expression);
  if (!line) return std::nullopt;
  if ((size - line->offset) % line->factor != 0) {
    return fmt::format("a multiple of {}{}", line->factor,
                       line->offset == 0 ? "" : fmt::format(" plus {}", line->offset));
  }
  const int64_t value = (size - line->offset) / line->factor;
  const auto size_for = [&](int64_t symbol) {
    return (static_cast<double>(symbol) * line->factor) + line->offset;
  };
  if (const int64_t bound = symbols.emplace(line->symbol, value).first->second; bound != value) {
    return fmt::format("{}, to match an earlier axis", size_for(bound));
  }
  const auto range = program.ranges.find(line->symbol);
  if (range == program.ranges.end()) return std::nullopt;
  const auto [min, max] = range->second;
  if (value > max) return fmt::format("at most {}", size_for(max));
  // Export assumes 2 or more of every dynamic size, and PyTorch runs such a graph on 1 as well.
  if (value < min && min > 2) return fmt::format("at least {}", size_for(min));
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_misfit(const Program& program, const std::vector<Shape>& shapes) {
  std::map<std::string, int64_t> symbols;
  std::map<std::string, int64_t, std::less<>> sizes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Input& input = program.inputs[i];
    const Shape& shape = shapes[i];
    if (shape.size() != input.axes.size()) {
      Shape example;
      for (const Axis& axis : input.axes) example.push_back(axis.size);
      return fmt::format("{} has the shape {}, and was exported with {}", input.name, shape,
                         example);
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const auto demand = check_axis(program, input.axes[axis], shape[axis], symbols)) {
        return fmt::format("{} has the shape {}, and the export needs axis {} to be {}", input.name,
                           shape, axis, *demand);
      }
      // For the same reason, guards say nothing of a dynamic size of 1.
      if (shape[axis] < 2 && !input.axes[axis].expression.empty()) continue;
      sizes[fmt::format("{}.size()[{}]", input.source, axis)] = shape[axis];
    }
  }
  const Lookup lookup = [&](std::string_view name) {
    const auto size = sizes.find(name);
    return size == sizes.end() ? std::nullopt : std::optional(size->second);
  };
  for (const std::string& guard : program.guards) {
    if (evaluate_expression(guard, lookup) != 0) continue;
    return fmt::format("the inputs have the shapes {}, and the export holds only if {}",
                       fmt::join(shapes, ", "), guard);
  }
  return std::nullopt;
}

}  // namespace trainhost::pt2

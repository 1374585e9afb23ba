#include "expression.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace trainhost::pt2 {
namespace {

using Number = std::optional<int64_t>;

constexpr int max_depth = 64;

struct BinaryOperator {
  std::string_view sign;
  int precedence;
};
// A longer sign comes before any that it starts with.
constexpr std::array<BinaryOperator, 13> binary_operators{{{"or ", 1},
                                                           {"and ", 2},
                                                           {"==", 4},
                                                           {"!=", 4},
                                                           {"<=", 4},
                                                           {">=", 4},
                                                           {"<", 4},
                                                           {">", 4},
                                                           {"+", 5},
                                                           {"-", 5},
                                                           {"//", 6},
                                                           {"%", 6},
                                                           {"*", 6}}};
constexpr int not_precedence = 3;
constexpr int sign_precedence = 7;

Number apply(std::string_view sign, Number left, Number right) {
  if (!left || !right) return std::nullopt;
  const int64_t a = *left;
  const int64_t b = *right;
  int64_t result = 0;
  if (sign == "+") return __builtin_add_overflow(a, b, &result) ? Number() : result;
  if (sign == "-") return __builtin_sub_overflow(a, b, &result) ? Number() : result;
  if (sign == "*") return __builtin_mul_overflow(a, b, &result) ? Number() : result;
  if (sign == "//") return floor_divide(a, b);
  if (sign == "%") return floor_remainder(a, b);
  if (sign == "min") return std::min(a, b);
  if (sign == "max") return std::max(a, b);
  if (sign == "or ") return a != 0 || b != 0;
  if (sign == "and ") return a != 0 && b != 0;
  if (sign == "!=") return a != b;
  return a == b ? sign.ends_with('=') : sign.starts_with(a < b ? '<' : '>');
}

class Reader {
 public:
  Reader(std::string_view text, const Lookup& lookup) : rest_(text), lookup_(&lookup) {}

  Number read_all() {
    const Number value = read(0, 0);
    return rest_.empty() ? value : std::nullopt;
  }

 private:
  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  /// The text before `end`, which is consumed as well.
  std::string_view take_until(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(std::min(rest_.size(), text.size() + 1));
    return text;
  }

  Number read(int least_precedence, int depth) {
    if (depth > max_depth) return std::nullopt;
    Number value = read_operand(depth + 1);
    while (value) {
      const auto next = std::ranges::find_if(binary_operators, [&](const BinaryOperator& each) {
        return each.precedence >= least_precedence && take(each.sign);
      });
      if (next == binary_operators.end()) break;
      value = apply(next->sign, value, read(next->precedence + 1, depth + 1));
    }
    return value;
  }

  Number read_operand(int depth) {
    if (take("not ")) return apply("==", 0, read(not_precedence, depth));
    if (take("-")) return apply("-", 0, read(sign_precedence, depth));
    if (take("(") || take("Integer(")) {
      const Number value = read(0, depth);
      return take(")") ? value : std::nullopt;
    }
    if (take("Add(")) return fold("+", depth);
    if (take("Mul(")) return fold("*", depth);
    if (take("min(")) return fold("min", depth);
    if (take("max(")) return fold("max", depth);
    if (take("Symbol('")) {
      const std::string_view name = take_until('\'');
      take_until(')');
      return (*lookup_)(name);
    }
    if (rest_.starts_with("L[")) return read_size();
    int64_t literal = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), literal);
    rest_.remove_prefix(end - rest_.data());
    return error == std::errc() ? Number(literal) : std::nullopt;
  }

  Number read_size() {
    const size_t end = rest_.find(']', rest_.find(".size()["));
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view name = rest_.substr(0, end + 1);
    rest_.remove_prefix(name.size());
    return (*lookup_)(name);
  }

  Number fold(std::string_view sign, int depth) {
    Number value = read(0, depth);
    while (value && take(",")) value = apply(sign, value, read(0, depth));
    return take(")") ? value : std::nullopt;
  }

  std::string_view rest_;
  const Lookup* lookup_;
};

}  // namespace

std::optional<int64_t> evaluate_expression(std::string_view text, const Lookup& lookup) {
  return Reader(text, lookup).read_all();
}

std::optional<int64_t> floor_divide(int64_t a, int64_t b) {
  if (b == 0 || (a == INT64_MIN && b == -1)) return std::nullopt;
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::optional<int64_t> floor_remainder(int64_t a, int64_t b) {
  if (!floor_divide(a, b)) return std::nullopt;
  return (a % b) + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

}  // namespace trainhost::pt2

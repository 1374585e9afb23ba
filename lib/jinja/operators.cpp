#include <algorithm>
#include <cmath>

#include "lib/jinja/builtins.hpp"
#include "lib/jinja/printing.hpp"
#include "lib/jinja/strings.hpp"

namespace trainhost::jinja {
namespace {

using Kind = Value::Kind;

Value whole_arithmetic(std::string_view name, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (name == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (name == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (name == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else {
    overflows = left == INT64_MIN;
    // Python rounds down, not towards 0.
    const bool is_below = !overflows && left % right != 0 && (left < 0) != (right < 0);
    if (!overflows)
      result = name == "//" ? left / right - is_below : left % right + is_below * right;
  }
  if (overflows) unsupported("whole numbers of more than 63 bits");
  return result;
}

Value arithmetic(std::string_view name, const Value& left, const Value& right) {
  const double a = left.number(), b = right.number();
  if (name == "**") unsupported("the operator **");
  if (b == 0 && (name == "/" || name == "//" || name == "%")) throw InputError("division by zero");
  if (name == "/") return a / b;
  if (left.is_integer() && right.is_integer())
    return whole_arithmetic(name, left.integer(), right.integer());
  if (name == "//" || name == "%") unsupported(fmt::format("{} on fractions", name));
  return name == "+" ? a + b : name == "-" ? a - b : a * b;
}

Value joined(const Value& left, const Value& right) {
  if (left.is_markup() || right.is_markup()) {
    const auto escaped = [](const Value& each) {
      return each.is_markup() ? each.text() : escape_markup(each.text());
    };
    return {escaped(left) + escaped(right), true};
  }
  if (left.is_text()) return left.text() + right.text();
  if (!right.is(left.collection()->kind)) right.refuse("a list");
  std::vector<Value> items = left.items();
  std::ranges::copy(right.collection()->items, std::back_inserter(items));
  return {left.collection()->kind, std::move(items)};
}

Value repeated(const Value& value, int64_t count) {
  check_size(static_cast<double>(count) * (value.size() - (value.is_text() ? 15 : 0)));
  std::string text;
  std::vector<Value> items;
  for (int64_t i = 0; i < count; ++i) {
    if (value.is_text()) {
      text += value.text();
    } else {
      std::ranges::copy(value.collection()->items, std::back_inserter(items));
    }
  }
  if (value.is_text()) return {std::move(text), value.is_markup()};
  return {value.collection()->kind, std::move(items)};
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_text()) return whole.text().find(part.text()) != std::string::npos;
  if (whole.is(Kind::dict) && (part.is(Kind::list) || part.is(Kind::dict))) part.refuse("a key");
  if (whole.is(Kind::dict)) return whole.find(part) != nullptr;
  const std::vector<Value> items = whole.items();
  return std::ranges::find(items, part) != items.end();
}

}  // namespace

Value apply_operator(std::string_view name, const Value& left, const Value& right) {
  if (name == "~") return to_text(left) + to_text(right);
  if (name == "==" || name == "!=") return (left == right) == (name == "==");
  if (name == "in" || name == "not in") return contains(right, left) == (name == "in");
  if (name[0] == '<' || name[0] == '>')
    return (name[0] == '<' ? left < right : right < left) || (name.size() == 2 && left == right);
  const auto is_repeatable = [](const Value& each) { return each.is_text() || each.is_sequence(); };
  if (name == "+" && is_repeatable(left)) return joined(left, right);
  if (name == "*" && is_repeatable(left)) return repeated(left, right.integer());
  if (name == "*" && is_repeatable(right)) return repeated(right, left.integer());
  if (name == "%" && left.is_text()) unsupported("formatting text with %");
  return arithmetic(name, left, right);
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_text() && !object.is_sequence()) object.refuse("a list");
  const int64_t length = object.length();
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw InputError("a slice has the step 0");
  const int64_t low = stride < 0 ? -1 : 0, high = length + low;
  const auto place = [&](const Value& given, int64_t fallback) {
    if (given.is_none()) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? length : 0), low, high);
  };
  const int64_t end = place(stop, stride < 0 ? low : high);
  const auto letters = object.is_text() ? characters(object.text()) : characters("");
  std::string text;
  std::vector<Value> items;
  for (int64_t i = place(start, stride < 0 ? high : low); stride < 0 ? i > end : i < end;
       i += stride) {
    if (object.is_text()) {
      text += letters[i];
    } else {
      items.push_back(object.collection()->items[i]);
    }
  }
  if (object.is_text()) return {std::move(text), object.is_markup()};
  return {object.collection()->kind, std::move(items)};
}

}  // namespace trainhost::jinja

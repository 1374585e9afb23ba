#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "lib/jinja/builtins.hpp"
#include "lib/jinja/printing.hpp"
#include "lib/jinja/strings.hpp"

namespace trainhost::jinja {
namespace {

using Kind = Value::Kind;
using Values = std::vector<Value>;

/// `path` is a filter's attribute, such as "function.name"; none for the value itself.
Value follow(Value value, const Value& path) {
  if (path.is_none()) return value;
  if (!path.is_text()) return item(value, path);
  for (const std::string_view part : split_text(path.text(), ".", -1)) {
    int64_t index = 0;
    const auto [end, error] = std::from_chars(part.begin(), part.end(), index);
    const bool is_index = error == std::errc() && end == part.end() && index >= 0;
    value = is_index ? item(value, index) : item(value, part);
  }
  return value;
}

Value sort_key(const Value& value, const Value& path, const Value& is_case_sensitive) {
  if (path.is_text() && path.text().find(',') != std::string::npos)
    unsupported("sorting by several attributes");
  const Value key = follow(value, path);
  return key.is_text() && !is_case_sensitive.is_true() ? Value(lower_case(key.text())) : key;
}

Value sorted(const Values& items, const Value& path, const Value& is_case_sensitive, bool reverse) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& each : items) keyed.emplace_back(sort_key(each, path, is_case_sensitive), each);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return !(a.first == b.first) && (reverse ? b.first < a.first : a.first < b.first);
  });
  Values result;
  for (const auto& [key, each] : keyed) result.push_back(each);
  return {Kind::list, std::move(result)};
}

/// select, reject, selectattr and rejectattr
Value selected(const std::string& name, const Value& value, Arguments arguments) {
  const auto take = [&]() -> Value {
    if (arguments.positional.empty()) return nullptr;
    const Value first = arguments.positional.front();
    arguments.positional.erase(arguments.positional.begin());
    return first;
  };
  const Value path = name.ends_with("attr") ? take() : nullptr;
  const Value test = take();
  Values kept;
  for (const Value& each : value.is_true() ? value.items() : Values()) {
    const Value tested = follow(each, path);
    const bool passes =
        test.is_none() ? tested.is_true() : apply_test(test.text(), tested, arguments);
    if (passes == name.starts_with("select")) kept.push_back(each);
  }
  return {Kind::generator, std::move(kept)};
}

Value mapped(const Value& value, Arguments arguments) {
  Values items = value.is_true() ? value.items() : Values();
  if (arguments.positional.empty()) {
    const Values given = arguments.bind({{"attribute", {}}, {"default", nullptr}});
    for (Value& each : items) {
      each = follow(each, given[0]);
      if (each.is_undefined() && !given[1].is_none()) each = given[1];
    }
    return {Kind::generator, std::move(items)};
  }
  const std::string filter = arguments.positional.front().text();
  if (filter == "map") unsupported("map within map");
  arguments.positional.erase(arguments.positional.begin());
  double size = 0;
  for (Value& each : items) {
    each = apply_filter(filter, each, arguments);
    check_size(size += each.size());
  }
  return {Kind::generator, std::move(items)};
}

Value joined(const Value& value, const Arguments& arguments) {
  const Values given = arguments.bind({{"d", ""}, {"attribute", nullptr}});
  std::string text;
  for (bool is_first = true; const Value& each : value.items()) {
    if (!std::exchange(is_first, false)) text += to_text(given[0]);
    text += to_text(follow(each, given[1]));
    check_size(text.size());
  }
  return text;
}

Value unique(const Value& value, const Arguments& arguments) {
  const Values given = arguments.bind({{"case_sensitive", false}, {"attribute", nullptr}});
  Collection seen{Kind::dict};
  Values kept;
  for (const Value& each : value.items()) {
    seen.set(sort_key(each, given[1], given[0]), nullptr);
    if (seen.keys.size() > kept.size()) kept.push_back(each);
  }
  return {Kind::generator, std::move(kept)};
}

std::optional<Value> list_filter(const std::string& name, const Value& value,
                                 const Arguments& arguments) {
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return selected(name, value, arguments);
  if (name == "map") return mapped(value, arguments);
  if (name == "join") return joined(value, arguments);
  if (name == "unique") return unique(value, arguments);
  if (name == "sort") {
    const Values given =
        arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", nullptr}});
    return sorted(value.items(), given[2], given[1], given[0].is_true());
  }
  if (name == "dictsort") {
    const Values given =
        arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
    if (!value.is(Kind::dict)) value.refuse("a dict");
    return sorted(call_method(value, "items", {}).items(), int64_t{given[1] == Value("value")},
                  given[0], given[2].is_true());
  }
  return std::nullopt;
}

/// Python reads more spellings of a number than we do, so doubtful ones are refused.
std::optional<double> read_number(const Value& value) {
  if (value.is_undefined() || value.is_number()) return value.number();
  if (!value.is_text()) return std::nullopt;
  const std::string_view text = strip_left(strip_right(value.text()));
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end() && text.back() != ')') return number;
  const auto is_doubtful = [](char byte) { return byte == '+' || byte == '_' || (byte & 0x80); };
  if (error == std::errc::result_out_of_range || std::ranges::any_of(text, is_doubtful))
    unsupported(fmt::format("reading {:.40} as a number", text));
  return std::nullopt;
}

Value as_number(const std::string& name, const Value& value, const Arguments& arguments) {
  const Value fallback = arguments.bind({{"default", name == "int" ? Value(int64_t{0}) : 0.0}})[0];
  if (name == "int" && value.is_integer()) return value.integer();
  const std::optional<double> number = read_number(value);
  if (!number || name == "float") return number ? *number : fallback;
  if (!(std::abs(*number) < 0x1p53)) unsupported("whole numbers of that size");
  return static_cast<int64_t>(*number);
}

Value titled(std::string_view text) {
  std::string result;
  bool starts_word = true;
  for (const std::string_view character : characters(text)) {
    result += starts_word ? upper_case(character) : lower_case(character);
    starts_word = strip_left(character).empty() || strip_left(character, "-({[<").empty();
  }
  return result;
}

Value filter_without_arguments(const std::string& name, const Value& value) {
  if (name == "length" || name == "count") return value.length();
  if (name == "list") return {Kind::list, value.items()};
  if (name == "string") return value.is_text() ? value : to_text(value);
  if (name == "safe") return {to_text(value), true};
  if (name == "escape" || name == "e")
    return value.is_markup() ? value : Value(escape_markup(to_text(value)), true);
  if (name == "title") return titled(to_text(value));
  if (name == "lower" || name == "upper" || name == "capitalize")
    return call_method(value.is_text() ? value : to_text(value), name, {});
  if (name == "items") {
    if (!value.is_undefined() && !value.is(Kind::dict)) value.refuse("a dict");
    return {Kind::generator, value.is_true() ? call_method(value, name, {}).items() : Values()};
  }
  if (name == "reverse" && value.is_text()) return slice(value, nullptr, nullptr, int64_t{-1});
  if (name != "first" && name != "last" && name != "reverse") unsupported("the filter " + name);
  Values items = value.items();
  if (name != "first") std::ranges::reverse(items);
  if (name == "reverse") return {value.is(Kind::generator) ? Kind::list : Kind::generator, items};
  return items.empty() ? Value::Undefined{"the " + name + " item"} : items.front();
}

std::optional<bool> has_type(const std::string& name, const Value& value) {
  const bool has_length = value.is_undefined() || value.is_text() || value.is_sequence();
  if (name == "defined" || name == "undefined") return value.is_undefined() == (name != "defined");
  if (name == "none") return value.is_none();
  if (name == "boolean") return value.get<bool>() != nullptr;
  if (name == "true" || name == "false")
    return value.get<bool>() && value.is_true() == (name == "true");
  if (name == "integer") return value.get<int64_t>() != nullptr;
  if (name == "float") return value.get<double>() != nullptr;
  if (name == "number") return value.is_number();
  if (name == "string") return value.is_text();
  if (name == "mapping") return value.is(Kind::dict);
  if (name == "sequence" && value.is(Kind::view)) unsupported("that test on a range or a view");
  if (name == "sequence") return has_length || value.is(Kind::dict);
  if (name == "iterable") return has_length || (value.collection() && !value.is(Kind::name_space));
  if (name == "odd" || name == "even") return (value.integer() % 2 == 0) == (name == "even");
  return std::nullopt;
}

}  // namespace

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments) {
  if (std::optional<Value> result = list_filter(name, value, arguments)) return *result;
  if (name == "tojson") return to_json(value, arguments);
  if (name == "int" || name == "float") return as_number(name, value, arguments);
  if (name == "default" || name == "d") {
    const Values given = arguments.bind({{"default_value", ""}, {"boolean", false}});
    return value.is_undefined() || (given[1].is_true() && !value.is_true()) ? given[0] : value;
  }
  if (name == "trim") {
    return call_method(value.is_text() ? value : to_text(value), "strip",
                       {arguments.bind({{"chars", nullptr}})});
  }
  if (name == "replace") {
    const Values given = arguments.bind({{"old", {}}, {"new", {}}, {"count", nullptr}});
    return replace_text(to_text(value), to_text(given[0]), to_text(given[1]),
                        given[2].is_none() ? -1 : given[2].integer());
  }
  const Value result = filter_without_arguments(name, value);
  (void)arguments.bind({});
  return result;
}

bool apply_test(const std::string& name, const Value& value, const Arguments& arguments) {
  if (const std::optional<bool> result = has_type(name, value)) {
    (void)arguments.bind({});
    return *result;
  }
  static const std::map<std::string, std::string> operators = {
      {"eq", "=="},         {"equalto", "=="}, {"==", "=="}, {"ne", "!="},
      {"!=", "!="},         {"lt", "<"},       {"<", "<"},   {"lessthan", "<"},
      {"le", "<="},         {"<=", "<="},      {"gt", ">"},  {">", ">"},
      {"greaterthan", ">"}, {"ge", ">="},      {">=", ">="}, {"in", "in"}};
  if (name != "sameas" && name != "divisibleby" && !operators.contains(name))
    unsupported("the test " + name);
  if (arguments.positional.size() != 1 || !arguments.named.empty())
    throw input_error("the test {} takes one argument", name);
  const Value& other = arguments.positional[0];
  if (name == "divisibleby") return !apply_operator("%", value, other).is_true();
  if (name != "sameas") return apply_operator(operators.at(name), value, other).is_true();
  if (!other.is_none() && !other.get<bool>()) unsupported("sameas with that value");
  return (value.is_none() || value.get<bool>()) && value == other;
}

}  // namespace trainhost::jinja

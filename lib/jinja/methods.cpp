#include <algorithm>
#include <optional>

#include "lib/jinja/builtins.hpp"
#include "lib/jinja/printing.hpp"
#include "lib/jinja/strings.hpp"

namespace trainhost::jinja {
namespace {

using Kind = Value::Kind;

bool is_listed(std::string_view list, const std::string& name) {
  return name.find(' ') == std::string::npos && list.find(" " + name + " ") != list.npos;
}

/// All that Python has, so that a template sees the same names defined.
bool has_method(const Value& object, const std::string& name) {
  constexpr std::string_view of_text =
      " capitalize casefold center count encode endswith expandtabs find format format_map index "
      "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable "
      "isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix "
      "removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines "
      "startswith strip swapcase title translate upper zfill ";
  if (object.is_text()) return is_listed(of_text, name);
  if (object.is(Kind::dict)) return is_listed(" copy fromkeys get items keys values ", name);
  if (object.is(Kind::loop)) return is_listed(" changed cycle ", name);
  return object.is_sequence() && (is_listed(" count index ", name) || name == "copy");
}

Value method(const Value& object, const std::string& name) {
  return Value::Function{name, std::make_shared<const Value>(object)};
}

std::optional<std::string_view> text_or_none(const Value& value) {
  if (value.is_none()) return std::nullopt;
  return value.text();
}

Value dict_method(const Value& dict, const std::string& name, const Arguments& arguments) {
  const Collection& all = *dict.collection();
  if (name == "get") {
    const std::vector<Value> given = arguments.bind({{"", {}}, {"", nullptr}});
    const Value* found = dict.find(given[0]);
    return found == nullptr ? given[1] : *found;
  }
  (void)arguments.bind({});
  if (name == "copy") return dict;
  if (name == "keys" || name == "values")
    return {Kind::view, name == "keys" ? all.keys : all.items};
  if (name != "items") unsupported("the method " + name);
  std::vector<Value> pairs;
  for (size_t i = 0; i < all.keys.size(); ++i)
    pairs.emplace_back(Kind::tuple, std::vector{all.keys[i], all.items[i]});
  return {Kind::view, std::move(pairs)};
}

Value searching_method(const std::string& text, const std::string& name, const Value& wanted) {
  if (name == "startswith" || name == "endswith") {
    return std::ranges::any_of(
        wanted.is(Kind::tuple) ? wanted.items() : std::vector{wanted}, [&](const Value& each) {
          return name == "endswith" ? text.ends_with(each.text()) : text.starts_with(each.text());
        });
  }
  const std::string& part = wanted.text();
  if (name == "count") return std::ssize(split_text(text, part, -1)) - 1;
  if (name == "removeprefix") return text.substr(text.starts_with(part) ? part.size() : 0);
  if (name == "removesuffix")
    return text.substr(0, text.size() - (text.ends_with(part) ? part.size() : 0));
  const size_t place = name == "find" ? text.find(part) : text.rfind(part);
  return place == std::string::npos ? int64_t{-1} : count_characters(text.substr(0, place));
}

Value text_method(const Value& object, const std::string& name, const Arguments& arguments) {
  const std::string& text = object.text();
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    const Value set = arguments.bind({{"", nullptr}})[0];
    const std::string_view left = name == "rstrip" ? text : strip_left(text, text_or_none(set));
    return {std::string(name == "lstrip" ? left : strip_right(left, text_or_none(set))),
            object.is_markup()};
  }
  if (object.is_markup()) unsupported(fmt::format("{} after the filter safe", name));
  if (is_listed(" startswith endswith count find rfind removeprefix removesuffix ", name))
    return searching_method(text, name, arguments.bind({{"", {}}})[0]);
  if (name == "split") {
    const std::vector<Value> given = arguments.bind({{"sep", nullptr}, {"maxsplit", int64_t{-1}}});
    const auto parts = split_text(text, text_or_none(given[0]), given[1].integer());
    return {Kind::list, {parts.begin(), parts.end()}};
  }
  if (name == "replace") {
    const std::vector<Value> given = arguments.bind({{"", {}}, {"", {}}, {"count", int64_t{-1}}});
    return replace_text(text, given[0].text(), given[1].text(), given[2].integer());
  }
  if (name == "join") {
    std::vector<Value> parts = arguments.bind({{"", nullptr}})[0].items();
    for (const Value& part : parts) (void)part.text();
    return apply_filter("join", {Kind::list, std::move(parts)}, {{object}});
  }
  if (!is_listed(" lower upper capitalize ", name)) unsupported("the method " + name);
  (void)arguments.bind({});
  return name == "lower"   ? lower_case(text)
         : name == "upper" ? upper_case(text)
                           : capitalized(text);
}

}  // namespace

Value attribute(const Value& object, const std::string& name) {
  if (object.is_undefined()) object.refuse("");
  if (has_method(object, name)) return method(object, name);
  // The sandbox hides the methods that change a dict, and so the items that have their names.
  const bool is_hidden =
      object.is(Kind::dict) && is_listed(" clear pop popitem setdefault update ", name);
  const Value* found = is_hidden ? nullptr : object.find(name);
  return found == nullptr ? Value::Undefined{name} : *found;
}

Value item(const Value& object, const Value& key) {
  if (object.is_undefined()) object.refuse("");
  if (object.is(Kind::view)) unsupported("an index into a range or a dict's view");
  if (const Value* found = object.find(key)) return *found;
  if (key.is_text()) return attribute(object, key.text());
  if (key.is_integer() && (object.is_text() || object.is_sequence())) {
    const int64_t length = object.length();
    const int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      return object.is_text() ? slice(object, index, index + 1, nullptr)
                              : object.collection()->items[index];
    }
  }
  return Value::Undefined{key.is_number() ? "the item " + to_repr(key) : "an item"};
}

Value call_method(const Value& object, const std::string& name, const Arguments& arguments) {
  if (object.is_text()) return text_method(object, name, arguments);
  if (object.is(Kind::dict)) return dict_method(object, name, arguments);
  unsupported("the method " + name);
}

}  // namespace trainhost::jinja

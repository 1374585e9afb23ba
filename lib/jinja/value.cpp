#include "lib/jinja/value.hpp"

#include <algorithm>

#include "lib/jinja/printing.hpp"
#include "lib/jinja/strings.hpp"

namespace trainhost::jinja {
namespace {

/// A collection that could hold a namespace or a macro could form a cycle, or outlive its scope.
int depth_as_member(const Value& item) {
  const auto* function = item.get<Value::Function>();
  if (item.is(Value::Kind::name_space) || (function != nullptr && function->macro != nullptr))
    unsupported("a namespace or a macro inside another value");
  if (function != nullptr && function->self) return depth_as_member(*function->self) + 1;
  const int depth = item.collection() == nullptr ? 1 : item.collection()->depth + 1;
  if (depth > max_value_depth)
    throw input_error("a value is nested more than {} levels deep", max_value_depth);
  return depth;
}

}  // namespace

void unsupported(std::string_view what) {
  throw input_error("trainhost's Jinja does not support {}", what);
}

void check_size(double size) {
  if (size > max_value_size)
    throw input_error("a text or a list passes the limit of {} MiB", max_value_size >> 20);
}

void Collection::set(Value key, Value item) {
  if (key.collection() != nullptr && !key.is(Value::Kind::tuple)) key.refuse("a key");
  depth = std::max({depth, depth_as_member(key), depth_as_member(item)});
  if (kind != Value::Kind::name_space) size += key.size() + item.size() + keys.size() / 8;
  check_size(size);
  if (const auto known = std::ranges::find(keys, key); known != keys.end()) {
    items[known - keys.begin()] = std::move(item);
    return;
  }
  keys.push_back(std::move(key));
  items.push_back(std::move(item));
}

Value::Value(std::string text, bool is_markup) {
  check_size(text.size());
  data_ = Text{std::make_shared<const std::string>(std::move(text)), is_markup};
}

Value::Value(Kind kind, std::vector<Value> items, std::vector<Value> keys) {
  auto made = std::make_shared<Collection>(kind);
  for (size_t i = 0; i < keys.size(); ++i) made->set(std::move(keys[i]), std::move(items[i]));
  if (keys.empty()) {
    for (const Value& item : items) {
      made->depth = std::max(made->depth, depth_as_member(item));
      made->size += item.size();
    }
    check_size(made->size);
    made->items = std::move(items);
  }
  data_ = std::move(made);
}

Value Value::from_json(const nlohmann::ordered_json& json) {
  if (json.is_null()) return nullptr;
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)
    unsupported("whole numbers of more than 63 bits");
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (!json.is_structured()) return json.get<std::string>();
  std::vector<Value> items, keys;
  for (const auto& [key, item] : json.items()) {
    if (json.is_object()) keys.emplace_back(key);
    items.push_back(from_json(item));
  }
  return {json.is_object() ? Kind::dict : Kind::list, std::move(items), std::move(keys)};
}

Collection* Value::collection() const {
  const auto* shared = get<std::shared_ptr<Collection>>();
  return shared == nullptr ? nullptr : shared->get();
}

bool Value::is(Kind kind) const { return collection() != nullptr && collection()->kind == kind; }

void Value::refuse(std::string_view wanted) const {
  if (is_undefined()) throw input_error("{:.60} is undefined", get<Undefined>()->name);
  const bool can_print = is_sequence() || is(Kind::dict) || (!collection() && !get<Function>());
  throw input_error("{:.60} is used as {}", can_print ? to_repr(*this) : "an object", wanted);
}

const std::string& Value::text() const {
  if (!is_text()) refuse("text");
  return *get<Text>()->bytes;
}

int64_t Value::integer() const {
  if (!is_integer()) refuse("a whole number");
  return get<bool>() ? *get<bool>() : *get<int64_t>();
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is_integer() ? static_cast<double>(integer()) : *get<double>();
}

int64_t Value::length() const {
  if (is_undefined()) return 0;
  if (is_text()) return count_characters(text());
  if (!is_sequence() && !is(Kind::dict) && !is(Kind::view)) refuse("something with a length");
  return std::ssize(collection()->items);
}

std::vector<Value> Value::items() const {
  if (is_undefined()) return {};
  if (is_text()) {
    check_size(text().size() * 32.0);
    const std::vector<std::string_view> parts = characters(text());
    return {parts.begin(), parts.end()};
  }
  if (collection() == nullptr || is(Kind::loop) || is(Kind::name_space)) refuse("a list");
  if (is(Kind::generator) && std::exchange(collection()->is_used_up, true))
    unsupported("a second pass over the result of a filter such as map. Add | list");
  return is(Kind::dict) ? collection()->keys : collection()->items;
}

bool Value::is_true() const {
  if (is_undefined() || is_none()) return false;
  if (is_number()) return number() != 0;
  if (is_text()) return !text().empty();
  return !(is_sequence() || is(Kind::dict) || is(Kind::view)) || !collection()->items.empty();
}

const Value* Value::find(const Value& key) const {
  if (collection() == nullptr) return nullptr;
  const std::vector<Value>& keys = collection()->keys;
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? nullptr : &collection()->items[found - keys.begin()];
}

size_t Value::size() const {
  constexpr size_t of_any_value = 16;
  if (get<Function>() && get<Function>()->self) return of_any_value + get<Function>()->self->size();
  return of_any_value + (is_text() ? text().size() : collection() ? collection()->size : 0);
}

bool Value::operator==(const Value& other) const {
  if (is_integer() && other.is_integer()) return integer() == other.integer();
  if (is_number() && other.is_number()) return number() == other.number();
  if (data_.index() != other.data_.index()) return false;
  if (is_text()) return text() == other.text();
  if (is_undefined() || is_none()) return true;
  if (get<Function>() || is(Kind::view) || other.is(Kind::view))
    unsupported("comparing functions, ranges or a dict's views");
  const Collection &ours = *collection(), &theirs = *other.collection();
  if (ours.kind != theirs.kind || ours.items.size() != theirs.items.size()) return false;
  if (is_sequence()) return ours.items == theirs.items;
  if (!is(Kind::dict)) return &ours == &theirs;
  return std::ranges::all_of(ours.keys, [&](const Value& key) {
    return other.find(key) != nullptr && find(key) != nullptr && *other.find(key) == *find(key);
  });
}

bool Value::operator<(const Value& other) const {
  if (is_text()) return text() < other.text();
  if (is_integer() && other.is_integer()) return integer() < other.integer();
  if (!is_sequence()) return number() < other.number();
  if (!other.is(collection()->kind)) other.refuse("a list");
  const std::vector<Value>&ours = collection()->items, &theirs = other.collection()->items;
  const auto [left, right] = std::ranges::mismatch(ours, theirs);
  return right != theirs.end() && (left == ours.end() || *left < *right);
}

std::vector<Value> Arguments::bind(
    std::initializer_list<std::pair<std::string_view, Value>> parameters) const {
  if (positional.size() > parameters.size())
    unsupported(fmt::format("{} arguments in this call", positional.size()));
  std::vector<Value> values = positional;
  for (const auto* each = parameters.begin() + values.size(); each != parameters.end(); ++each)
    values.push_back(each->second);
  for (const auto& [name, value] : named) {
    const auto* place = std::ranges::find(parameters, name, [](auto& each) { return each.first; });
    if (place == parameters.end() || place < parameters.begin() + positional.size())
      unsupported(fmt::format("the argument {} in this call", name));
    values[place - parameters.begin()] = value;
  }
  return values;
}

}  // namespace trainhost::jinja

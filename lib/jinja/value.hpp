// The values of a template, which behave as Python's do. Copies are cheap.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/errors.hpp"
#include "base/json.hpp"

namespace trainhost::jinja {

/// The most bytes of one text, and of all the texts and items within one list or dict.
inline constexpr size_t max_value_size = size_t{64} << 20;
inline constexpr int max_value_depth = 100;

/// Throws for something that Jinja can do and we cannot.
[[noreturn]] void unsupported(std::string_view what);
/// Throws if a text or a list would pass max_value_size.
void check_size(double size);

struct Collection;
struct Node;
struct Scope;

class Value {
 public:
  struct Undefined {
    std::string name;
  };
  struct Text {
    std::shared_ptr<const std::string> bytes;
    bool is_markup = false;  ///< from the filter safe; + then escapes the other text
  };
  /// A macro, a global function, or a method with its object.
  struct Function {
    std::string name;
    std::shared_ptr<const Value> self;
    const Node* macro = nullptr;
    const Scope* scope = nullptr;
  };
  enum class Kind : uint8_t { list, tuple, view, generator, dict, loop, name_space };

  Value() = default;
  Value(Undefined undefined) : data_(std::move(undefined)) {}
  Value(std::nullptr_t none) : data_(none) {}
  Value(bool flag) : data_(flag) {}
  Value(int64_t number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(std::string text, bool is_markup = false);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(Function function) : data_(std::move(function)) {}
  /// `keys` are for a dict, a loop and a namespace.
  Value(Kind kind, std::vector<Value> items, std::vector<Value> keys = {});
  static Value from_json(const nlohmann::ordered_json& json);

  template <class T>
  [[nodiscard]] const T* get() const {
    return std::get_if<T>(&data_);
  }
  [[nodiscard]] bool is_undefined() const { return get<Undefined>() != nullptr; }
  [[nodiscard]] bool is_none() const { return get<std::nullptr_t>() != nullptr; }
  [[nodiscard]] bool is_text() const { return get<Text>() != nullptr; }
  [[nodiscard]] bool is_markup() const { return is_text() && get<Text>()->is_markup; }
  /// As in Python, a flag is a whole number.
  [[nodiscard]] bool is_integer() const { return get<int64_t>() || get<bool>(); }
  [[nodiscard]] bool is_number() const { return is_integer() || get<double>(); }
  [[nodiscard]] bool is(Kind kind) const;
  [[nodiscard]] bool is_sequence() const { return is(Kind::list) || is(Kind::tuple); }
  /// Null for any other value.
  [[nodiscard]] Collection* collection() const;

  // These throw for a value of another type.
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] int64_t length() const;
  /// What a loop over it gives.
  [[nodiscard]] std::vector<Value> items() const;
  [[noreturn]] void refuse(std::string_view wanted) const;

  [[nodiscard]] bool is_true() const;
  /// Of a dict, a loop or a namespace; null if the key is not there.
  [[nodiscard]] const Value* find(const Value& key) const;
  /// Its bytes and items at any depth: what it can cost to print or to compare.
  [[nodiscard]] size_t size() const;

  bool operator==(const Value& other) const;
  bool operator<(const Value& other) const;

 private:
  std::variant<Undefined, std::nullptr_t, bool, int64_t, double, Text, std::shared_ptr<Collection>,
               Function>
      data_;
};

struct Collection {
  Value::Kind kind;
  std::vector<Value> items, keys;
  size_t size = 1;
  int depth = 1;
  bool is_used_up = false;  ///< a generator that has been read

  /// Adds or replaces a member.
  void set(Value key, Value item);
};

/// The arguments of a call, a filter or a test.
struct Arguments {
  std::vector<Value> positional;
  std::vector<std::pair<std::string, Value>> named;

  /// One value for each parameter; its default where it was not given. Throws for any left over.
  [[nodiscard]] std::vector<Value> bind(
      std::initializer_list<std::pair<std::string_view, Value>> parameters) const;
};

}  // namespace trainhost::jinja

// One key of the run file: its definition, its value, and where the user gave it.
#pragma once

#include <functional>
#include <limits>
#include <string>

#include "base/errors.hpp"
#include "base/logging.hpp"
#include "base/value_types.hpp"

namespace trainhost {

enum KeyTrait : uint32_t {
  input_path = 1U << 0,       ///< looked up beside the run file first
  fixed_in_run = 1U << 1,     ///< a resumed run must keep it
  for_plugins = 1U << 2,      ///< plugins read it as an argument, and the host checks that one did
  output_path = 1U << 3,      ///< a local folder that the run writes to
  changes_weights = 1U << 4,  ///< so a resumed run can change it only if it has steps left
  many_paths = 1U << 5,       ///< it may be a list or an object of paths, kept as JSON text
  any_form = 1U << 6,         ///< text that may be given as any JSON value; false is unset
};

struct Key {
  std::string name;
  std::string default_text;  ///< as typed after the flag; "" for unset
  std::string help;
  uint32_t traits = 0;
  std::string choices;  ///< "a|b"; "" for any
  double minimum = -std::numeric_limits<double>::infinity();
  double maximum = std::numeric_limits<double>::infinity();
};

class Setting : public Key {
 public:
  explicit Setting(uint32_t value_type) : type(value_type) {}
  virtual ~Setting() = default;
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

  [[nodiscard]] const Json& json() const { return json_; }
  /// Of a key for text; "" if it is not set.
  [[nodiscard]] std::string text() const { return is_set() ? json_.get<std::string>() : ""; }
  [[nodiscard]] bool is_set() const { return !json_.is_null(); }
  [[nodiscard]] bool has(uint32_t trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool was_given() const { return !origin.empty(); }
  [[nodiscard]] bool was_changed() const { return was_given() && json_ != default_value(); }
  [[nodiscard]] Json default_value() const {
    return default_text.empty() ? Json() : value_from_text(default_text, type);
  }

  /// "run.json, line 4: " and the text, which stands alone for a default.
  [[nodiscard]] std::string at_origin(const std::string& text) const {
    return was_given() ? origin + ": " + text : text;
  }
  /// Throws an InputError: "<origin>: <key> <problem>".
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> problem, Args&&... args) const {
    throw InputError(at_origin(name + " " + fmt::format(problem, std::forward<Args>(args)...)));
  }
  /// If the user changed it. Not for plugins, which log through their host.
  void warn_of_no_effect(const std::string& reason) const {
    if (was_changed()) logging::warn("{} has no effect, because {}", at_origin(name), reason);
  }

  /// The value must have the key's type.
  virtual void set(Json value) { json_ = std::move(value); }

  const uint32_t type;  ///< a TRAINHOST_TYPE_*
  std::string group;    ///< its heading in --help
  std::string origin;

 private:
  Json json_;
};

/// `setting()` is the value; false, 0 or empty if it is not set.
template <class T, uint32_t Type>
class TypedSetting final : public Setting {
 public:
  TypedSetting() : Setting(Type) {}

  [[nodiscard]] const T& operator()() const { return value_; }

  void set(Json value) override {
    value_ = value.is_null() ? T() : value.get<T>();
    Setting::set(std::move(value));
  }

 private:
  T value_ = T();
};

using BoolSetting = TypedSetting<bool, TRAINHOST_TYPE_BOOL>;
using IntSetting = TypedSetting<int64_t, TRAINHOST_TYPE_INT>;
using FloatSetting = TypedSetting<double, TRAINHOST_TYPE_FLOAT>;
using TextSetting = TypedSetting<std::string, TRAINHOST_TYPE_STRING>;
using ListSetting = TypedSetting<Json, TRAINHOST_TYPE_LIST>;
using ObjectSetting = TypedSetting<Json, TRAINHOST_TYPE_OBJECT>;

/// How a bundled plugin reaches a key, which must exist, by its name.
using FindSetting = std::function<Setting&(std::string_view key)>;

}  // namespace trainhost

// A model's settings: the user's options over a saved config.json over the defaults.
#pragma once

#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "base/json.hpp"

namespace trainhost::feedforward {

struct Setting {
  const char* name;
  uint32_t type;
  const char* default_json;  ///< nullptr for one that has no default
  const char* help;
  const char* choices = nullptr;
  bool may_change = false;  ///< when saved weights are loaded
};

/// `own`, and then the settings of the dense layers and the scaling, which both models have.
std::vector<Setting> with_shared_settings(std::vector<Setting> own);

/// Declared without defaults, so that an option that is set is one that the user gave. Call it
/// once.
std::vector<trainhost_option> declare_options(const std::vector<Setting>& settings);

class Settings {
 public:
  Settings(const std::vector<Setting>& settings, Host host, const ModelContext& context);

  /// What config.json holds: every setting, and the facts that `set_default` added.
  [[nodiscard]] const Json& all() const { return values_; }
  [[nodiscard]] bool was_given(const char* name) const { return given_.contains(name); }

  [[nodiscard]] std::string choice(const char* name) const { return values_[name]; }
  [[nodiscard]] bool flag(const char* name) const;
  [[nodiscard]] double probability(const char* name) const;
  [[nodiscard]] int64_t size(const char* name) const;
  [[nodiscard]] std::vector<int64_t> sizes(const char* name) const;

  /// Stores something that was worked out from the data, unless the saved config has it already.
  void set_default(const char* name, const Json& value);
  [[nodiscard]] bool has(const char* name) const { return !values_.value(name, Json()).is_null(); }

  [[noreturn]] void refuse(const char* name, std::string_view need) const;

 private:
  Json values_ = Json::object();
  Json given_ = Json::object();
  std::string config_path_;
};

}  // namespace trainhost::feedforward

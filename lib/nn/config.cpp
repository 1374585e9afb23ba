#include "lib/nn/config.hpp"

#include <algorithm>
#include <filesystem>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace trainhost::nn {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

bool is_positive(const Json& value) { return value.is_number() && value.get<double>() > 0; }

}  // namespace

ModelConfig ModelConfig::parse(const std::string& text, const std::string& folder) {
  const std::string origin = (std::filesystem::path(folder) / "config.json").string();
  Json values = text.empty() ? Json::object() : parse_json(text, origin);
  if (!values.is_object()) {
    throw InputError(origin + " must hold a JSON object. Check that it is a model's config");
  }
  return {std::move(values), origin};
}

int64_t ModelConfig::integer(const std::string& key, std::optional<int64_t> fallback, int64_t least,
                             int64_t most) const {
  const Json found = value(key, or_null(fallback));
  if (!found.is_number_integer() || found.get<double>() < static_cast<double>(least) ||
      found.get<double>() > static_cast<double>(most)) {
    refuse(key, fmt::format("it must be a whole number from {} to {}", least, most));
  }
  return found.get<int64_t>();
}

double ModelConfig::positive(const std::string& key, std::optional<double> fallback) const {
  const Json found = value(key, or_null(fallback));
  if (!is_positive(found)) refuse(key, "it must be a number above 0");
  return found.get<double>();
}

double ModelConfig::non_negative(const std::string& key, double fallback) const {
  const Json found = value(key, fallback);
  if (!found.is_number() || found.get<double>() < 0) refuse(key, "it must be a number, 0 or more");
  return found.get<double>();
}

double ModelConfig::probability(const std::string& key, double fallback) const {
  const double found = non_negative(key, fallback);
  if (found >= 1) refuse(key, "it must be a probability below 1");
  return found;
}

bool ModelConfig::flag(const std::string& key, bool fallback) const {
  const Json found = value(key, fallback);
  if (!found.is_boolean()) refuse(key, "it must be true or false");
  return found.get<bool>();
}

std::string ModelConfig::choice(const std::string& key, const std::string& fallback,
                                const std::vector<std::string>& choices) const {
  const Json found = value(key, fallback);
  if (!found.is_string() || std::ranges::count(choices, found.get<std::string>()) == 0) {
    refuse(key, "trainhost has only these: " + join(choices));
  }
  return found.get<std::string>();
}

std::vector<double> ModelConfig::positives(const std::string& key, int64_t count) const {
  const Json found = value(key, nullptr);
  if (!found.is_array() || std::ssize(found) != count ||
      !std::all_of(found.begin(), found.end(), is_positive)) {
    refuse(key, fmt::format("it must be a list of {} numbers above 0", count));
  }
  return found.get<std::vector<double>>();
}

ModelConfig ModelConfig::section(const std::string& key) const {
  Json found = value(key, Json::object());
  if (!found.is_object()) refuse(key, "it must be an object or null");
  return {std::move(found), origin_, key_prefix_ + key + "."};
}

void ModelConfig::forbid(const std::string& key, std::string_view feature) const {
  const Json found = value(key, nullptr);
  if (found.empty() || found == false) return;
  refuse(key, fmt::format("trainhost does not support {}. Use a model without it", feature));
}

void ModelConfig::refuse(const std::string& key, std::string_view cause) const {
  const std::string given = has(key) ? dump_json(values_.at(key)) : "not given";
  throw input_error("{}: {}{} is {:.200}, but {}", origin_, key_prefix_, key, given, cause);
}

}  // namespace trainhost::nn

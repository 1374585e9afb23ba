#include "lib/tracking/setting.hpp"

#include <fmt/format.h>

#include <iomanip>
#include <sstream>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "lib/http/client.hpp"
#include "lib/http/url.hpp"

namespace trainhost {
namespace {

std::string read_optional_file(const fs::path& file) {
  const std::string path = expand_home(file);
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable) ? read_file(path) : "";
}

}  // namespace

void Setting::refuse(std::string_view advice) const {
  throw input_error("{} is {:?}; {}", source, without_credentials(value), advice);
}

Setting from_environment(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (Setting setting{environment(variable), variable}) return setting;
  }
  return {};
}

Setting find_setting(Host host, const char* option, std::initializer_list<const char*> variables) {
  const Setting given{host.option(option).text_or(""), fmt::format("the option {}", option), true};
  return given.otherwise(from_environment(variables));
}

Setting find_run_name(Host host, const char* option, std::initializer_list<const char*> variables) {
  return find_setting(host, option, {})
      .otherwise({host.argument("run_name").text_or(""), "run_name"})
      .otherwise(from_environment(variables));
}

std::vector<std::string> find_list(Host host, const char* option, const char* variable) {
  std::vector<std::string> items;
  if (host.option(option).is_set()) {
    for (const Value& item : host.option(option).items()) items.push_back(item.text());
    return items;
  }
  for (const std::string& item : split(environment(variable), ",")) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

Setting from_ini_file(const fs::path& file, std::string_view section, std::string_view key) {
  return {ini_value(read_optional_file(file), section, key),
          fmt::format("{} in {}", key, file.string())};
}

Setting from_key_file(Host host, const char* option) {
  if (!host.option(option).is_set()) return {};
  const std::string path = host.option(option).text();
  Setting key{std::string(trim(decode_text(read_file(path), path))), "the key in " + path};
  if (!key) throw input_error("{} ({}) is empty; put the API key in it", path, option);
  return key;
}

Setting from_netrc(std::string_view machine) {
  const fs::path file = path_in("NETRC", home_folder() / ".netrc");
  return {netrc_password(read_optional_file(file), machine), "the password in " + file.string()};
}

bool as_boolean(const Setting& setting, bool when_unset) {
  if (!setting) return when_unset;
  const std::string word = to_lower(trim(setting.value));
  if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "0" || word == "no" || word == "off") return false;
  setting.refuse("write true or false");
}

std::string as_server_url(const Setting& setting) {
  std::string url(trim(setting.value));
  if (!http::parse_url(url) || url.find_first_of("?#") != std::string::npos) {
    Setting{http::redact(url), setting.source}.refuse(
        "give a server's address as http://host:port or https://host, with no query");
  }
  if (!setting.is_option) http::check_unambiguous(url, setting.source);
  if (setting.is_option && http::redact(url) != url) {
    throw input_error(
        "{} holds a user or password, which would be saved with the run. Give the plain address, "
        "and put credentials in the service's environment variables",
        setting.source);
  }
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::string as_secret(const Setting& setting) {
  std::string secret(trim(setting.value));
  http::check_header_value(secret, setting.source);
  return secret;
}

fs::path path_in(const char* variable, const fs::path& usual) {
  const std::string chosen = environment(variable);
  return chosen.empty() ? usual : fs::path(expand_home(chosen));
}

fs::path home_folder() { return from_environment({"HOME"}).otherwise({"/"}).value; }

std::string ini_value(std::string_view text, std::string_view section, std::string_view key) {
  bool inside = false;
  for (const std::string& whole : split(text, "\r\n")) {
    const std::string_view line = trim(whole);
    if (line.starts_with('[')) {
      inside = line == fmt::format("[{}]", section);
    } else if (const size_t sign = line.find_first_of("=:");
               inside && sign != std::string_view::npos &&
               to_lower(trim(line.substr(0, sign))) == key) {
      return std::string(trim(line.substr(sign + 1)));
    }
  }
  return "";
}

// A "default" entry is ignored: its password is not meant for this service.
std::string netrc_password(std::string_view text, std::string_view machine) {
  std::istringstream input{std::string(text)};
  bool inside = false;
  for (std::string word, value; input >> word;) {
    if (word.starts_with('#')) {
      std::getline(input, value);
    } else if (word == "macdef") {  // a macro runs to the next empty line
      std::getline(input, value);
      while (std::getline(input, value) && !trim(value).empty()) {
      }
    } else if (word == "default") {
      inside = false;
    } else if (input >> std::quoted(value)) {
      if (word == "machine") inside = to_lower(value) == machine;
      if (word == "password" && inside) return value;
    }
  }
  return "";
}

}  // namespace trainhost

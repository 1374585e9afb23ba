// Logs to Comet. This file reads the settings; sender.hpp has the protocol.
#include <algorithm>
#include <trainhost/plugin.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/http/digest.hpp"
#include "lib/tracking/run_config.hpp"
#include "lib/tracking/tracker.hpp"
#include "plugins/callbacks/comet/sender.hpp"

namespace trainhost::comet {
namespace {

/// What `comet login` remembers.
Setting from_config_file(std::string_view key) {
  fs::path first = path_in("COMET_CONFIG", ".");
  if (std::error_code ignored; fs::is_directory(first, ignored)) first /= ".comet.config";
  return from_ini_file(first, "comet", key)
      .otherwise(from_ini_file(home_folder() / ".comet.config", "comet", key));
}

/// A key of a self-hosted Comet ends in "*" and {"baseUrl": ...} in base64. Such a key must not go
/// to the hosted service.
Setting server_in_key(const std::string& key, const std::string& source) {
  const size_t star = key.find('*');
  if (star == std::string::npos || star + 1 == key.size()) return {};
  try {
    const Json attributes = parse_json(http::from_base64(key.substr(star + 1)), source);
    return {text_at(attributes, "/baseUrl"), "the address inside " + source};
  } catch (const InputError&) {
    throw input_error("{} is damaged after its \"*\"; copy it again", source);
  }
}

Account read_account(Host host) {
  const Setting key = from_key_file(host, "api_key_path")
                          .otherwise(from_environment({"COMET_API_KEY"}))
                          .otherwise(from_config_file("api_key"));
  Account account{.api_key = as_secret(key)};
  if (account.api_key.empty()) {
    throw InputError("there is no API key. Set COMET_API_KEY, or name a file in api_key_path");
  }
  account.base_url = as_server_url(find_setting(host, "base_url", {"COMET_URL_OVERRIDE"})
                                       .otherwise(from_config_file("url_override"))
                                       .otherwise(server_in_key(account.api_key, key.source))
                                       .otherwise({"https://www.comet.com"}));
  if (constexpr std::string_view suffix = "/clientlib"; account.base_url.ends_with(suffix)) {
    account.base_url.resize(account.base_url.size() - suffix.size());
  }
  return account;
}

std::string read_resume(Host host) {
  if (host.option("resume").is_set()) return host.option("resume").text();
  const Setting mode = from_environment({"COMET_MODE", "COMET_START_MODE"});
  const std::string word = to_lower(mode.value);
  if (word == "get") return "must";
  if (word == "create") return "never";
  if (mode && word != "get_or_create") mode.refuse("write get_or_create, get or create");
  return "allow";
}

void read_identity(Host host, TrackerConfig& config) {
  config.defaults["id"] = random_hex(32);
  if (const Setting key = find_setting(host, "experiment_key", {"COMET_EXPERIMENT_KEY"})) {
    const auto is_plain = [](unsigned char byte) { return byte < 0x80 && std::isalnum(byte) != 0; };
    if (key.value.size() < 32 || key.value.size() > 50 ||
        !std::ranges::all_of(key.value, is_plain)) {
      key.refuse("Comet wants 32 to 50 letters and digits");
    }
    config.given["id"] = key.value;
  }
  for (const auto& [key, variable, remembered_as] :
       {std::tuple{"project", "COMET_PROJECT_NAME", "project_name"},
        {"workspace", "COMET_WORKSPACE", "workspace"}}) {
    if (const Setting given = find_setting(host, key, {variable})) config.given[key] = given.value;
    if (const Setting remembered = from_config_file(remembered_as)) {
      config.defaults[key] = remembered.value;
    }
  }
}

/// Comet shows "args|optimizer|name" as a tree.
Json parameters(Host host) {
  Json flat =
      flatten({{"args", run_arguments(host)}, {"config", to_json(host.model_config())}}, "|");
  std::replace(flat.begin(), flat.end(), Json::object(), Json("{}"));
  return flat;
}

TrackerConfig read_config(Host host) {
  if (const Setting online = from_environment({"COMET_START_ONLINE"}); !as_boolean(online, true)) {
    online.refuse(
        "Comet's offline archives are not written. Unset it: what cannot be sent is kept "
        "for `trainhost flush`");
  }
  const Account account = read_account(host);
  TrackerConfig config{
      .plugin = "comet",
      .histograms_are_media = true,
      .resume = read_resume(host),
      .secrets = {account.api_key, account.api_key.substr(0, account.api_key.find('*'))},
      .connection_options = {"base_url", "api_key_path"}};
  read_identity(host, config);
  config.describe =
      [host, tags = find_list(host, "tags", "COMET_START_EXPERIMENT_TAGS"),
       name = find_run_name(host, "name",
                            {"COMET_START_EXPERIMENT_NAME", "COMET_EXPERIMENT_NAME"})](Json& run) {
        if (name) run["name"] = name.value;
        run["tags"] = tags;
        run["parameters"] = parameters(host);
        if (to_lower(environment("COMET_LOG_ASSETS")) == "true") {
          host.warn("COMET_LOG_ASSETS has no effect; the uploader plugin stores checkpoints");
        }
      };
  config.make_sender = [account](const Json& run, const SenderContext& context) {
    return std::make_unique<ClientSender>(account, run, context);
  };
  return config;
}

struct Comet : Tracker {
  explicit Comet(Host host) : Tracker(host, read_config(host)) {}
};

std::vector<trainhost_option> options() {
  constexpr uint32_t text = TRAINHOST_TYPE_STRING;
  return tracker_options({
      option("project", text, nullptr,
             "The project. If unset: COMET_PROJECT_NAME, or Comet's default"),
      option("workspace", text, nullptr,
             "The user or team. If unset: COMET_WORKSPACE, or the key's own"),
      option("name", text, nullptr,
             "The experiment's visible name. If unset: run_name or COMET_START_EXPERIMENT_NAME"),
      option("tags", TRAINHOST_TYPE_LIST, nullptr,
             "Its tags. If unset: COMET_START_EXPERIMENT_TAGS, with commas between them"),
      option("experiment_key", text, nullptr,
             "The experiment to log to. If unset: COMET_EXPERIMENT_KEY, the checkpoint's, or a new "
             "one"),
      choice("resume", "allow|must|never", nullptr,
             "Whether the experiment may already exist. If unset: as COMET_MODE says, or allow"),
      option("base_url", text, nullptr,
             "The server. If unset: COMET_URL_OVERRIDE, the one in the key, or the hosted service"),
      option("api_key_path", text, nullptr,
             "A file that holds the key. If unset: COMET_API_KEY or ~/.comet.config",
             TRAINHOST_OPTION_PATH),
  });
}

}  // namespace
}  // namespace trainhost::comet

TRAINHOST_PLUGIN(trainhost::comet::Comet,
                 {.id = "comet",
                  .version = TRAINHOST_VERSION,
                  .description = "Logs to Comet",
                  .flags = TRAINHOST_PLUGIN_LOGGER | TRAINHOST_PLUGIN_FLUSHES,
                  .provides = "report_to:comet report_to:comet_ml",
                  .options = trainhost::comet::options()})

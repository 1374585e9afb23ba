// Logs to an MLflow tracking server. This file reads the settings; sender.hpp has the protocol.
#include <fmt/format.h>

#include <trainhost/plugin.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/http/digest.hpp"
#include "lib/http/url.hpp"
#include "lib/tracking/run_config.hpp"
#include "lib/tracking/tracker.hpp"
#include "plugins/callbacks/mlflow/sender.hpp"

namespace trainhost::mlflow {
namespace {

Setting read_credential(const char* variable, std::string_view key) {
  return from_environment({variable})
      .otherwise(from_ini_file(home_folder() / ".mlflow/credentials", "mlflow", key));
}

/// Both name Python code that MLflow's own client loads.
void refuse_other_authentication() {
  constexpr const char* advice =
      "trainhost cannot sign in that way. Unset it, and give MLFLOW_TRACKING_TOKEN, a user name "
      "and password, or the address of a proxy that signs requests";
  if (const Setting provider = from_environment({"MLFLOW_TRACKING_AUTH"})) provider.refuse(advice);
  if (const Setting aws = from_environment({"MLFLOW_TRACKING_AWS_SIGV4"}); as_boolean(aws)) {
    aws.refuse(advice);
  }
}

Server read_server(Host host, std::vector<std::string>& secrets) {
  refuse_other_authentication();
  Setting uri = find_setting(host, "tracking_uri", {"MLFLOW_TRACKING_URI"});
  const std::optional<AzureWorkspace> azure = AzureWorkspace::parse(uri.value);
  if (azure) uri.value = azure->tracking_url();
  if (azure && !from_environment({"MLFLOW_TRACKING_TOKEN"})) {
    throw InputError(
        "Azure ML needs MLFLOW_TRACKING_TOKEN, which a job is given. Outside a job, set it to the "
        "output of: az account get-access-token --query accessToken --output tsv");
  }
  if (!http::parse_url(uri.value)) {
    throw input_error(
        "{}. Set MLFLOW_TRACKING_URI or tracking_uri to a server's http, https or azureml address; "
        "`mlflow server` starts one on http://127.0.0.1:5000",
        uri ? fmt::format("{} is {:?}, and only a server can be logged to", uri.source,
                          http::redact(uri.value))
            : "no tracking server is named");
  }
  Server server{.url = as_server_url(uri),
                .azure = azure,
                .job_run_id = azure ? environment("AZUREML_RUN_ID") : ""};
  const Setting user = read_credential("MLFLOW_TRACKING_USERNAME", "mlflow_tracking_username");
  const Setting password = read_credential("MLFLOW_TRACKING_PASSWORD", "mlflow_tracking_password");
  if (user && password && !azure) {
    server.headers.emplace_back("Authorization",
                                http::basic_authorization(user.value, password.value));
    secrets = {password.value, http::base64(user.value + ":" + password.value)};
  } else if (const Setting token = from_environment({"MLFLOW_TRACKING_TOKEN"})) {
    secrets = {as_secret(token)};
    server.headers.emplace_back("Authorization", "Bearer " + secrets.front());
  }
  if (const Setting workspace = from_environment({"MLFLOW_WORKSPACE"})) {
    http::check_header_value(workspace.value, workspace.source);
    server.headers.emplace_back("X-MLFLOW-WORKSPACE", workspace.value);
  }
  server.tls.ca_bundle = environment("MLFLOW_TRACKING_SERVER_CERT_PATH");
  server.tls.client_certificate = environment("MLFLOW_TRACKING_CLIENT_CERT_PATH");
  server.tls.verify_tls = !as_boolean(from_environment({"MLFLOW_TRACKING_INSECURE_TLS"}));
  if (!server.tls.verify_tls) {
    host.warn("MLFLOW_TRACKING_INSECURE_TLS is set: the server's certificate is not checked");
  }
  return server;
}

Json read_tags(Host host) {
  Json given = to_json(host.option("tags"));
  if (const Setting variable = from_environment({"MLFLOW_TAGS"}); variable && given.is_null()) {
    given = parse_json(variable.value, variable.source);
    if (!given.is_object()) variable.refuse(R"(write an object, such as {"team": "vision"})");
  }
  Json tags = {{"mlflow.source.name", "trainhost"}, {"mlflow.source.type", "LOCAL"}};
  if (const Setting user = from_environment({"USER", "LOGNAME"})) tags["mlflow.user"] = user.value;
  for (const auto& [key, value] : given.items()) tags[key] = setting_text(value);
  return tags;
}

LogModel read_log_model(Host host) {
  if (host.option("log_model").is_set()) return as_log_model(find_setting(host, "log_model", {}));
  return as_boolean(from_environment({"HF_MLFLOW_LOG_ARTIFACTS"})) ? LogModel::checkpoint
                                                                   : LogModel::never;
}

TrackerConfig read_config(Host host) {
  TrackerConfig config{.plugin = "mlflow",
                       .enabled = !as_boolean(from_environment({"DISABLE_MLFLOW_INTEGRATION"})),
                       .histograms_are_media = true,
                       .log_model = read_log_model(host),
                       .resume = host.option("resume").text(),
                       .defaults = {{"id", random_hex(32)}, {"experiment", {{"id", "0"}}}},
                       .connection_options = {"tracking_uri"}};
  if (!config.enabled) return config;

  if (const Setting name = find_setting(host, "experiment", {"MLFLOW_EXPERIMENT_NAME"})) {
    config.given["experiment"] = {{"name", name.value}};
  } else if (const Setting id = from_environment({"MLFLOW_EXPERIMENT_ID"})) {
    config.given["experiment"] = {{"id", id.value}};
  }
  if (const Setting run_id = find_setting(host, "run_id", {"MLFLOW_RUN_ID"})) {
    if (config.resume == "never") run_id.refuse("unset it, or do not set resume to never");
    config.given["id"] = std::string(server_id_prefix) + run_id.value;
  }
  config.describe = [host, tags = read_tags(host),
                     name = find_run_name(host, "name", {})](Json& run) {
    if (name) run["name"] = name.value;
    run["tags"] = tags;
    for (const auto& [key, value] : flatten(run_settings(host))) {
      run["params"][key] = setting_text(value);
    }
  };
  config.make_sender = [server = read_server(host, config.secrets)](const Json& run,
                                                                    const SenderContext& context) {
    return std::make_unique<RestSender>(server, run, context);
  };
  return config;
}

struct Mlflow : Tracker {
  explicit Mlflow(Host host) : Tracker(host, read_config(host)) {}
};

std::vector<trainhost_option> options() {
  constexpr uint32_t text = TRAINHOST_TYPE_STRING;
  return tracker_options({
      option("tracking_uri", text, nullptr, "The server. If unset: MLFLOW_TRACKING_URI"),
      option("experiment", text, nullptr,
             "Its name; created if need be. If unset: MLFLOW_EXPERIMENT_NAME, "
             "MLFLOW_EXPERIMENT_ID, or Default"),
      option("name", text, nullptr, "The run's visible name. If unset: run_name"),
      option("tags", TRAINHOST_TYPE_OBJECT, nullptr,
             "The run's tags, by name. If unset: MLFLOW_TAGS, as JSON"),
      option("run_id", text, nullptr,
             "An existing run to log to. If unset: MLFLOW_RUN_ID, the checkpoint's, or a new one"),
      choice("resume", "allow|never", "allow", "Whether to continue the checkpoint's run"),
      choice("log_model", "false|end|checkpoint", nullptr,
             "Upload the final model, or each checkpoint too. If unset: checkpoint if "
             "HF_MLFLOW_LOG_ARTIFACTS is true"),
      max_backlog_option,
  });
}

}  // namespace
}  // namespace trainhost::mlflow

TRAINHOST_PLUGIN(trainhost::mlflow::Mlflow,
                 {.id = "mlflow",
                  .version = TRAINHOST_VERSION,
                  .description = "Logs to an MLflow tracking server, or to Azure ML",
                  .flags = TRAINHOST_PLUGIN_LOGGER | TRAINHOST_PLUGIN_FLUSHES,
                  .provides = "report_to:mlflow report_to:azure_ml",
                  .options = trainhost::mlflow::options()})

// The requests of Comet's own Python client; tests/checks/comet.py records them.
#pragma once

#include <fmt/format.h>

#include "lib/http/url.hpp"
#include "lib/tracking/metrics.hpp"
#include "lib/tracking/sender.hpp"
#include "plugins/callbacks/comet/asset.hpp"

namespace trainhost::comet {

struct Account {
  std::string base_url;  ///< without /clientlib
  std::string api_key;
};

/// The client whose requests ours follow. Comet refuses versions that it thinks too old.
inline constexpr const char* client_version = "3.59.1";
inline constexpr size_t max_batch = 1000;
inline constexpr int experiment_exists = 90999;

/// `run` has "id", "parameters" and "tags", and perhaps "project", "workspace" and "name".
class ClientSender : public Sender {
 public:
  ClientSender(Account account, Json run, const SenderContext& context)
      : account_(std::move(account)),
        run_(std::move(run)),
        key_(run_.at("id")),
        log_(context.log),
        api_({{"Authorization", account_.api_key}}, {}, context) {}

  [[nodiscard]] std::string address() const override { return http::redact(account_.base_url); }
  [[nodiscard]] size_t max_batch_values() const override { return max_batch; }
  [[nodiscard]] http::Seconds keep_alive_interval() const override { return http::Seconds(5); }

  Json open() override {
    if (handshake_.is_null()) handshake_ = create_or_get();
    Json state = {{"run_id", handshake_.value("runId", Json())},
                  {"project_id", handshake_.value("project_id", Json())}};
    report_status(state, true);
    try {
      log_settings();
    } catch (const RejectedError& error) {  // the metrics matter more
      log_(TRAINHOST_LEVEL_WARNING, fmt::format("some settings are missing: {}", error.what()));
    }
    const std::string project_page = text_at(handshake_, "/focusUrl");
    log_(
        TRAINHOST_LEVEL_INFO,
        "logging to " + (project_page.empty() ? "experiment " : http::redact(project_page)) + key_);
    return state;
  }

  void send_metrics(std::span<const Record> records, Json& /*state*/) override {
    Json values = Json::array();
    for (const Record& record : records) {
      for (const auto& [name, value] : record.metrics.items()) {
        values.push_back({{"metricName", grouped_name(name)},
                          {"metricValue", value},
                          {"step", record.step},
                          {"epoch", record.epoch},
                          {"context", nullptr},
                          {"timestamp", record.time_ms}});
      }
    }
    try {
      post_batches("metric", values, metrics_sent_);
    } catch (const RejectedError&) {
      metrics_sent_ = 0;
      throw;
    }
    metrics_sent_ = 0;
  }

  void upload_media(const Record& record, const Json& state) override {
    Asset asset(record, key_);
    asset.query.insert(asset.query.end(), {{"experimentId", key_},
                                           {"projectId", text_at(state, "/project_id")},
                                           {"runId", text_at(state, "/run_id")}});
    http::Request upload{.method = "POST",
                         .url = fmt::format("{}/clientlib/{}/upload?{}", account_.base_url,
                                            asset.route, http::query_string(asset.query)),
                         .headers = api_.credentials(),
                         .body = std::move(asset.body)};
    upload.headers.emplace_back("Content-Type", asset.content_type);
    expect_success(api_.send(upload));
  }

  void send_exit(const Record& record, Json& state) override {
    if (record.exit_reason == TRAINHOST_EXIT_FAILED) {
      post("api/rest/v2/write/experiment/update-status", {{"experimentKey", key_},
                                                          {"isAlive", true},
                                                          {"error", record.message},
                                                          {"hasCrashed", true}});
    }
    report_status(state, false);
  }

  void keep_alive(const Json& state) override { report_status(state, true); }

 private:
  http::Response request(std::string_view path, const Json& body) {
    return api_.post(fmt::format("{}/{}", account_.base_url, path), body);
  }
  void post(std::string_view path, const Json& body) { expect_success(request(path, body)); }

  /// `fields`, and what each call of the handshake and the heartbeat carries.
  [[nodiscard]] Json with_auth(Json fields) const {
    fields.update({{"apiKey", account_.api_key}, {"local_timestamp", now_ms()}});
    return fields;
  }

  Json create_or_get() {
    if (run_.at("resume") != "must") {
      const http::Response created = request(
          "clientlib/logger/add/run", with_auth({{"experimentKey", key_},
                                                 {"offline", false},
                                                 {"projectName", run_.value("project", Json())},
                                                 {"teamName", run_.value("workspace", Json())},
                                                 {"libVersion", client_version},
                                                 {"getOrCreateEnabled", false}}));
      if (created.status / 100 != 4 ||
          value_at(parse_or_null(created.body), "/sdk_error_code") != experiment_exists) {
        // Without a clear answer, the experiment that a second try finds may be our own.
        may_have_created_ |= created.status / 100 != 4;
        return expect_json(created);
      }
      if (run_.at("resume") == "never" && !may_have_created_) {
        throw RejectedError(fmt::format("resume is \"never\", but the experiment {} exists", key_));
      }
    }
    return expect_json(
        request("clientlib/logger/get/run",
                with_auth({{"previousExperiment", key_}, {"libVersion", client_version}})));
  }

  void report_status(const Json& state, bool alive) {
    post("clientlib/status-report/update", with_auth({{"runId", state.at("run_id")},
                                                      {"experimentKey", key_},
                                                      {"projectId", state.at("project_id")},
                                                      {"is_alive", alive},
                                                      {"offline", false}}));
  }

  void log_settings() {
    Json values = Json::array();
    for (const auto& [name, value] : run_.at("parameters").items()) {
      values.push_back({{"parameterName", name},
                        {"parameterValue", value},
                        {"step", nullptr},
                        {"source", "manual"},
                        {"context", nullptr},
                        {"timestamp", run_.at("started_ms")}});
    }
    size_t sent = 0;
    post_batches("parameter", values, sent);
    Json others = {{"hasNestedParams", true}, {"Created from", "trainhost"}};
    if (run_.contains("name")) others["Name"] = run_.at("name");
    for (const auto& [name, value] : others.items()) {
      post("api/rest/v2/write/experiment/log-other",
           {{"experimentKey", key_}, {"key", name}, {"value", value}});
    }
    if (!run_.at("tags").empty()) {
      post("clientlib/tags/add-tags-to-experiment",
           {{"apiKey", account_.api_key}, {"experimentKey", key_}, {"addedTags", run_.at("tags")}});
    }
  }

  /// Starts at `first`, and leaves it at the batch that failed.
  void post_batches(std::string_view kind, const Json& values, size_t& first) {
    for (; first < values.size(); first += max_batch) {
      const auto end = values.begin() + std::min(first + max_batch, values.size());
      post(fmt::format("clientlib/batch/logger/experiment/{}", kind),
           {{"experimentKey", key_}, {"values", Json(values.begin() + first, end)}});
    }
  }

  Account account_;
  Json run_;
  std::string key_;
  LogFunction log_;
  ApiClient api_;
  Json handshake_;
  size_t metrics_sent_ = 0;  ///< of a record that takes several requests, kept for the next try
  bool may_have_created_ = false;
};

}  // namespace trainhost::comet

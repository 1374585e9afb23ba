// A plugin's trainhost_service as a Sender.
#pragma once

#include <trainhost/ext/tracker.h>

#include <deque>
#include <optional>
#include <vector>

#include "plugins/extensions/sending/exchange.hpp"

namespace trainhost::sending {

/// Records as the structs of ext/tracker.h, valid while they and this are.
class RecordViews {
 public:
  explicit RecordViews(std::span<const Record> records) {
    for (const Record& record : records) {
      std::vector<const trainhost_metric*>& metrics = lists_.emplace_back();
      for (const auto& [name, value] : record.metrics.get_ref<const Json::object_t&>()) {
        metrics.push_back(&metrics_.emplace_back(view(name, value)));
      }
      pointers.push_back(&records_.emplace_back(trainhost_record{
          .struct_size = TRAINHOST_RECORD_STRUCT_SIZE,
          .index = record.index,
          .step = record.step,
          .time_ms = record.time_ms,
          .epoch = record.epoch,
          .metrics = metrics.data(),
          .metric_count = metrics.size(),
          .metrics_json = texts_.emplace_back(dump_json(record.metrics)).c_str()}));
    }
  }

  std::vector<const trainhost_record*> pointers;

 private:
  trainhost_metric view(const std::string& name, const Json& value) {
    if (!value.is_object()) {
      const uint32_t kind =
          value.is_number_integer() ? TRAINHOST_METRIC_INT : TRAINHOST_METRIC_FLOAT;
      return {TRAINHOST_METRIC_STRUCT_SIZE, kind, name.c_str(), number_from_json(value)};
    }
    std::vector<double>& counts = counts_.emplace_back();
    for (const Json& count : value.at("counts")) counts.push_back(number_from_json(count));
    const auto number = [&](const char* key) { return number_from_json(value.at(key)); };
    histograms_.push_back({TRAINHOST_HISTOGRAM_STRUCT_SIZE, static_cast<uint32_t>(counts.size()),
                           counts.data(), number("min"), number("max"), number("sum"),
                           number("sum_of_squares")});
    return {TRAINHOST_METRIC_STRUCT_SIZE, TRAINHOST_METRIC_HISTOGRAM, name.c_str(), NAN,
            &histograms_.back()};
  }

  std::deque<trainhost_record> records_;
  std::deque<std::vector<const trainhost_metric*>> lists_;
  std::deque<trainhost_metric> metrics_;
  std::deque<trainhost_histogram> histograms_;
  std::deque<std::vector<double>> counts_;
  std::deque<std::string> texts_;
};

/// `run` has "name" and "settings". The state is the plugin's text.
class ServiceSender : public Sender {
 public:
  ServiceSender(const trainhost_service& service, std::string address, const Json& run,
                const SenderContext& context)
      : service_(service),
        address_(std::move(address)),
        id_(run.at("id")),
        name_(run.at("name")),
        settings_(dump_json(run.at("settings"))),
        api_({}, {}, context),
        delivery_{.struct_size = TRAINHOST_DELIVERY_STRUCT_SIZE,
                  .is_leftover = context.is_leftover ? 1U : 0U,
                  .host_data = this,
                  .run_id = id_.c_str(),
                  .run_name = name_.c_str(),
                  .settings_json = settings_.c_str(),
                  .started_ms = run.at("started_ms"),
                  .first_index = run.at("records_before"),
                  .set_state = set_state,
                  .request = request,
                  .set_error = set_error} {}

  [[nodiscard]] std::string address() const override { return address_; }
  [[nodiscard]] size_t max_batch_values() const override {
    return service_.max_batch_values == 0 ? Sender::max_batch_values() : service_.max_batch_values;
  }

  Json open() override {
    Json state = "";
    call(service_.open, state);
    return state;
  }

  void send_metrics(std::span<const Record> records, Json& state) override {
    const RecordViews views(records);
    call(service_.send, state, views.pointers.data(), views.pointers.size());
  }

  void send_media(const Record& record, Json& state) override {
    trainhost_media_record raw{.struct_size = TRAINHOST_MEDIA_RECORD_STRUCT_SIZE,
                               .kind = TRAINHOST_MEDIA_TABLE,
                               .index = record.index,
                               .step = record.step,
                               .time_ms = record.time_ms,
                               .name = record.name.c_str(),
                               .content_type = "application/json",
                               .bytes = record.media.bytes.data(),
                               .size = record.media.bytes.size()};
    if (record.media.type == MediaContent::Type::text) {
      raw.kind = TRAINHOST_MEDIA_TEXT;
      raw.content_type = "text/plain; charset=utf-8";
    } else if (record.media.type == MediaContent::Type::image) {
      raw.kind = TRAINHOST_MEDIA_IMAGE;
      raw.content_type = "image/png";
    }
    call(service_.send_media, state, &raw);
  }

  void send_exit(const Record& record, Json& state) override {
    const trainhost_exit_record raw{.struct_size = TRAINHOST_EXIT_RECORD_STRUCT_SIZE,
                                    .exit_reason = record.exit_reason,
                                    .step = record.step,
                                    .time_ms = record.time_ms,
                                    .exit_message = record.message.c_str(),
                                    .exit_code = record.exit_code};
    call(service_.send_exit, state, &raw);
  }

 private:
  /// Turns the status of one of the plugin's functions into the exception that the queue acts on.
  void call(auto function, Json& state, auto... arguments) {
    if (function == nullptr) return;
    const std::string before = new_state_ = state.get<std::string>();
    delivery_.state = before.c_str();
    error_ = "it could not send, and gave no reason";
    failed_request_.reset();
    const trainhost_status status = function(service_.self, &delivery_, arguments...);
    if (status == TRAINHOST_INVALID_INPUT) throw RejectedError(error_);
    if (status != TRAINHOST_OK && failed_request_) throw http::RequestError(*failed_request_);
    if (status != TRAINHOST_OK) throw Error(error_);
    state = new_state_;
  }

  static ServiceSender& of(const trainhost_delivery* delivery) {
    return *static_cast<ServiceSender*>(delivery->host_data);
  }

  static void set_state(const trainhost_delivery* delivery, const char* state) noexcept {
    of(delivery).new_state_ = state == nullptr ? "" : state;
  }

  static void set_error(const trainhost_delivery* delivery, const char* message) noexcept {
    of(delivery).failed_request_.reset();
    if (message != nullptr) of(delivery).error_ = message;
  }

  static trainhost_status request(const trainhost_delivery* delivery,
                                  const trainhost_http_request* raw,
                                  const trainhost_http_response** out) noexcept {
    ServiceSender& self = of(delivery);
    if (out != nullptr) *out = nullptr;
    try {
      const http::Response response =
          exchange(raw, [&](const http::Request& each) { return self.api_.send(each); });
      if (out != nullptr) *out = Answer::hand_over(response);
      expect_success(response);
      return TRAINHOST_OK;
    } catch (const http::RequestError& error) {
      set_error(delivery, error.what());
      self.failed_request_ = error;
    } catch (const RejectedError& error) {
      set_error(delivery, error.what());
      return TRAINHOST_INVALID_INPUT;
    } catch (const std::exception& error) {
      set_error(delivery, error.what());
    }
    return TRAINHOST_ERROR;
  }

  trainhost_service service_;
  std::string address_;
  std::string id_;
  std::string name_;
  std::string settings_;
  ApiClient api_;
  trainhost_delivery delivery_;

  // Of the call under way.
  std::string new_state_;
  std::string error_;
  std::optional<http::RequestError> failed_request_;
};

}  // namespace trainhost::sending

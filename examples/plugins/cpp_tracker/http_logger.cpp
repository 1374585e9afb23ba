// Logs a run to a web service. The host supplies the background thread, the spool on disk, retries,
// resume and `trainhost flush`, so this file has only the service's requests.
#include <cstdlib>
#include <string>
#include <trainhost/tracker.hpp>
#include <vector>

namespace {

using trainhost::Delivery;
using trainhost::JsonObject;

class HttpLogger : public trainhost::Service {
 public:
  explicit HttpLogger(trainhost::Host host) {
    address = host.option("url").text();
    if (!address.starts_with("http://") && !address.starts_with("https://")) {
      throw trainhost::InputError("url must start with http:// or https://");
    }
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable meanwhile
    if (const char* token = std::getenv("HTTP_LOGGER_TOKEN")) {
      headers_.push_back(std::string("Authorization: Bearer ") + token);
    }
  }

  // The run's id is the same after a resume, and so is the index of a record that is sent again.
  void open(Delivery& delivery) override {
    post(delivery, "/start",
         JsonObject()
             .add("name", delivery->run_name)
             .add("first_index", delivery->first_index)
             .add_json("settings", delivery->settings_json));
  }

  void send(Delivery& delivery, trainhost::Records records) override {
    std::vector<std::string> rows;
    for (const trainhost_record* record : records) {
      rows.push_back(JsonObject()
                         .add("index", record->index)
                         .add("step", record->step)
                         .add_json("metrics", record->metrics_json)
                         .str());
    }
    post(delivery, "/records", JsonObject().add_json("records", trainhost::json_list(rows)));
  }

  void send_media(Delivery& delivery, const trainhost_media_record& media) override {
    trainhost::HttpRequest request{
        .method = "PUT",
        .url = run_url(delivery) + "/media/" + std::to_string(media.index) +
               "?step=" + std::to_string(media.step) + "&name=" + trainhost::url_encode(media.name),
        .headers = headers_,
        .body = {static_cast<const char*>(media.bytes), media.size}};
    request.headers.push_back(std::string("Content-Type: ") + media.content_type);
    delivery.request(request);
  }

  void send_exit(Delivery& delivery, const trainhost_exit_record& end) override {
    post(delivery, "/end",
         JsonObject().add("exit_code", end.exit_code).add("message", end.exit_message));
  }

 private:
  [[nodiscard]] std::string run_url(const Delivery& delivery) const {
    return address + "/runs/" + delivery->run_id;
  }
  void post(const Delivery& delivery, const char* path, const JsonObject& body) const {
    delivery.request(trainhost::json_post(run_url(delivery) + path, body, headers_));
  }

  std::vector<std::string> headers_;
};

}  // namespace

TRAINHOST_TRACKER(HttpLogger,
                  {.id = "http_logger",
                   .version = "1.0.0",
                   .description = "Logs to a web service, with the token in HTTP_LOGGER_TOKEN",
                   .options = {
                       trainhost::option("url", TRAINHOST_TYPE_STRING, "http://127.0.0.1:8000",
                                         "The service's address"),
                   }})

// What each service implements, and the pieces that their web APIs have in common.
#pragma once

#include <memory>
#include <span>

#include "base/files.hpp"
#include "lib/tracking/record.hpp"
#include "lib/tracking/worker.hpp"

namespace trainhost {

/// The service will never take this. From `open`, the attempt's records stay on disk; otherwise
/// the record at fault goes to refused.jsonl and the rest are sent.
class RejectedError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// From send_files or upload_media: the run has no place for files, so they are not kept.
class NoArtifactStoreError : public RejectedError {
 public:
  using RejectedError::RejectedError;
};

/// After this many answers such as 403 or 404, a leftover stops holding up the present run.
inline constexpr int max_permanent_failures = 3;

/// Delivers one attempt's records, on the background thread.
///
/// `state` is the sender's own, and is stored with the position in the spool. Changes to it count
/// only if the call returns. A call that throws anything but RejectedError is repeated with the
/// same arguments, perhaps by another process, so whatever it did must be safe to do again.
class Sender {
 public:
  virtual ~Sender() = default;

  /// Where it sends, free of secrets. A state made for another address is not used.
  [[nodiscard]] virtual std::string address() const = 0;
  /// A batch holds this many values at most, unless it is a single record.
  [[nodiscard]] virtual size_t max_batch_values() const { return 1000; }
  [[nodiscard]] virtual Seconds keep_alive_interval() const { return Seconds::max(); }
  /// If so, send_files is called on a second Sender in another thread, with a copy of the state.
  [[nodiscard]] virtual bool uploads_in_own_thread() const { return true; }

  /// Creates the run or finds it again, and returns the first state.
  virtual Json open() = 0;
  virtual void send_metrics(std::span<const Record> records, Json& state) = 0;
  /// Stores a media record's file, before send_media. What fails is left to the thread of uploads,
  /// so that a store that is down does not hold up metrics.
  virtual void upload_media(const Record& /*record*/, const Json& /*state*/) {}
  virtual void send_media(const Record& /*record*/, Json& /*state*/) {}
  virtual void send_files(const Record& /*record*/, const fs::path& /*folder*/, Json& /*state*/) {}
  virtual void send_exit(const Record& record, Json& state) = 0;
  virtual void keep_alive(const Json& /*state*/) {}
};

/// What the queue gives a sender.
struct SenderContext {
  LogFunction log;
  std::stop_token stop;
  Seconds request_timeout{60};
  uint64_t max_waiting_file_bytes = UINT64_MAX;
  /// The records are an earlier attempt's, so a later one may have logged to the run since.
  bool is_leftover = false;
};

/// May throw RejectedError. It is called from several threads.
using SenderFactory = std::function<std::unique_ptr<Sender>(const Json& run, const SenderContext&)>;

/// Throws RejectedError if the content was at fault, and http::RequestError for any other failure:
/// a wrong key or address can be corrected, so it must not cost a record.
void expect_success(const http::Response& response);
/// The same, and returns the body, which must be a JSON object.
Json expect_json(const http::Response& response);

/// Null if the text is no JSON.
Json parse_or_null(std::string_view text);
/// The value at a JSON pointer such as "/run/info", or null.
Json value_at(const Json& reply, const std::string& pointer);
/// The text there, or "".
std::string text_at(const Json& reply, const std::string& pointer);
/// The text there. Throws Error if there is none.
std::string required_text_at(const Json& reply, const std::string& pointer);

/// Requests to one service, with its credentials.
class ApiClient {
 public:
  ApiClient(http::Headers credentials, http::Settings settings, const SenderContext& context);

  /// As it is, with no credentials added.
  http::Response send(const http::Request& request) { return client_.send(request); }
  http::Response get(const std::string& url);
  http::Response post(const std::string& url, const Json& body);
  /// Adds no credentials, since the URL may be another host's. Throws as expect_success does.
  http::Response put(http::Request request, int attempts = 1);

  [[nodiscard]] const http::Headers& credentials() const { return credentials_; }
  [[nodiscard]] const std::stop_token& stop_token() const { return client_.stop_token(); }

 private:
  http::Headers credentials_;
  http::Client client_;
};

}  // namespace trainhost

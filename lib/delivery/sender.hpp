// What each service implements, and the pieces that their web APIs have in common.
#pragma once

#include <memory>
#include <span>

#include "base/files.hpp"
#include "lib/delivery/record.hpp"
#include "lib/delivery/worker.hpp"

namespace trainhost::delivery {

/// The service will never take this. From `open`, the attempt's records stay on disk; otherwise
/// the record at fault is set aside and the rest go on.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// From send_files: the run has no place for files, so keeping them would serve nothing.
class NoPlaceForFiles : public Refusal {
 public:
  using Refusal::Refusal;
};

/// After this many answers such as 403 or 404, a leftover stops holding up the present run.
inline constexpr int max_lasting_failures = 3;

/// Delivers one attempt's records, on the background thread.
///
/// `state` is the sender's own, and is stored with the position in the spool. Changes to it count
/// only if the call returns. A call that throws anything but Refusal is repeated with the same
/// arguments, perhaps by another process, so whatever it did must be safe to do again.
class Sender {
 public:
  Sender() = default;
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  virtual ~Sender() = default;

  /// Where it sends, free of secrets. A state made for another address is not used.
  [[nodiscard]] virtual std::string address() const = 0;
  /// A batch holds this many values at most, unless it is a single record.
  [[nodiscard]] virtual size_t max_batch_values() const { return 1000; }
  [[nodiscard]] virtual Seconds keep_alive_interval() const { return Seconds::max(); }
  /// If so, send_files is called on a second Sender in another thread, with a copy of the state.
  [[nodiscard]] virtual bool uploads_apart() const { return true; }

  /// Creates the run or finds it again, and returns the first state.
  virtual Json open() = 0;
  virtual void send_metrics(std::span<const Record> records, Json& state) = 0;
  virtual void send_files(const Record& /*record*/, const fs::path& /*folder*/, Json& /*state*/) {}
  virtual void send_exit(const Record& record, Json& state) = 0;
  virtual void keep_alive(const Json& /*state*/) {}
};

/// What the queue lends to a sender.
struct Context {
  Report report;
  const http::Cancellation* cancellation = nullptr;
  Seconds request_timeout{60};
  uint64_t max_waiting_file_bytes = UINT64_MAX;
  /// The records are an earlier attempt's, so a later one may have logged to the run since.
  bool is_leftover = false;
};

/// May throw Refusal. It is called from several threads.
using MakeSender = std::function<std::unique_ptr<Sender>(const Json& run, const Context&)>;

/// Throws Refusal if the content was at fault, and Setback for any other failure: a wrong key or
/// address can be put right, so it must not cost a record.
void expect_success(const http::Response& response);
/// The same, and returns the body, which must be a JSON object.
Json expect_json(const http::Response& response);

/// The value at a JSON pointer such as "/run/info", or null.
Json value_at(const Json& reply, const std::string& pointer);
/// The text there, or "".
std::string text_at(const Json& reply, const std::string& pointer);
/// The text there. Throws Error if there is none.
std::string required_text_at(const Json& reply, const std::string& pointer);

/// Requests to one service, with its credentials.
class Api {
 public:
  Api(http::Headers credentials, http::Settings settings, const Context& context);

  http::Response get(const std::string& url);
  http::Response post(const std::string& url, const Json& body);
  /// Streams bytes with exactly these headers: the address may be another host's.
  http::Response put_range(const std::string& url, const http::Headers& headers,
                           const http::FileRange& bytes, int attempts = 1);
  void put(const std::string& url, const http::Headers& headers, std::string body);

  [[nodiscard]] const http::Headers& credentials() const { return credentials_; }

 private:
  http::Headers credentials_;
  http::Client client_;
};

/// A file open for sending or hashing.
struct OpenFile {
  explicit OpenFile(const fs::path& path);
  FileDescriptor descriptor;
  http::FileRange whole;
};

}  // namespace trainhost::delivery

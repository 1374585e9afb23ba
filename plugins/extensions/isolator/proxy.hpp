// Stands for one instance in the host, and passes each call on to its process.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "services.hpp"

namespace trainhost::isolation {

class ProcessProxy final : public Proxy {
 public:
  /// `launch` gives a process that has loaded the plugin, or throws.
  ProcessProxy(const IsolatedLibrary::Request& request,
               std::function<std::unique_ptr<Process>()> launch)
      : request_(request), launch_(std::move(launch)) {}

  trainhost_status start() override;
  [[nodiscard]] bool is_alive() const override { return services_.has_value(); }

  // The functions of the ABI. Their `self` is a Proxy.
  static trainhost_status handle(void* self, const trainhost_event* event,
                                 trainhost_control* control);
  static trainhost_status save(void* self, const trainhost_writer* writer);
  static trainhost_status load(void* self, uint32_t version, const void* bytes, uint64_t size);
  static trainhost_status fetch(void* self, const trainhost_fetch_request* request,
                                const char** directory);
  static void destroy(void* self);

 private:
  static ProcessProxy& of(void* self) {
    return static_cast<ProcessProxy&>(*static_cast<Proxy*>(self));
  }

  /// `write(Wire&)` adds the arguments, and `read(Wire&)` takes the results of a success.
  template <class Write, class Read>
  trainhost_status call(Call kind, double seconds, Write write, Read read);
  [[nodiscard]] double seconds_for(const trainhost_event& event) const;
  [[nodiscard]] std::string cause_of_silence(double seconds) const;
  trainhost_status fail(const std::string& message) const;
  /// Lets the process run its exit handlers, then ends it and its group.
  void wind_up();
  void end_process();

  const IsolatedLibrary::Request request_;
  const std::function<std::unique_ptr<Process>()> launch_;
  std::unique_ptr<Process> process_;
  std::optional<HostServices> services_;
  std::string fetched_;
};

}  // namespace trainhost::isolation

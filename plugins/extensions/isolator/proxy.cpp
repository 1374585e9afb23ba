#include "proxy.hpp"

#include <fmt/format.h>

namespace trainhost::isolation {
namespace {

constexpr auto nothing = [](Wire& /*wire*/) {};

/// The host's own message names an event, and a save.
const char* place_of(Call call) {
  switch (call) {
    case Call::create: return " in create";
    case Call::load: return " while its state was restored";
    case Call::fetch: return " in fetch";
    case Call::destroy: return " in destroy";
    default: return "";
  }
}

}  // namespace

trainhost_status ProcessProxy::fail(const std::string& message) const {
  request_.host->set_error(request_.host, message.c_str());
  return TRAINHOST_ERROR;
}

std::string ProcessProxy::cause_of_silence(double seconds) const {
  const std::optional<std::string> ending = process_->ending();
  if (!ending) return fmt::format("was killed after the {:g} s of plugin_timeout", seconds);
  return process_->is_unread() ? *ending + " since its last call" : *ending;
}

template <class Write, class Read>
trainhost_status ProcessProxy::call(Call kind, double seconds, Write write, Read read) {
  if (!is_alive()) return fail("its process has ended");
  std::string cause;
  try {
    Wire request;
    request.put(kind, *request_.host->state);
    write(request);
    services_->loans.clear();
    process_->allow(seconds);
    process_->send(request.bytes());
    for (;;) {
      Arena arena;
      Wire message(process_->receive(), arena);
      if (const auto number = message.take<uint32_t>(); number != returned) {
        process_->send(services_->answer(number, message));
        continue;
      }
      const auto status = message.take<trainhost_status>();
      if (status != TRAINHOST_OK) return status;
      read(message);
      services_->loans.apply_writes();
      return status;
    }
  } catch (const GaveUp&) {
    cause = cause_of_silence(seconds);
  } catch (const std::exception& error) {
    cause = fmt::format("was killed ({})", error.what());
  }
  const std::string message = fmt::format("its process {}{}", cause, place_of(kind));
  process_->kill();
  if (kind == Call::destroy) {  // it has had its exit event, and meant the holds that it left
    request_.host->log(request_.host, TRAINHOST_LEVEL_WARNING, message.c_str());
  } else {
    services_->clean_up();
  }
  end_process();
  return fail(message);
}

trainhost_status ProcessProxy::start() {
  end_process();
  try {
    process_ = launch_();
    services_.emplace(request_, *process_);
  } catch (const std::exception& error) {
    return fail(error.what());
  }
  const trainhost_status status = call(
      Call::create, request_.timeout, [&](Wire& wire) { services_->describe_host(wire); }, nothing);
  if (status != TRAINHOST_OK) wind_up();
  return status;
}

void ProcessProxy::end_process() {
  services_.reset();
  process_.reset();
}

void ProcessProxy::wind_up() {
  if (!is_alive()) return;
  process_->allow(request_.timeout);
  process_->await_end();
  if (const std::optional<std::string> ending = process_->ending();
      ending != Process::normal_ending) {
    const std::string message =
        fmt::format("its process {} after its last call",
                    ending.value_or("was killed, as it went on for all of plugin_timeout"));
    request_.host->log(request_.host, TRAINHOST_LEVEL_WARNING, message.c_str());
  }
  end_process();
}

/// A plugin that sends things has a limit of its own for doing so at exit.
double ProcessProxy::seconds_for(const trainhost_event& event) const {
  if (event.type != TRAINHOST_EVENT_EXIT || request_.timeout == 0) return request_.timeout;
  const trainhost_host* host = request_.host;
  const trainhost_value* flushes = host->argument(host, "flush_only");
  if (flushes != nullptr && flushes->integer != 0) return 0;
  const trainhost_value* own = host->option(host, "flush_timeout");
  return request_.timeout + (own == nullptr ? 0 : std::max(own->number, 0.0));
}

trainhost_status ProcessProxy::handle(void* self, const trainhost_event* event,
                                      trainhost_control* control) {
  return of(self).call(
      Call::event, of(self).seconds_for(*event), [&](Wire& wire) { wire.put(*event); },
      [&](Wire& wire) { wire(*control); });
}

trainhost_status ProcessProxy::save(void* self, const trainhost_writer* writer) {
  trainhost_status written = TRAINHOST_OK;
  const trainhost_status status =
      of(self).call(Call::save, of(self).request_.timeout, nothing, [&](Wire& wire) {
        const auto size = wire.take<uint64_t>();
        const char* bytes = nullptr;
        wire.array(bytes, size);
        if (bytes == nullptr) throw DamagedMessage();
        written = writer->write(writer, bytes, size);
      });
  return status == TRAINHOST_OK ? written : status;
}

trainhost_status ProcessProxy::load(void* self, uint32_t version, const void* bytes,
                                    uint64_t size) {
  const auto write = [&](Wire& wire) {
    const auto* data = static_cast<const char*>(bytes);
    wire.put(version, size);
    wire.array(data, size);
  };
  return of(self).call(Call::load, of(self).request_.timeout, write, nothing);
}

/// A download takes as long as it takes, and comes before there is any training to lose.
trainhost_status ProcessProxy::fetch(void* self, const trainhost_fetch_request* request,
                                     const char** directory) {
  return of(self).call(
      Call::fetch, 0, [&](Wire& wire) { wire.put(*request); },
      [&](Wire& wire) {
        if (const auto* folder = wire.take<const char*>())
          *directory = of(self).fetched_.assign(folder).c_str();
      });
}

void ProcessProxy::destroy(void* self) {
  const std::unique_ptr<ProcessProxy> proxy(&of(self));
  if (proxy->is_alive()) proxy->call(Call::destroy, proxy->request_.timeout, nothing, nothing);
  proxy->wind_up();
}

}  // namespace trainhost::isolation

// Serves ext/http.h and ext/tracker.h. It has no instance of its own, and works through the host
// table of the plugin that calls, so it also serves one that runs in a child process.
#include <dlfcn.h>

#include <trainhost/plugin.hpp>

#include "base/wording.hpp"
#include "lib/tracking/run_config.hpp"
#include "lib/tracking/tracker.hpp"
#include "plugins/extensions/sending/service_sender.hpp"

namespace trainhost::sending {
namespace {

constexpr int state_format = 1;

const trainhost_http_response* send(const trainhost_host* /*host*/,
                                    const trainhost_http_request* raw) noexcept try {
  return Answer::hand_over(exchange(raw, [](const http::Request& request) {
    http::Settings settings;
    settings.stall_timeout = std::max(settings.stall_timeout, request.timeout);
    return http::Client(settings).send(request);
  }));
} catch (const std::exception&) {
  return nullptr;
}

/// The instance's options that `trainhost flush` needs again. Secret ones are not among them.
std::vector<std::string> connection_options(Host host) {
  std::vector<std::string> names;
  for (const Value& each : host.argument("plugins")[host.instance_name()].items()) {
    const auto others = {"library", "resume", "send_interval", "request_timeout", "flush_timeout"};
    if (std::ranges::count(others, each.key()) == 0) names.push_back(each.key());
  }
  return names;
}

TrackerConfig read_config(Host host, const trainhost_service& service,
                          const std::vector<std::string>& options) {
  TrackerConfig config{
      .plugin =
          host.argument("plugins")[host.instance_name()]["library"].text_or(host.instance_name()),
      .has_own_handlers = true,
      .shows_media = service.send_media != nullptr,
      .resume = Value(host.raw()->option(host.raw(), "resume"), "resume").text_or("allow"),
      .defaults = {{"id", random_hex(32)}}};
  if (Dl_info place{}; ::dladdr(reinterpret_cast<const void*>(service.send), &place) != 0) {
    config.library = place.dli_fname;
  }
  for (const std::string& name : options) config.connection_options.push_back(name.c_str());
  config.describe = [host](Json& run) {
    run["name"] = host.argument("run_name").text_or("");
    run["settings"] = run_settings(host);
  };
  config.make_sender =
      [service, address = without_credentials(service.address == nullptr ? "" : service.address)](
          const Json& run, const SenderContext& context) {
        return std::make_unique<ServiceSender>(service, address, run, context);
      };
  return config;
}

}  // namespace
}  // namespace trainhost::sending

struct trainhost_tracker {
  trainhost_tracker(trainhost::Host caller, const trainhost_service& service)
      : host(caller.raw()),
        options(trainhost::sending::connection_options(caller)),
        tracker(caller, trainhost::sending::read_config(caller, service, options)) {}

  const trainhost_host* host;
  std::vector<std::string> options;
  trainhost::Tracker tracker;
  std::string state;
};

namespace trainhost::sending {
namespace {

trainhost_status create(const trainhost_host* host, const trainhost_service* service,
                        trainhost_tracker** out) noexcept {
  return guarded(host, [&] {
    if (service == nullptr || !TRAINHOST_HAS(trainhost_service, service, send_exit) ||
        service->send == nullptr || out == nullptr) {
      throw Error("a tracker needs a service with its struct_size and send");
    }
    *out = std::make_unique<trainhost_tracker>(Host(host), *service).release();
  });
}

trainhost_status on_event(trainhost_tracker* self, const trainhost_event* raw) noexcept {
  return guarded(self->host, [&] {
    trainhost_control unused{};
    Event event(*raw, unused);
    switch (raw->type) {
      case TRAINHOST_EVENT_INIT_END: return self->tracker.on_init_end(event);
      case TRAINHOST_EVENT_LOG: return self->tracker.on_log(event);
      case TRAINHOST_EVENT_PREDICT: return self->tracker.on_predict(event);
      case TRAINHOST_EVENT_EXIT: return self->tracker.on_exit(event);
      default: return;
    }
  });
}

trainhost_status save(trainhost_tracker* self, const char** state) noexcept {
  return guarded(self->host, [&] {
    Json saved = Json::parse(self->tracker.save_state());
    saved["format"] = state_format;
    *state = (self->state = dump_json(saved)).c_str();
  });
}

trainhost_status load(trainhost_tracker* self, const void* bytes, uint64_t size) noexcept {
  return guarded(self->host, [&] {
    const std::string_view text(static_cast<const char*>(bytes), size);
    if (value_at(parse_or_null(text), "/format") != state_format) {
      throw InputError("its saved state is damaged, or from a newer trainhost; use that version");
    }
    self->tracker.load_state(text, Tracker::state_version);
  });
}

struct Plugin {
  Host host;

  static const void* extension(std::string_view id) {
    static constexpr trainhost_http_ext http_table{.struct_size = TRAINHOST_HTTP_EXT_STRUCT_SIZE,
                                                   .send = send};
    static constexpr trainhost_tracker_ext tracker_table{
        .struct_size = TRAINHOST_TRACKER_EXT_STRUCT_SIZE,
        .create = create,
        .destroy = [](trainhost_tracker* self) { delete self; },
        .on_event = on_event,
        .save = save,
        .load = load};
    if (id == TRAINHOST_EXT_HTTP) return &http_table;
    return id == TRAINHOST_EXT_TRACKER ? &tracker_table : nullptr;
  }
};

}  // namespace
}  // namespace trainhost::sending

TRAINHOST_PLUGIN(trainhost::sending::Plugin,
                 {.id = "sending",
                  .version = TRAINHOST_VERSION,
                  .description = "Gives other plugins HTTP, and a tracker's background sender",
                  .provides = "extension:trainhost.http/1 extension:trainhost.tracker/1"})

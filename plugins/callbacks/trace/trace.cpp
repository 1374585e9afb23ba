// Writes "<event> <global_step>" for each event to output_dir/trace.txt.
#include <fmt/format.h>

#include <optional>
#include <trainhost/plugin.hpp>

#include "base/files.hpp"

namespace trainhost {
namespace {

class Trace {
 public:
  explicit Trace(Host host) : host_(host) {
    if (host.option("all_events").boolean()) return;
    host.ignore_event(TRAINHOST_EVENT_GRADIENTS_READY);
    host.ignore_event(TRAINHOST_EVENT_EVALUATE_BEGIN);
  }

  void on_init_end(Event& event) {
    const fs::path folder = host_.argument("output_dir").text();
    file_.emplace(folder / expand_home(host_.option("file").text()));
    on_event(event);
  }

  void on_exit(Event& event) {
    if (host_.option("all_events").boolean()) on_event(event);
  }

  void on_event(Event& event) {
    if (file_) file_->write(fmt::format("{} {}\n", event->name, event.step()));
  }

 private:
  Host host_;
  std::optional<FileWriter> file_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::Trace,
                 {.id = "trace",
                  .version = TRAINHOST_VERSION,
                  .description = "Writes each event of this attempt and its step to a file",
                  .flags = TRAINHOST_PLUGIN_LOGGER,
                  .options = {
                      trainhost::option("file", TRAINHOST_TYPE_STRING, "trace.txt",
                                        "Where to write, relative to output_dir"),
                      trainhost::option("all_events", TRAINHOST_TYPE_BOOL, "false",
                                        "Include the events that Trainer lacks: gradients_ready, "
                                        "evaluate_begin and exit"),
                  }})

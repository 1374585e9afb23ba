/* Stops training once the logged loss is low enough. It builds with one line:
 *
 *   cc -shared -fPIC $(pkg-config --cflags trainhost) stop_at_loss.c -o libstop_at_loss.so
 */
#include <stdio.h>
#include <string.h>
#include <trainhost/plugin.h>

static trainhost_status on_log(void* self, const trainhost_event* event,
                               trainhost_control* control) {
  (void)control;
  const trainhost_host* host = self; /* a plugin with no create gets the host's table as self */
  const double target = host->option(host, "target")->number;
  for (uint64_t i = 0; i < event->metric_count; ++i) {
    const trainhost_metric* metric = event->metrics[i];
    if (strcmp(metric->name, "loss") == 0 && metric->value < target) {
      char reason[80];
      snprintf(reason, sizeof reason, "the loss is %.4g, below %.4g", metric->value, target);
      host->request_stop(host, reason);
    }
  }
  return TRAINHOST_OK;
}

static const trainhost_option target = {
    .struct_size = TRAINHOST_OPTION_STRUCT_SIZE,
    .type = TRAINHOST_TYPE_FLOAT,
    .name = "target",
    .default_value = "0.1",
    .help = "Stop when the logged loss is below this",
};
static const trainhost_option* const options[] = {&target, NULL};

static const trainhost_callbacks callbacks = {
    .struct_size = TRAINHOST_CALLBACKS_STRUCT_SIZE,
    .on_log = on_log,
};

static const trainhost_plugin plugin = {
    TRAINHOST_PLUGIN_HEAD, .id = "stop_at_loss",
    .version = "1.0.0",    .description = "Stops training once the loss is low enough",
    .options = options,    .callbacks = &callbacks,
};

const trainhost_plugin* trainhost_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  (void)host_major;
  (void)host_minor;
  return &plugin;
}

/* Logs a moving average of the training loss. trainhost/plugin.h lists the other events. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trainhost/ext/media.h>
#include <trainhost/ext/state.h>
#include <trainhost/plugin.h>

/* A library can have several instances, so keep everything here and nothing in globals. */
typedef struct {
  const trainhost_host* host;
  double decay;
  double average;
} Plugin;

static trainhost_status create(const trainhost_host* host, void** self) {
  const double decay = host->option(host, "decay")->number;
  if (decay < 0 || decay >= 1) {
    host->set_error(host, "decay must be at least 0 and below 1");
    return TRAINHOST_INVALID_INPUT;
  }
  Plugin* plugin = malloc(sizeof *plugin);
  if (!plugin) {
    host->set_error(host, "out of memory");
    return TRAINHOST_ERROR;
  }
  *plugin = (Plugin){.host = host, .decay = decay, .average = NAN};
  *self = plugin;
  return TRAINHOST_OK;
}

static trainhost_status on_step_end(void* self, const trainhost_event* event,
                                    trainhost_control* control) {
  (void)control; /* control->request |= TRAINHOST_SAVE would ask for a checkpoint */
  Plugin* plugin = self;
  const double loss = event->state->loss;
  if (!isfinite(loss)) return TRAINHOST_OK;
  plugin->average =
      isnan(plugin->average) ? loss : plugin->decay * plugin->average + (1 - plugin->decay) * loss;
  return TRAINHOST_OK;
}

/* Whenever the loss is logged, every logger gets our metric too. */
static trainhost_status on_log(void* self, const trainhost_event* event,
                               trainhost_control* control) {
  (void)control;
  const Plugin* plugin = self;
  for (uint64_t i = 0; i < event->metric_count; ++i) {
    if (strcmp(event->metrics[i]->name, "loss") == 0) {
      return plugin->host->add_metric(plugin->host, "my_plugin/smoothed_loss", plugin->average);
    }
  }
  return TRAINHOST_OK;
}

/* Trackers show text, images and tables too. The other headers in trainhost/ext/ are used in the
 * same way. */
static trainhost_status on_train_end(void* self, const trainhost_event* event,
                                     trainhost_control* control) {
  (void)event;
  (void)control;
  const Plugin* plugin = self;
  const trainhost_media_ext* media = plugin->host->get_extension(plugin->host, TRAINHOST_EXT_MEDIA);
  if (!media) return TRAINHOST_OK; /* a 1.0 host */
  char text[64];
  snprintf(text, sizeof text, "The smoothed loss ended at %g", plugin->average);
  const trainhost_media summary = {.struct_size = TRAINHOST_MEDIA_STRUCT_SIZE,
                                   .kind = TRAINHOST_MEDIA_TEXT,
                                   .name = "my_plugin/summary",
                                   .text = text};
  return media->add(plugin->host, &summary);
}

/* The average goes into each checkpoint, so a resumed run logs what an unbroken one logs. */
enum { STATE_VERSION = 1 };

static trainhost_status save(void* self, const trainhost_writer* writer) {
  const Plugin* plugin = self;
  return writer->write(writer, &plugin->average, sizeof plugin->average);
}

static trainhost_status load(void* self, uint32_t version, const void* bytes, uint64_t size) {
  Plugin* plugin = self;
  if (version != STATE_VERSION || size != sizeof plugin->average) {
    plugin->host->set_error(plugin->host, "its saved state is from another version of the plugin");
    return TRAINHOST_INVALID_INPUT;
  }
  memcpy(&plugin->average, bytes, size);
  return TRAINHOST_OK;
}

static const void* get_extension(const char* id) {
  static const trainhost_state_ext state = {
      .struct_size = TRAINHOST_STATE_EXT_STRUCT_SIZE,
      .format_version = STATE_VERSION,
      .save = save,
      .load = load,
  };
  return strcmp(id, TRAINHOST_EXT_STATE) == 0 ? &state : NULL;
}

const trainhost_plugin* trainhost_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  (void)host_major;
  (void)host_minor;
  static const trainhost_option decay = {
      .struct_size = TRAINHOST_OPTION_STRUCT_SIZE,
      .type = TRAINHOST_TYPE_FLOAT,
      .name = "decay",
      .default_value = "0.9",
      .help = "How much of the average each step keeps",
  };
  static const trainhost_option* const options[] = {&decay, NULL};
  static const trainhost_callbacks callbacks = {
      .struct_size = TRAINHOST_CALLBACKS_STRUCT_SIZE,
      .on_step_end = on_step_end,
      .on_log = on_log,
      .on_train_end = on_train_end,
  };
  static const trainhost_plugin descriptor = {
      TRAINHOST_PLUGIN_HEAD,
      .id = "my_plugin",
      .version = "0.1.0",
      .description = "Logs a moving average of the training loss",
      .options = options,
      .create = create,
      .destroy = free,
      .callbacks = &callbacks,
      .get_extension = get_extension,
  };
  return &descriptor;
}

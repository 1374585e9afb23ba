/* Times each event of the plugin that is loaded between two instances of this one, "a" and "z", and
 * writes the medians in microseconds. Built with IDLE, it is that plugin: it hears all, and does
 * nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <trainhost/plugin.h>

#ifdef IDLE
#define ID "idle"

static trainhost_status on_event(void* self, const trainhost_event* event,
                                 trainhost_control* control) {
  (void)self;
  (void)event;
  (void)control;
  return TRAINHOST_OK;
}
#else
#define ID "bracket"

enum { most_samples = 4096 };
static struct {
  const char* name;
  size_t count;
  double samples[most_samples];
} events[TRAINHOST_EVENT_COUNT];

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static trainhost_status report(void) {
  FILE* file = fopen("event_costs.txt", "w");
  if (file == NULL) return TRAINHOST_ERROR;
  for (size_t i = 0; i < TRAINHOST_EVENT_COUNT; ++i) {
    if (events[i].count == 0) continue;
    qsort(events[i].samples, events[i].count, sizeof(double), compare);
    fprintf(file, "%s %f\n", events[i].name, events[i].samples[events[i].count / 2]);
  }
  return fclose(file) == 0 ? TRAINHOST_OK : TRAINHOST_ERROR;
}

static trainhost_status on_event(void* self, const trainhost_event* event,
                                 trainhost_control* control) {
  (void)control;
  static struct timespec start;
  if (((const trainhost_host*)self)->instance_name[0] == 'a')
    return clock_gettime(CLOCK_MONOTONIC, &start);
  struct timespec end;
  clock_gettime(CLOCK_MONOTONIC, &end);
  events[event->type].name = event->name;
  if (events[event->type].count < most_samples) {
    events[event->type].samples[events[event->type].count++] =
        (end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) * 1e-3;
  }
  return event->type == TRAINHOST_EVENT_EXIT ? report() : TRAINHOST_OK;
}
#endif

const trainhost_plugin* trainhost_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  (void)host_major;
  (void)host_minor;
#define SIX on_event, on_event, on_event, on_event, on_event, on_event
  static const trainhost_callbacks callbacks = {TRAINHOST_CALLBACKS_STRUCT_SIZE, 0, SIX, SIX, SIX};
  static const trainhost_plugin plugin = {TRAINHOST_PLUGIN_HEAD, .id = ID, .callbacks = &callbacks};
  return &plugin;
}

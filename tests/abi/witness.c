/* Built from the frozen 1.0 headers. It uses every event and every service of that version, and
 * writes what it sees to output_dir/witness.jsonl: a layout check cannot see a change of meaning.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "every_header.h"

typedef struct {
  const trainhost_host* host;
  FILE* file;
  int64_t steps_seen; /* saved */
} Witness;

/* As text, since JSON has no NaN. */
static void note(const Witness* witness, const char* key, double value) {
  fprintf(witness->file, ", \"%s\": \"%.17g\"", key, value);
}
static void note_text(const Witness* witness, const char* key, const char* text) {
  fprintf(witness->file, ", \"%s\": \"%s\"", key, text);
}
#define NOTE(from, field) note(witness, #field, (double)(from)->field)

static void note_event(const Witness* witness, const trainhost_event* event) {
  const trainhost_state* state = event->state;
  NOTE(state, rank), NOTE(state, local_rank), NOTE(state, world_size), NOTE(state, global_step);
  NOTE(state, max_steps), NOTE(state, resumed_step), NOTE(state, epoch);
  NOTE(state, num_train_epochs), NOTE(state, logging_steps), NOTE(state, eval_steps);
  NOTE(state, save_steps), NOTE(state, num_samples_seen), NOTE(state, num_input_tokens_seen);
  NOTE(state, loss), NOTE(state, loss_scale), NOTE(state, best_metric);
  NOTE(state, best_global_step), NOTE(witness, steps_seen);
  NOTE(event, type), NOTE(event, batch_index), NOTE(event, batch_count);
  NOTE(event, exit_reason), NOTE(event, exit_code);
  note_text(witness, "metric_prefix", event->metric_prefix);
  note_text(witness, "checkpoint_dir", event->checkpoint_dir);
  for (uint64_t i = 0; i < event->metric_count; ++i) {
    const trainhost_metric* metric = event->metrics[i];
    fprintf(
        witness->file, ", \"metric %s\": \"%.17g\"", metric->name,
        metric->kind == TRAINHOST_METRIC_HISTOGRAM ? metric->histogram->counts[1] : metric->value);
  }
}

static void note_settings(const Witness* witness) {
  const trainhost_host* host = witness->host;
  const trainhost_console_ext* console = host->get_extension(host, TRAINHOST_EXT_CONSOLE);
  NOTE(host, abi_major);
  note_text(witness, "instance_name", host->instance_name);
  note(witness, "option", host->option(host, "sizes")->items[1]->number);
  note(witness, "seed", (double)host->argument(host, "seed")->integer);
  note(witness, "config_type", host->model_config(host)->type);
  note(witness, "width", console->width(host));
  console->set_status(host, console->has_color(host) ? "colour" : "plain");
  console->print(host, "printed by the witness");
  host->log(host, TRAINHOST_LEVEL_WARNING, "logged by the witness");
}

static trainhost_status use_services(Witness* witness, const trainhost_event* event) {
  static const double counts[] = {1, 7};
  static const trainhost_histogram histogram = {
      TRAINHOST_HISTOGRAM_STRUCT_SIZE, 2, counts, 0, 1, 7, 7};
  const trainhost_host* host = witness->host;
  const trainhost_tensors_ext* tensors = host->get_extension(host, TRAINHOST_EXT_TENSORS);
  const trainhost_holds_ext* holds = host->get_extension(host, TRAINHOST_EXT_HOLDS);
  const trainhost_parameter_info* first = tensors->parameter(host, 0);
  trainhost_device_memory memory = {TRAINHOST_DEVICE_MEMORY_STRUCT_SIZE};
  DLTensor one = {0}, other = {0};
  double value = 0;
  trainhost_status status = TRAINHOST_OK;
  switch (event->type) {
    case TRAINHOST_EVENT_INIT_END: note_settings(witness); break;
    case TRAINHOST_EVENT_STEP_BEGIN:
      status = tensors->set_learning_rate(host, 0.125) | tensors->learning_rate(host, &value);
      note(witness, "rate", value);
      note(witness, "memory_status", tensors->device_memory(host, &memory));
      break;
    case TRAINHOST_EVENT_GRADIENTS_READY:
      status = tensors->weights(host, first->name, TRAINHOST_READ, &one) |
               tensors->gradient(host, first->name, TRAINHOST_WRITE, &other);
      NOTE(first, element_count);
      break;
    case TRAINHOST_EVENT_PREDICTION_STEP:
      status = tensors->predictions(host, &one) | tensors->labels(host, &other);
      break;
    case TRAINHOST_EVENT_STEP_END:
      status = host->add_metric(host, "witness/steps", (double)++witness->steps_seen) |
               host->add_histogram(host, "witness/histogram", &histogram);
      if (witness->steps_seen == 3) host->request_stop(host, "the witness has seen enough");
      break;
    case TRAINHOST_EVENT_SAVE:
      status =
          holds->hold(host, event->checkpoint_dir) | holds->release(host, event->checkpoint_dir);
      break;
    case TRAINHOST_EVENT_TRAIN_END:
      status = host->latest_metric(host, "witness/steps", &value);
      note(witness, "latest", value);
      break;
    default: break;
  }
  if (one.data && other.data) {
    note(witness, "one_count", (double)trainhost_element_count(&one));
    note(witness, "other_count", (double)trainhost_element_count(&other));
  }
  return status;
}

static trainhost_status on_event(void* self, const trainhost_event* event,
                                 trainhost_control* control) {
  Witness* witness = self;
  if (event->type == TRAINHOST_EVENT_INIT_END) {
    char path[4096];
    const trainhost_host* host = witness->host;
    snprintf(path, sizeof path, "%s/witness.jsonl", host->argument(host, "output_dir")->text);
    witness->file = fopen(path, "w");
  }
  if (event->type == TRAINHOST_EVENT_STEP_END) { /* the run logs at each step, and never saves */
    if (event->state->global_step == 1) control->veto = TRAINHOST_LOG;
    if (event->state->global_step == 2) control->request = TRAINHOST_EVALUATE | TRAINHOST_SAVE;
  }
  fprintf(witness->file, "{\"event\": \"%s\"", event->name);
  note_event(witness, event);
  const trainhost_status status = use_services(witness, event);
  fputs("}\n", witness->file);
  return status;
}

static trainhost_status create(const trainhost_host* host, void** self) {
  Witness* witness = *self = calloc(1, sizeof *witness);
  witness->host = host;
  return TRAINHOST_OK;
}

static void destroy(void* self) {
  Witness* witness = self;
  if (witness->file) fclose(witness->file);
  free(witness);
}

static trainhost_status save(void* self, const trainhost_writer* writer) {
  return writer->write(writer, &((Witness*)self)->steps_seen, sizeof(int64_t));
}

static trainhost_status load(void* self, uint32_t version, const void* bytes, uint64_t size) {
  Witness* witness = self;
  if (version != 7 || size != sizeof witness->steps_seen) {
    witness->host->set_error(witness->host, "this is not its state");
    return TRAINHOST_INVALID_INPUT;
  }
  memcpy(&witness->steps_seen, bytes, size);
  return TRAINHOST_OK;
}

static const void* get_extension(const char* id) {
  static const trainhost_state_ext state = {TRAINHOST_STATE_EXT_STRUCT_SIZE, 7, save, load};
  return strcmp(id, TRAINHOST_EXT_STATE) == 0 ? &state : NULL;
}

const trainhost_plugin* trainhost_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  (void)host_major;
  (void)host_minor;
  static const trainhost_option sizes = {TRAINHOST_OPTION_STRUCT_SIZE, TRAINHOST_TYPE_LIST, "sizes",
                                         "[1, 2.5]", "Any list"};
  static const trainhost_option* const options[] = {&sizes, NULL};
  static const trainhost_callbacks callbacks = {TRAINHOST_CALLBACKS_STRUCT_SIZE,
                                                0,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event,
                                                on_event};
  static const trainhost_plugin plugin = {TRAINHOST_PLUGIN_HEAD,
                                          .id = "witness",
                                          .options = options,
                                          .create = create,
                                          .destroy = destroy,
                                          .callbacks = &callbacks,
                                          .get_extension = get_extension,
                                          .flags = TRAINHOST_PLUGIN_READS_PREDICTIONS};
  return &plugin;
}

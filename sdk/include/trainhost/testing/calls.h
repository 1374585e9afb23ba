/* The test host's single calls into a plugin. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_CALLS_H
#define TRAINHOST_TESTING_CALLS_H

#include <sys/stat.h>

#include "../ext/state.h"
#include "services.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

/* Takes in what a function of the plugin returned. */
static inline trainhost_status trainhost_mock_returned(trainhost_test* test, const char* function,
                                                       trainhost_status status) {
  if (status != TRAINHOST_OK) {
    trainhost_mock_fail(test, status, function,
                        *test->message ? test->message : "it failed without calling set_error");
  }
  test->message[0] = '\0';
  return test->status;
}

static inline trainhost_status trainhost_test_create(trainhost_test* test) {
  const trainhost_plugin* plugin = test->plugin;
  if (plugin->required_host_minor > test->host.abi_minor) {
    trainhost_mock_fail(test, TRAINHOST_INVALID_INPUT, "loading",
                        "its required_host_minor is above this host's");
  }
  for (const trainhost_option* const* each = plugin->options; each && *each; ++each) {
    if (((*each)->flags & TRAINHOST_OPTION_REQUIRED) &&
        trainhost_mock_option(&test->host, (*each)->name)->type == TRAINHOST_TYPE_NULL) {
      trainhost_mock_fail(test, TRAINHOST_INVALID_INPUT, (*each)->name, "this option is required");
    }
  }
  if (test->status != TRAINHOST_OK || test->created) return test->status;
  trainhost_mock_write_json(&test->memory, &test->arguments);
  test->request = test->veto = test->ignored = 0;
  test->swapped = 0;
  test->self = plugin->create ? NULL : &test->host;
  const trainhost_status status = plugin->create ? plugin->create(&test->host, &test->self) : 0;
  test->created = status == TRAINHOST_OK;
  return trainhost_mock_returned(test, "create", status);
}

static inline trainhost_handler trainhost_mock_handler(const trainhost_test* test, uint32_t type) {
  const trainhost_callbacks* callbacks = test->plugin->callbacks;
  const size_t offset = offsetof(trainhost_callbacks, on_init_end) + type * sizeof(void*);
  trainhost_handler handler = NULL;
  if (callbacks && offset < callbacks->struct_size && !(test->ignored >> type & 1u)) {
    memcpy((void*)&handler, (const char*)callbacks + offset, sizeof handler);
  }
  return handler;
}

/* What is wrong with a handler's answer, or NULL. */
static inline const char* trainhost_mock_bad_control(uint32_t type, trainhost_control control) {
  const uint32_t actions = TRAINHOST_LOG | TRAINHOST_EVALUATE | TRAINHOST_SAVE;
  if (control.request >= 2u * TRAINHOST_KEEP_CHECKPOINT) return "it requested an unknown flag";
  if (control.veto & ~actions) return "only LOG, EVALUATE and SAVE can be vetoed";
  if ((control.request & TRAINHOST_SKIP_UPDATE) &&
      (type < TRAINHOST_EVENT_STEP_BEGIN || type > TRAINHOST_EVENT_PRE_OPTIMIZER_STEP)) {
    return "SKIP_UPDATE can be requested only from step_begin to pre_optimizer_step";
  }
  return NULL;
}

static inline const char* trainhost_mock_output_dir(trainhost_test* test) {
  return trainhost_mock_argument(&test->host, "output_dir")->text;
}

/* Sends test->event's payload as this type of event, and clears it but for metric_prefix. */
static inline trainhost_status trainhost_test_send(trainhost_test* test, uint32_t type) {
  static const char* const names[TRAINHOST_EVENT_COUNT] = {"init_end",
                                                           "train_begin",
                                                           "epoch_begin",
                                                           "step_begin",
                                                           "substep_end",
                                                           "gradients_ready",
                                                           "pre_optimizer_step",
                                                           "optimizer_step",
                                                           "step_end",
                                                           "epoch_end",
                                                           "log",
                                                           "evaluate_begin",
                                                           "prediction_step",
                                                           "evaluate",
                                                           "predict",
                                                           "save",
                                                           "train_end",
                                                           "exit"};
  if (type >= TRAINHOST_EVENT_COUNT) {
    return trainhost_mock_fail(test, TRAINHOST_ERROR, "send", "there is no such event");
  }
  const int deliver =
      test->created && (test->status == TRAINHOST_OK || type == TRAINHOST_EVENT_EXIT);
  if (deliver && type == TRAINHOST_EVENT_INIT_END) {
    mkdir(trainhost_mock_output_dir(test), 0777);
    test->begun = 1;
  }
  if (type == TRAINHOST_EVENT_EXIT) test->begun = 0;
  if (type == TRAINHOST_EVENT_STEP_BEGIN) test->request = test->veto = 0;

  trainhost_event* event = &test->event;
  event->struct_size = TRAINHOST_EVENT_STRUCT_SIZE;
  event->type = type;
  event->name = names[type];
  event->state = &test->state;
  if (!event->metric_prefix) event->metric_prefix = "";
  if (!event->checkpoint_dir) event->checkpoint_dir = "";
  if (!event->exit_message) event->exit_message = "";

  trainhost_control control = {TRAINHOST_CONTROL_STRUCT_SIZE, 0, 0};
  const trainhost_handler handler = deliver ? trainhost_mock_handler(test, type) : NULL;
  if (handler) {
    const char* place = trainhost_mock_format(&test->memory, "on_%s at step %lld", names[type],
                                              (long long)test->state.global_step);
    test->in_event = 1;
    trainhost_mock_returned(test, place, handler(test->self, event, &control));
    test->in_event = 0;
    trainhost_mock_release(&test->handler_memory);
    const char* fault = trainhost_mock_bad_control(type, control);
    if (fault) trainhost_mock_fail(test, TRAINHOST_ERROR, place, fault);
    if (test->status != TRAINHOST_OK) control.request = control.veto = 0;
  }
  control.request |= __atomic_exchange_n(&test->stop_asked, 0, __ATOMIC_RELAXED);
  test->request |= control.request;
  test->requested |= control.request;
  test->veto |= control.veto;
  test->vetoed |= control.veto;

  const char* prefix = event->metric_prefix;
  memset(event, 0, sizeof *event);
  event->metric_prefix = prefix;
  if (control.request & TRAINHOST_DETACH && type != TRAINHOST_EVENT_EXIT) {
    trainhost_test_end(test, TRAINHOST_EXIT_DETACHED);
  }
  return test->status;
}

static inline trainhost_status trainhost_test_end(trainhost_test* test, uint32_t exit_reason) {
  if (test->begun) {
    if (test->status != TRAINHOST_OK) exit_reason = TRAINHOST_EXIT_FAILED;
    test->event.metric_prefix = "";
    test->event.exit_reason = exit_reason;
    test->event.exit_message = "the test ended the run";
    test->event.exit_code =
        exit_reason == TRAINHOST_EXIT_INTERRUPTED ? 75 : exit_reason == TRAINHOST_EXIT_FAILED;
    trainhost_test_send(test, TRAINHOST_EVENT_EXIT);
  }
  if (test->created && test->plugin->destroy) test->plugin->destroy(test->self);
  test->created = 0;
  return test->status;
}

/* NULL if the plugin saves no state, or is not there to be called. */
static inline const trainhost_state_ext* trainhost_mock_state_ext(const trainhost_test* test) {
  if (test->status != TRAINHOST_OK || !test->created || !test->plugin->get_extension) return NULL;
  return (const trainhost_state_ext*)test->plugin->get_extension(TRAINHOST_EXT_STATE);
}

static inline trainhost_status trainhost_mock_write(const trainhost_writer* writer,
                                                    const void* bytes, uint64_t size) {
  trainhost_test* test = (trainhost_test*)writer->host_data;
  char* all = (char*)trainhost_mock_allocate(&test->memory, test->saved_size + size + 1);
  memcpy(all, test->saved, test->saved_size);
  if (size > 0) memcpy(all + test->saved_size, bytes, size);
  test->saved = all;
  test->saved_size += size;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_test_save_state(trainhost_test* test) {
  const trainhost_state_ext* state = trainhost_mock_state_ext(test);
  const trainhost_writer writer = {TRAINHOST_WRITER_STRUCT_SIZE, 0, test, trainhost_mock_write};
  test->saved = "";
  test->saved_size = 0;
  test->saved_state = test->state;
  if (!state) return test->status;
  return trainhost_mock_returned(test, "saving its state", state->save(test->self, &writer));
}

static inline trainhost_status trainhost_test_load_state(trainhost_test* test, uint32_t version,
                                                         const void* bytes, uint64_t size) {
  const trainhost_state_ext* state = trainhost_mock_state_ext(test);
  if (!state) return test->status;
  return trainhost_mock_returned(test, "loading its state",
                                 state->load(test->self, version, bytes, size));
}

/* NOLINTEND(modernize-*) */
#endif

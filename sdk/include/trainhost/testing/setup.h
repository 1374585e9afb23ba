/* A new test host, its options and its arguments. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_SETUP_H
#define TRAINHOST_TESTING_SETUP_H

#include <unistd.h>

#include "extensions.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

static inline int trainhost_mock_fits(trainhost_test* test, const trainhost_option* option,
                                      const trainhost_value* value) {
  if (option->type == TRAINHOST_TYPE_STRING && option->choices && *option->choices) {
    return !strchr(value->text, '|') &&
           strstr(trainhost_mock_format(&test->memory, "|%s|", option->choices),
                  trainhost_mock_format(&test->memory, "|%s|", value->text));
  }
  return value->type == option->type || value->type == TRAINHOST_TYPE_NULL ||
         option->type == TRAINHOST_TYPE_NULL ||
         (value->type == TRAINHOST_TYPE_INT && option->type == TRAINHOST_TYPE_FLOAT);
}

static inline void trainhost_test_set_option(trainhost_test* test, const char* name,
                                             const char* text) {
  trainhost_mock_memory* memory = &test->memory;
  const trainhost_option* const* option = test->plugin->options;
  while (option && *option && strcmp((*option)->name, name) != 0) ++option;
  if (!option || !*option) {
    trainhost_mock_fail(test, TRAINHOST_INVALID_INPUT, name, "the plugin has no such option");
    return;
  }
  const uint32_t type = (*option)->type;
  trainhost_value* value =
      type == TRAINHOST_TYPE_STRING ? NULL : trainhost_mock_parse(memory, text);
  if (!value) value = trainhost_mock_parse(memory, trainhost_mock_quote(memory, text));
  if (!value || !trainhost_mock_fits(test, *option, value)) {
    trainhost_mock_fail(test, TRAINHOST_INVALID_INPUT, name,
                        trainhost_mock_format(memory, "%s does not fit its type or choices", text));
    return;
  }
  trainhost_mock_set_member(memory, &test->options, name, value);
}

static inline trainhost_value* trainhost_mock_json(trainhost_test* test, const char* place,
                                                   const char* json) {
  trainhost_value* value = trainhost_mock_parse(&test->memory, json);
  if (value) return value;
  trainhost_mock_fail(test, TRAINHOST_INVALID_INPUT, place, "not JSON; text needs double quotes");
  return trainhost_mock_parse(&test->memory, "null");
}

static inline void trainhost_test_set_argument(trainhost_test* test, const char* key,
                                               const char* json) {
  trainhost_mock_set_member(&test->memory, &test->arguments, key,
                            trainhost_mock_json(test, key, json));
}

static inline void trainhost_test_set_model_config(trainhost_test* test, const char* json) {
  test->model_config = trainhost_mock_json(test, "the model's config", json);
}

static inline void trainhost_mock_default_settings(trainhost_test* test) {
  trainhost_mock_memory* memory = &test->memory;
  test->options = trainhost_mock_empty(TRAINHOST_TYPE_OBJECT, "{}");
  for (const trainhost_option* const* each = test->plugin->options; each && *each; ++each) {
    const trainhost_option* option = *each;
    trainhost_mock_set_member(memory, &test->options, option->name,
                              trainhost_mock_parse(memory, "null"));
    if (option->default_value) trainhost_test_set_option(test, option->name, option->default_value);
  }

  char here[4096];
  const char* folder = trainhost_mock_format(memory, "%s/trainhost_test_output",
                                             getcwd(here, sizeof here) ? here : ".");
  test->arguments = *trainhost_mock_json(
      test, "arguments",
      "{\"run_name\": \"test\", \"seed\": 42, \"do_train\": true, \"learning_rate\": 0.001,"
      " \"metric_for_best_model\": \"eval_loss\", \"greater_is_better\": false}");
  trainhost_test_set_argument(test, "output_dir", trainhost_mock_quote(memory, folder));
  trainhost_test_set_model_config(test, "{\"model_type\": \"test\"}");
}

static inline trainhost_test* trainhost_test_new(const trainhost_plugin* plugin) {
  trainhost_test* test = (trainhost_test*)calloc(1, sizeof *test);
  if (!test) abort();
  pthread_mutex_init(&test->memory.lock, NULL);
  pthread_mutex_init(&test->handler_memory.lock, NULL);
  test->thread = pthread_self();
  test->plugin = plugin;
  test->learning_rate = 0.001;
  test->forward_loss = 1;
  test->prompt = "";
  test->rate_asked = __builtin_nan("");
  for (size_t i = 0; i < TRAINHOST_GROUP_LIMIT; ++i) test->group_scales[i] = 1;
  trainhost_mock_drop_overrides(test);

  trainhost_state* state = &test->state;
  state->struct_size = TRAINHOST_STATE_STRUCT_SIZE;
  state->world_size = 1;
  state->max_steps = 100;
  state->num_train_epochs = state->logging_steps = 1;
  state->resumed_step = state->best_global_step = -1;
  state->loss = state->best_metric = __builtin_nan("");
  state->loss_scale = 1;

  trainhost_host* host = &test->host;
  host->struct_size = TRAINHOST_HOST_STRUCT_SIZE;
  host->abi_major = TRAINHOST_ABI_MAJOR;
  host->abi_minor = TRAINHOST_ABI_MINOR;
  host->host_data = test;
  host->version = "test";
  host->instance_name = plugin->id;
  host->state = state;
  host->get_extension = trainhost_mock_get_extension;
  host->option = trainhost_mock_option;
  host->argument = trainhost_mock_argument;
  host->model_config = trainhost_mock_model_config;
  host->log = trainhost_mock_log;
  host->set_error = trainhost_mock_set_error;
  host->request_stop = trainhost_mock_request_stop;
  host->add_metric = trainhost_mock_add_metric;
  host->add_histogram = trainhost_mock_add_histogram;
  host->latest_metric = trainhost_mock_latest_metric;
  host->ignore_event = trainhost_mock_ignore_event;

  trainhost_mock_default_settings(test);
  return test;
}

static inline void trainhost_test_free(trainhost_test* test) {
  trainhost_test_end(test, TRAINHOST_EXIT_INTERRUPTED);
  trainhost_mock_release(&test->memory);
  pthread_mutex_destroy(&test->memory.lock);
  pthread_mutex_destroy(&test->handler_memory.lock);
  free(test);
}

/* NOLINTEND(modernize-*) */
#endif

/* The test host's side of trainhost_host. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_SERVICES_H
#define TRAINHOST_TESTING_SERVICES_H

#include "values.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

static inline trainhost_test* trainhost_mock_of(const trainhost_host* host) {
  return (trainhost_test*)host->host_data;
}

/* Keeps the first failure. */
static inline trainhost_status trainhost_mock_fail(trainhost_test* test, trainhost_status status,
                                                   const char* place, const char* cause) {
  pthread_mutex_lock(&test->memory.lock);
  if (test->status == TRAINHOST_OK) {
    snprintf(test->error, sizeof test->error, "%.200s: %.1800s", place, cause);
    test->status = status;
  }
  pthread_mutex_unlock(&test->memory.lock);
  return test->status;
}

/* The real host only refuses such a call. A test should not pass with one. */
static inline int trainhost_mock_on_wrong_thread(trainhost_test* test, const char* function) {
  if (pthread_equal(pthread_self(), test->thread)) return 0;
  trainhost_mock_fail(test, TRAINHOST_WRONG_THREAD, function,
                      "it belongs to the training thread, and was called from another");
  return 1;
}

static inline void trainhost_mock_set_error(const trainhost_host* host, const char* message) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "set_error")) return;
  snprintf(test->message, sizeof test->message, "%s", message);
}

static inline trainhost_status trainhost_mock_refuse(const trainhost_host* host,
                                                     trainhost_status status, const char* message) {
  trainhost_mock_set_error(host, message);
  return status;
}

#define TRAINHOST_MOCK_AT(event) (1u << TRAINHOST_EVENT_##event)
#define TRAINHOST_MOCK_FROM_TO(first, last) (2 * TRAINHOST_MOCK_AT(last) - TRAINHOST_MOCK_AT(first))
#define TRAINHOST_MOCK_TRY(call)             \
  do {                                       \
    const trainhost_status tried = (call);   \
    if (tried != TRAINHOST_OK) return tried; \
  } while (0)

/* OK on the training thread, during one of the events. */
static inline trainhost_status trainhost_mock_allow(const trainhost_host* host, const char* what,
                                                    uint32_t at_events) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, what)) return TRAINHOST_WRONG_THREAD;
  if (test->in_event && (at_events >> test->event.type & 1u)) return TRAINHOST_OK;
  return trainhost_mock_refuse(
      host, TRAINHOST_WRONG_EVENT,
      trainhost_mock_format(&test->memory, "%s is not allowed %s", what,
                            test->in_event ? "at this event" : "outside an event"));
}

static inline const trainhost_value* trainhost_mock_option(const trainhost_host* host,
                                                           const char* name) {
  return trainhost_mock_member(&trainhost_mock_of(host)->options, name);
}

static inline const trainhost_value* trainhost_mock_argument(const trainhost_host* host,
                                                             const char* key) {
  trainhost_test* test = trainhost_mock_of(host);
  const trainhost_value* value =
      *key ? trainhost_mock_member(&test->arguments, key) : &test->arguments;
  return value ? value : trainhost_mock_parse(&test->memory, "null");
}

static inline const trainhost_value* trainhost_mock_model_config(const trainhost_host* host) {
  return trainhost_mock_of(host)->model_config;
}

static inline void trainhost_mock_print(const trainhost_host* host, const char* line) {
  trainhost_test* test = trainhost_mock_of(host);
  fprintf(stderr, "%s: %s\n", host->instance_name, line);
  trainhost_mock_append(&test->memory, &test->messages,
                        trainhost_mock_copy(&test->memory, line, strlen(line)));
}

static inline void trainhost_mock_log(const trainhost_host* host, uint32_t level,
                                      const char* message) {
  (void)level;
  trainhost_mock_print(host, message);
}

static inline int trainhost_test_said(trainhost_test* test, const char* text) {
  int found = 0;
  pthread_mutex_lock(&test->memory.lock);
  for (size_t i = 0; i < test->messages.count; ++i) {
    found |= strstr((const char*)test->messages.items[i], text) != NULL;
  }
  pthread_mutex_unlock(&test->memory.lock);
  return found;
}

static inline void trainhost_mock_request_stop(const trainhost_host* host, const char* reason) {
  trainhost_mock_print(host, reason);
  __atomic_store_n(&trainhost_mock_of(host)->stop_asked, TRAINHOST_STOP_TRAINING, __ATOMIC_RELAXED);
}

/* During an evaluation, a name with no slash has the metric_prefix. */
static inline const char* trainhost_mock_full_name(trainhost_test* test, const char* name) {
  const char* prefix = test->collecting && !strchr(name, '/')
                           ? trainhost_mock_format(&test->memory, "%s_", test->event.metric_prefix)
                           : "";
  if (strncmp(name, prefix, strlen(prefix)) == 0) prefix = "";
  return trainhost_mock_format(&test->memory, "%s%s", prefix, name);
}

static inline trainhost_metric* trainhost_mock_queue(trainhost_test* test, const char* name,
                                                     uint32_t kind, double value) {
  trainhost_metric* metric =
      (trainhost_metric*)trainhost_mock_allocate(&test->memory, sizeof *metric);
  metric->struct_size = TRAINHOST_METRIC_STRUCT_SIZE;
  metric->kind = kind;
  metric->name = trainhost_mock_full_name(test, name);
  metric->value = value;
  for (size_t i = 0; i < test->pending.count; ++i) {
    if (strcmp(((const trainhost_metric*)test->pending.items[i])->name, metric->name) != 0)
      continue;
    test->pending.items[i] = metric;
    return metric;
  }
  trainhost_mock_append(&test->memory, &test->pending, metric);
  return metric;
}

static inline void trainhost_test_add_metric(trainhost_test* test, const char* name, double value) {
  trainhost_mock_queue(test, name, TRAINHOST_METRIC_FLOAT, value);
}

static inline int trainhost_mock_is_hosts_name(trainhost_test* test, const char* name) {
  return strstr(
             "|loss|grad_norm|learning_rate|epoch|step|eval_loss|test_loss|train_loss"
             "|num_input_tokens_seen|",
             trainhost_mock_format(&test->memory, "|%s|", name)) != NULL;
}

static inline trainhost_status trainhost_mock_may_add(const trainhost_host* host,
                                                      const char* name) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "add_metric")) return TRAINHOST_WRONG_THREAD;
  if (!test->in_event || test->event.type == TRAINHOST_EVENT_EXIT) {
    return trainhost_mock_refuse(host, TRAINHOST_WRONG_EVENT,
                                 "metrics can be added only during an event, and not at exit");
  }
  if (!name || !*name) return trainhost_mock_refuse(host, TRAINHOST_ERROR, "a metric needs a name");
  if (trainhost_mock_is_hosts_name(test, trainhost_mock_full_name(test, name))) {
    return trainhost_mock_refuse(host, TRAINHOST_ERROR, "that metric's name is the host's own");
  }
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_add_metric(const trainhost_host* host,
                                                         const char* name, double value) {
  const trainhost_status status = trainhost_mock_may_add(host, name);
  if (status == TRAINHOST_OK) trainhost_test_add_metric(trainhost_mock_of(host), name, value);
  return status;
}

static inline void trainhost_mock_queue_histogram(trainhost_test* test, const char* name,
                                                  const trainhost_histogram* histogram) {
  trainhost_histogram* copy =
      (trainhost_histogram*)trainhost_mock_allocate(&test->memory, sizeof *copy);
  *copy = *histogram;
  const size_t size = histogram->bucket_count * sizeof(double);
  copy->counts =
      (const double*)memcpy(trainhost_mock_allocate(&test->memory, size), histogram->counts, size);
  trainhost_mock_queue(test, name, TRAINHOST_METRIC_HISTOGRAM, __builtin_nan(""))->histogram = copy;
}

static inline trainhost_status trainhost_mock_add_histogram(const trainhost_host* host,
                                                            const char* name,
                                                            const trainhost_histogram* histogram) {
  const trainhost_status status = trainhost_mock_may_add(host, name);
  if (status != TRAINHOST_OK) return status;
  if (histogram->struct_size < TRAINHOST_HISTOGRAM_STRUCT_SIZE || histogram->bucket_count == 0) {
    return trainhost_mock_refuse(host, TRAINHOST_ERROR,
                                 "a histogram needs struct_size and buckets");
  }
  trainhost_mock_queue_histogram(trainhost_mock_of(host), name, histogram);
  return TRAINHOST_OK;
}

static inline const trainhost_metric* trainhost_mock_logged(trainhost_test* test,
                                                            const char* name) {
  for (size_t i = test->logged.count; i-- > 0;) {
    const trainhost_metric* metric = (const trainhost_metric*)test->logged.items[i];
    if (!metric->histogram && strcmp(metric->name, name) == 0) return metric;
  }
  return NULL;
}

static inline double trainhost_test_metric(trainhost_test* test, const char* name) {
  const trainhost_metric* metric = trainhost_mock_logged(test, name);
  return metric ? metric->value : __builtin_nan("");
}

static inline trainhost_status trainhost_mock_latest_metric(const trainhost_host* host,
                                                            const char* name, double* value) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "latest_metric")) return TRAINHOST_WRONG_THREAD;
  const trainhost_metric* metric = trainhost_mock_logged(test, name);
  if (!metric) return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "no such metric was logged");
  *value = metric->value;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_ignore_event(const trainhost_host* host,
                                                           uint32_t type) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "ignore_event")) return TRAINHOST_WRONG_THREAD;
  if (type == TRAINHOST_EVENT_EXIT) {
    return trainhost_mock_refuse(host, TRAINHOST_ERROR, "the exit event cannot be ignored");
  }
  if (type < TRAINHOST_EVENT_COUNT) test->ignored |= 1u << type;
  return TRAINHOST_OK;
}

/* NOLINTEND(modernize-*) */
#endif

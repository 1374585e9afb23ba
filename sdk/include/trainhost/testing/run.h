/* The test host's side of ext/run.h. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_RUN_H
#define TRAINHOST_TESTING_RUN_H

#include "../ext/run.h"
#include "services.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

static inline void trainhost_test_set_column(trainhost_test* test, const char* name,
                                             const DLTensor* tensor) {
  trainhost_column* column =
      (trainhost_column*)trainhost_mock_allocate(&test->memory, sizeof *column);
  column->struct_size = TRAINHOST_COLUMN_STRUCT_SIZE;
  column->name = trainhost_mock_copy(&test->memory, name, strlen(name));
  column->tensor = tensor;
  for (size_t i = 0; i < test->columns.count; ++i) {
    if (strcmp(((const trainhost_column*)test->columns.items[i])->name, name) != 0) continue;
    test->columns.items[i] = column;
    return;
  }
  trainhost_mock_append(&test->memory, &test->columns, column);
}

static inline trainhost_status trainhost_mock_batch(const trainhost_host* host, uint64_t index,
                                                    const trainhost_batch_view** out) {
  trainhost_test* test = trainhost_mock_of(host);
  TRAINHOST_MOCK_TRY(trainhost_mock_allow(
      host, "batch",
      TRAINHOST_MOCK_FROM_TO(STEP_BEGIN, STEP_END) | TRAINHOST_MOCK_AT(PREDICTION_STEP)));
  const int evaluates = test->event.type == TRAINHOST_EVENT_PREDICTION_STEP;
  if (test->columns.count == 0 || index >= (evaluates ? 1u : 2u)) {
    return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND,
                                 test->columns.count > 0
                                     ? "there is no such batch"
                                     : "there is no batch: call trainhost_test_set_column");
  }
  trainhost_batch_view* view =
      (trainhost_batch_view*)trainhost_mock_allocate(&test->memory, sizeof *view);
  view->struct_size = TRAINHOST_BATCH_VIEW_STRUCT_SIZE;
  view->columns = (const trainhost_column* const*)test->columns.items;
  view->column_count = test->columns.count;
  const int64_t count = view->columns[0]->tensor->shape[0];
  const int64_t done = test->state.global_step - (test->event.type == TRAINHOST_EVENT_STEP_END);
  const int64_t number = evaluates ? test->event.batch_index : 2 * done + (int64_t)index;
  int64_t* rows = (int64_t*)trainhost_mock_allocate(&test->memory, (size_t)count * sizeof *rows);
  for (int64_t row = 0; row < count; ++row) rows[row] = number * count + row;
  view->rows = rows;
  view->row_count = (uint64_t)count;
  *out = view;
  return TRAINHOST_OK;
}

static inline const char* trainhost_mock_json_number(trainhost_mock_memory* memory, double value) {
  if (__builtin_isfinite(value)) return trainhost_mock_format(memory, "%.17g", value);
  if (__builtin_isnan(value)) return "\"NaN\"";
  return value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
}

static inline void trainhost_mock_add_to_history(trainhost_test* test, trainhost_mock_list record) {
  trainhost_mock_memory* memory = &test->memory;
  const char* members = "";
  for (size_t i = 0; i < record.count; ++i) {
    const trainhost_metric* metric = (const trainhost_metric*)record.items[i];
    if (metric->histogram) continue;
    members = trainhost_mock_format(memory, "%s%s:%s,", members,
                                    trainhost_mock_quote(memory, metric->name),
                                    trainhost_mock_json_number(memory, metric->value));
  }
  trainhost_mock_append(memory, &test->history,
                        trainhost_mock_format(memory, "{%s\"step\":%lld}", members,
                                              (long long)test->state.global_step));
}

static inline trainhost_status trainhost_mock_log_history(const trainhost_host* host,
                                                          const char** json) {
  trainhost_test* test = trainhost_mock_of(host);
  TRAINHOST_MOCK_TRY(trainhost_mock_allow(host, "log_history", ~0u));
  if (test->state.rank != 0)
    return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "only rank 0 keeps the history");
  size_t size = sizeof "[]";
  for (size_t i = 0; i < test->history.count; ++i)
    size += strlen((const char*)test->history.items[i]) + 1;
  char* text = (char*)trainhost_mock_allocate(&test->handler_memory, size);
  size_t used = (size_t)snprintf(text, size, "[");
  for (size_t i = 0; i < test->history.count; ++i) {
    used += (size_t)snprintf(text + used, size - used, "%s%s", i > 0 ? "," : "",
                             (const char*)test->history.items[i]);
  }
  text[used] = ']';
  *json = text;
  return TRAINHOST_OK;
}

static inline void trainhost_mock_request_pause(const trainhost_host* host, const char* reason) {
  trainhost_mock_print(host, reason);
  __atomic_store_n(&trainhost_mock_of(host)->pause_asked, 1, __ATOMIC_RELAXED);
}

static inline trainhost_status trainhost_mock_plugin_time(const trainhost_host* host,
                                                          uint64_t index, const char** name,
                                                          double* seconds) {
  TRAINHOST_MOCK_TRY(trainhost_mock_allow(host, "plugin_time", ~0u));
  if (index > 0) return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "there is no such plugin");
  *name = host->instance_name;
  *seconds = 0;
  return TRAINHOST_OK;
}

/* NOLINTEND(modernize-*) */
#endif

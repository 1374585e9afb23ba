/* The test host's tensors, checkpoint holds and console. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_EXTENSIONS_H
#define TRAINHOST_TESTING_EXTENSIONS_H

#include "../ext/console.h"
#include "../ext/holds.h"
#include "../ext/tensors.h"
#include "services.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

#define TRAINHOST_MOCK_AT(event) (1u << TRAINHOST_EVENT_##event)

typedef struct trainhost_mock_parameter {
  trainhost_parameter_info info;
  const DLTensor* weights;
  const DLTensor* gradient;
} trainhost_mock_parameter;

static inline const DLTensor* trainhost_test_tensor(trainhost_test* test, void* data, uint8_t code,
                                                    uint8_t bits, int32_t ndim,
                                                    const int64_t* shape) {
  const size_t axes_size = (size_t)ndim * sizeof(int64_t);
  DLTensor* tensor = (DLTensor*)trainhost_mock_allocate(&test->memory, sizeof *tensor);
  tensor->data = data;
  tensor->device.device_type = kDLCPU;
  tensor->ndim = ndim;
  tensor->dtype.code = code;
  tensor->dtype.bits = bits;
  tensor->dtype.lanes = 1;
  tensor->shape = (int64_t*)trainhost_mock_allocate(&test->memory, axes_size);
  tensor->strides = (int64_t*)trainhost_mock_allocate(&test->memory, axes_size);
  for (int64_t axis = ndim - 1, stride = 1; axis >= 0; stride *= shape[axis--]) {
    tensor->shape[axis] = shape[axis];
    tensor->strides[axis] = stride;
  }
  return tensor;
}

static inline void trainhost_test_add_parameter(trainhost_test* test, const char* name,
                                                float* weights, float* gradient, int64_t count) {
  trainhost_mock_parameter* parameter =
      (trainhost_mock_parameter*)trainhost_mock_allocate(&test->memory, sizeof *parameter);
  parameter->info.struct_size = TRAINHOST_PARAMETER_INFO_STRUCT_SIZE;
  parameter->info.trainable = gradient != NULL;
  parameter->info.name = trainhost_mock_copy(&test->memory, name, strlen(name));
  parameter->info.element_count = count;
  parameter->weights = trainhost_test_tensor(test, weights, kDLFloat, 32, 1, &count);
  if (gradient)
    parameter->gradient = trainhost_test_tensor(test, gradient, kDLFloat, 32, 1, &count);
  trainhost_mock_append(&test->memory, &test->parameters, parameter);
}

static inline const trainhost_parameter_info* trainhost_mock_parameter_at(
    const trainhost_host* host, uint64_t index) {
  const trainhost_mock_list* all = &trainhost_mock_of(host)->parameters;
  return index < all->count ? &((const trainhost_mock_parameter*)all->items[index])->info : NULL;
}

static inline trainhost_mock_parameter trainhost_mock_named(const trainhost_host* host,
                                                            const char* name) {
  const trainhost_mock_list* all = &trainhost_mock_of(host)->parameters;
  const trainhost_mock_parameter none = {{0, 0, "", 0}, NULL, NULL};
  for (size_t i = 0; i < all->count; ++i) {
    const trainhost_mock_parameter* each = (const trainhost_mock_parameter*)all->items[i];
    if (strcmp(each->info.name, name) == 0) return *each;
  }
  return none;
}

static inline trainhost_status trainhost_mock_lend(const trainhost_host* host, uint32_t at_events,
                                                   const DLTensor* tensor, DLTensor* out) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "ext/tensors.h")) return TRAINHOST_WRONG_THREAD;
  if (!test->in_event || !(at_events >> test->event.type & 1u)) {
    return trainhost_mock_refuse(host, TRAINHOST_WRONG_EVENT,
                                 "ext/tensors.h does not allow this access at this event");
  }
  if (!tensor) return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "there is no such tensor");
  *out = *tensor;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_weights(const trainhost_host* host, const char* name,
                                                      uint32_t access, DLTensor* out) {
  const uint32_t to_write = TRAINHOST_MOCK_AT(TRAIN_BEGIN) | TRAINHOST_MOCK_AT(STEP_BEGIN) |
                            TRAINHOST_MOCK_AT(OPTIMIZER_STEP) | TRAINHOST_MOCK_AT(STEP_END);
  return trainhost_mock_lend(host, access == TRAINHOST_WRITE ? to_write : ~0u,
                             trainhost_mock_named(host, name).weights, out);
}

static inline trainhost_status trainhost_mock_gradient(const trainhost_host* host, const char* name,
                                                       uint32_t access, DLTensor* out) {
  uint32_t events = TRAINHOST_MOCK_AT(GRADIENTS_READY) | TRAINHOST_MOCK_AT(PRE_OPTIMIZER_STEP);
  if (access != TRAINHOST_WRITE) events |= TRAINHOST_MOCK_AT(OPTIMIZER_STEP);
  return trainhost_mock_lend(host, events, trainhost_mock_named(host, name).gradient, out);
}

static inline trainhost_status trainhost_mock_lend_output(const trainhost_host* host,
                                                          const DLTensor* tensor, DLTensor* out) {
  if (!(trainhost_mock_of(host)->plugin->flags & TRAINHOST_PLUGIN_READS_PREDICTIONS)) {
    return trainhost_mock_refuse(host, TRAINHOST_ERROR,
                                 "this needs the flag TRAINHOST_PLUGIN_READS_PREDICTIONS");
  }
  return trainhost_mock_lend(host, TRAINHOST_MOCK_AT(PREDICTION_STEP), tensor, out);
}

static inline trainhost_status trainhost_mock_predictions(const trainhost_host* host,
                                                          DLTensor* out) {
  return trainhost_mock_lend_output(host, trainhost_mock_of(host)->predictions, out);
}

static inline trainhost_status trainhost_mock_labels(const trainhost_host* host, DLTensor* out) {
  return trainhost_mock_lend_output(host, trainhost_mock_of(host)->labels, out);
}

static inline trainhost_status trainhost_mock_rate(const trainhost_host* host, double* out) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "learning_rate")) return TRAINHOST_WRONG_THREAD;
  *out = test->learning_rate;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_set_rate(const trainhost_host* host, double rate) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "set_learning_rate")) return TRAINHOST_WRONG_THREAD;
  if (test->in_event && test->event.type == TRAINHOST_EVENT_OPTIMIZER_STEP) {
    return trainhost_mock_refuse(host, TRAINHOST_WRONG_EVENT, "set the rate at step_end instead");
  }
  if (!__builtin_isfinite(rate) || rate < 0) {
    return trainhost_mock_refuse(host, TRAINHOST_ERROR, "that is no learning rate");
  }
  test->learning_rate = rate;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_device_memory(const trainhost_host* host,
                                                            trainhost_device_memory* out) {
  (void)out;
  return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "the run is on the CPU");
}

static inline trainhost_status trainhost_mock_hold(const trainhost_host* host, const char* folder) {
  trainhost_test* test = trainhost_mock_of(host);
  (void)folder;
  if (trainhost_mock_on_wrong_thread(test, "hold")) return TRAINHOST_WRONG_THREAD;
  if (!test->in_event ||
      (test->event.type != TRAINHOST_EVENT_SAVE && test->event.type != TRAINHOST_EVENT_INIT_END)) {
    return trainhost_mock_refuse(host, TRAINHOST_WRONG_EVENT,
                                 "hold works at init_end and save only");
  }
  __atomic_add_fetch(&test->holds, 1, __ATOMIC_RELAXED);
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_unhold(const trainhost_host* host,
                                                     const char* folder) {
  trainhost_test* test = trainhost_mock_of(host);
  if (__atomic_sub_fetch(&test->holds, 1, __ATOMIC_RELAXED) >= 0) return TRAINHOST_OK;
  return trainhost_mock_fail(test, TRAINHOST_ERROR, folder, "released more often than held");
}

/* A pipe: no width and no colour. */
static inline uint32_t trainhost_mock_zero(const trainhost_host* host) {
  (void)host;
  return 0;
}

static inline void trainhost_mock_set_status(const trainhost_host* host, const char* lines) {
  (void)host;
  (void)lines;
}

static inline const void* trainhost_mock_get_extension(const trainhost_host* host, const char* id) {
  static const trainhost_tensors_ext tensors = {TRAINHOST_TENSORS_EXT_STRUCT_SIZE,
                                                0,
                                                trainhost_mock_parameter_at,
                                                trainhost_mock_weights,
                                                trainhost_mock_gradient,
                                                trainhost_mock_predictions,
                                                trainhost_mock_labels,
                                                trainhost_mock_rate,
                                                trainhost_mock_set_rate,
                                                trainhost_mock_device_memory};
  static const trainhost_holds_ext holds = {TRAINHOST_HOLDS_EXT_STRUCT_SIZE, 0, trainhost_mock_hold,
                                            trainhost_mock_unhold};
  static const trainhost_console_ext console = {TRAINHOST_CONSOLE_EXT_STRUCT_SIZE,
                                                0,
                                                trainhost_mock_zero,
                                                trainhost_mock_zero,
                                                trainhost_mock_set_status,
                                                trainhost_mock_print};
  (void)host;
  if (strcmp(id, TRAINHOST_EXT_TENSORS) == 0) return &tensors;
  if (strcmp(id, TRAINHOST_EXT_HOLDS) == 0) return &holds;
  if (strcmp(id, TRAINHOST_EXT_CONSOLE) == 0) return &console;
  return NULL;
}

/* NOLINTEND(modernize-*) */
#endif

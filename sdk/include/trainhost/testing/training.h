/* The test host's side of ext/training.h. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_TRAINING_H
#define TRAINHOST_TESTING_TRAINING_H

#include "../ext/training.h"
#include "tensors.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

static inline int trainhost_test_trainable(trainhost_test* test, const char* parameter) {
  return trainhost_mock_named(test, parameter)->info.trainable != 0;
}

static inline double trainhost_mock_group_rate(const trainhost_test* test, uint32_t group) {
  const double rate = test->group_overrides[group];
  return __builtin_isnan(rate) ? test->learning_rate * test->group_scales[group] : rate;
}

static inline double trainhost_test_rate(trainhost_test* test, const char* parameter) {
  const trainhost_mock_parameter* found = trainhost_mock_named(test, parameter);
  return found->weights ? trainhost_mock_group_rate(test, found->group) : __builtin_nan("");
}

static inline const float* trainhost_test_evaluation_weights(trainhost_test* test,
                                                             const char* parameter) {
  const DLTensor* tensor = trainhost_mock_named(test, parameter)->evaluation_weights;
  return tensor ? (const float*)tensor->data : NULL;
}

static inline trainhost_status trainhost_mock_may_ask(const trainhost_host* host,
                                                      const char* function, uint32_t at_events) {
  TRAINHOST_MOCK_TRY(trainhost_mock_allow(host, function, at_events));
  if (host->state->max_steps > 0) return TRAINHOST_OK;
  return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "this run does not train");
}

static inline trainhost_status trainhost_mock_may_change(const trainhost_host* host,
                                                         const char* function, uint32_t at_events) {
  TRAINHOST_MOCK_TRY(trainhost_mock_may_ask(host, function, at_events));
  if (host->state->world_size == 1 ||
      (trainhost_mock_of(host)->plugin->flags & TRAINHOST_PLUGIN_EVERY_RANK))
    return TRAINHOST_OK;
  return trainhost_mock_refuse(
      host, TRAINHOST_ERROR, "with several ranks, this needs the flag TRAINHOST_PLUGIN_EVERY_RANK");
}

static inline trainhost_status trainhost_mock_check_group(const trainhost_host* host,
                                                          uint32_t group, double rate) {
  if (group >= TRAINHOST_GROUP_LIMIT)
    return trainhost_mock_refuse(host, TRAINHOST_ERROR, "there is no such group");
  if (__builtin_isfinite(rate) && rate >= 0) return TRAINHOST_OK;
  return trainhost_mock_refuse(host, TRAINHOST_ERROR,
                               "a rate or a scale must be finite and not negative");
}

static inline trainhost_status trainhost_mock_set_trainable(const trainhost_host* host,
                                                            const char* name, uint32_t trainable) {
  TRAINHOST_MOCK_TRY(trainhost_mock_may_change(
      host, "set_trainable", ~TRAINHOST_MOCK_FROM_TO(SUBSTEP_END, OPTIMIZER_STEP)));
  trainhost_mock_parameter* parameter = trainhost_mock_named(trainhost_mock_of(host), name);
  if (!parameter->weights)
    return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "there is no such parameter");
  if (trainable && !parameter->gradient) {
    return trainhost_mock_refuse(
        host, TRAINHOST_NOT_FOUND,
        "to thaw what began frozen, a plugin needs the flag TRAINHOST_PLUGIN_UNFREEZES");
  }
  parameter->info.trainable = trainable != 0;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_group_of(const trainhost_host* host, const char* name,
                                                       uint32_t* group) {
  TRAINHOST_MOCK_TRY(trainhost_mock_may_ask(host, "group_of", ~0u));
  const trainhost_mock_parameter* parameter = trainhost_mock_named(trainhost_mock_of(host), name);
  if (!parameter->gradient)
    return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "no parameter of that name can train");
  *group = parameter->group;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_set_group(const trainhost_host* host,
                                                        const char* name, uint32_t group) {
  uint32_t before = 0;
  TRAINHOST_MOCK_TRY(trainhost_mock_may_change(host, "set_group", ~0u));
  TRAINHOST_MOCK_TRY(trainhost_mock_group_of(host, name, &before));
  TRAINHOST_MOCK_TRY(trainhost_mock_check_group(host, group, 0));
  trainhost_mock_named(trainhost_mock_of(host), name)->group = group;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_group_info(const trainhost_host* host, uint32_t group,
                                                         trainhost_group_info* out) {
  TRAINHOST_MOCK_TRY(trainhost_mock_may_ask(host, "group_info", ~0u));
  TRAINHOST_MOCK_TRY(trainhost_mock_check_group(host, group, 0));
  if (out->struct_size < TRAINHOST_GROUP_INFO_STRUCT_SIZE)
    return trainhost_mock_refuse(host, TRAINHOST_ERROR,
                                 "group_info needs the result's struct_size");
  out->learning_rate = trainhost_mock_group_rate(trainhost_mock_of(host), group);
  out->scale = trainhost_mock_of(host)->group_scales[group];
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_scale_group_rate(const trainhost_host* host,
                                                               uint32_t group, double scale) {
  TRAINHOST_MOCK_TRY(
      trainhost_mock_may_change(host, "scale_group_rate", ~TRAINHOST_MOCK_AT(OPTIMIZER_STEP)));
  TRAINHOST_MOCK_TRY(trainhost_mock_check_group(host, group, scale));
  trainhost_mock_of(host)->group_scales[group] = scale;
  trainhost_mock_of(host)->group_overrides[group] = __builtin_nan("");
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_override_group_rate(const trainhost_host* host,
                                                                  uint32_t group, double rate) {
  TRAINHOST_MOCK_TRY(
      trainhost_mock_may_change(host, "override_group_rate", ~TRAINHOST_MOCK_AT(OPTIMIZER_STEP)));
  TRAINHOST_MOCK_TRY(trainhost_mock_check_group(host, group, rate));
  trainhost_mock_of(host)->group_overrides[group] = rate;
  return TRAINHOST_OK;
}

static inline void trainhost_mock_drop_overrides(trainhost_test* test) {
  for (size_t i = 0; i < TRAINHOST_GROUP_LIMIT; ++i) test->group_overrides[i] = __builtin_nan("");
}

static inline trainhost_status trainhost_mock_evaluation_weights(const trainhost_host* host,
                                                                 const char* name, DLTensor* out) {
  trainhost_test* test = trainhost_mock_of(host);
  TRAINHOST_MOCK_TRY(
      trainhost_mock_may_change(host, "evaluation_weights", test->swapped ? 0 : ~0u));
  trainhost_mock_parameter* parameter = trainhost_mock_named(test, name);
  if (!parameter->evaluation_weights)
    parameter->evaluation_weights = trainhost_mock_clone(test, parameter->weights);
  return trainhost_mock_lend(host, ~0u, parameter->evaluation_weights, out);
}

static inline trainhost_status trainhost_mock_drop_evaluation_weights(const trainhost_host* host) {
  trainhost_test* test = trainhost_mock_of(host);
  const uint32_t evaluation_is_over = TRAINHOST_MOCK_AT(EVALUATE) | TRAINHOST_MOCK_AT(PREDICT);
  TRAINHOST_MOCK_TRY(trainhost_mock_may_change(host, "drop_evaluation_weights",
                                               test->swapped ? evaluation_is_over : ~0u));
  test->swapped = 0;
  for (size_t i = 0; i < test->parameters.count; ++i)
    trainhost_mock_nth(test->parameters, i)->evaluation_weights = NULL;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_request_rate(const trainhost_host* host,
                                                           double rate) {
  TRAINHOST_MOCK_TRY(trainhost_mock_may_ask(host, "request_learning_rate", ~0u));
  TRAINHOST_MOCK_TRY(trainhost_mock_check_group(host, 0, rate));
  trainhost_mock_of(host)->rate_asked = rate;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_request_rollback(const trainhost_host* host,
                                                               int64_t* step) {
  trainhost_test* test = trainhost_mock_of(host);
  TRAINHOST_MOCK_TRY(trainhost_mock_may_ask(host, "request_rollback", ~0u));
  if (!test->checkpoint)
    return trainhost_mock_refuse(host, TRAINHOST_NOT_FOUND, "there is no checkpoint yet");
  *step = test->checkpoint->step;
  test->rollback_asked = 1;
  return TRAINHOST_OK;
}

/* What a checkpoint holds beside the plugin's state. */
static inline void trainhost_mock_save_training(trainhost_test* test) {
  trainhost_mock_memory* memory = &test->memory;
  if (!test->checkpoint)
    test->checkpoint =
        (trainhost_mock_checkpoint*)trainhost_mock_allocate(memory, sizeof *test->checkpoint);
  trainhost_mock_checkpoint* checkpoint = test->checkpoint;
  checkpoint->step = test->state.global_step;
  checkpoint->history_count = test->history.count;
  memcpy(checkpoint->group_scales, test->group_scales, sizeof test->group_scales);
  checkpoint->parameters.count = 0;
  for (size_t i = 0; i < test->parameters.count; ++i) {
    trainhost_mock_parameter* copy =
        (trainhost_mock_parameter*)trainhost_mock_allocate(memory, sizeof *copy);
    *copy = *trainhost_mock_nth(test->parameters, i);
    copy->weights = trainhost_mock_clone(test, copy->weights);
    copy->evaluation_weights = trainhost_mock_clone(test, copy->evaluation_weights);
    trainhost_mock_append(memory, &checkpoint->parameters, copy);
  }
}

/* The weights themselves are the test's, and stay as they are. */
static inline void trainhost_mock_resume_training(trainhost_test* test) {
  const trainhost_mock_checkpoint* checkpoint = test->checkpoint;
  if (!checkpoint) return;
  test->history.count = checkpoint->history_count;
  memcpy(test->group_scales, checkpoint->group_scales, sizeof test->group_scales);
  for (size_t i = 0; i < checkpoint->parameters.count; ++i) {
    const trainhost_mock_parameter* saved = trainhost_mock_nth(checkpoint->parameters, i);
    trainhost_mock_parameter* parameter = trainhost_mock_nth(test->parameters, i);
    parameter->info.trainable = saved->info.trainable;
    parameter->group = saved->group;
    parameter->evaluation_weights = trainhost_mock_clone(test, saved->evaluation_weights);
  }
}

/* Carries out the requests that wait for a step boundary. */
static inline void trainhost_mock_serve_requests(trainhost_test* test) {
  if (!__builtin_isnan(test->rate_asked)) test->learning_rate = test->rate_asked;
  test->rate_asked = __builtin_nan("");
  if (!test->rollback_asked) return;
  test->rollback_asked = 0;
  test->rollbacks += 1;
  for (size_t i = 0; i < test->checkpoint->parameters.count; ++i) {
    const DLTensor* saved = trainhost_mock_nth(test->checkpoint->parameters, i)->weights;
    if (saved->data)
      memcpy(trainhost_mock_nth(test->parameters, i)->weights->data, saved->data,
             trainhost_mock_bytes(saved));
  }
}

/* NOLINTEND(modernize-*) */
#endif

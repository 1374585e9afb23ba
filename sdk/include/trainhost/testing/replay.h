/* The stages of the test host's run, in the order of plugin.h. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_REPLAY_H
#define TRAINHOST_TESTING_REPLAY_H

#include "calls.h"
#include "extensions.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

static inline trainhost_mock_list trainhost_mock_take_record(trainhost_test* test) {
  const trainhost_mock_list record = test->pending;
  memset(&test->pending, 0, sizeof test->pending);
  test->collecting = 0;
  for (size_t i = 0; i < record.count; ++i) {
    trainhost_mock_append(&test->memory, &test->logged, record.items[i]);
  }
  return record;
}

static inline void trainhost_mock_send_record(trainhost_test* test, uint32_t type,
                                              trainhost_mock_list record) {
  test->event.metrics = (const trainhost_metric* const*)record.items;
  test->event.metric_count = record.count;
  if (type == TRAINHOST_EVENT_LOG) {
    trainhost_mock_add_to_history(test, record);
    test->event_media = test->pending_media;
    test->pending_media.count = 0;
    for (size_t i = 0; i < test->event_media.count; ++i) {
      trainhost_mock_append(&test->memory, &test->logged_media, test->event_media.items[i]);
    }
  }
  trainhost_test_send(test, type);
  test->event_media.count = 0;
}

/* Metrics and media for which no record is due go out in one of their own. */
static inline void trainhost_mock_flush(trainhost_test* test) {
  /* A log can add more. */
  for (int round = 0; round < 2 && test->pending.count + test->pending_media.count > 0; ++round) {
    trainhost_test_add_metric(test, "epoch", test->state.epoch);
    trainhost_mock_send_record(test, TRAINHOST_EVENT_LOG, trainhost_mock_take_record(test));
  }
  test->pending.count = test->pending_media.count = 0;
}

static inline trainhost_status trainhost_test_log(trainhost_test* test) {
  trainhost_test_add_metric(test, "epoch", test->state.epoch);
  trainhost_mock_flush(test);

  return test->status;
}

static inline trainhost_status trainhost_test_start(trainhost_test* test) {
  trainhost_test_create(test);
  trainhost_test_send(test, TRAINHOST_EVENT_INIT_END);
  trainhost_test_send(test, TRAINHOST_EVENT_TRAIN_BEGIN);
  if (test->request & ~test->veto & TRAINHOST_SAVE) trainhost_test_save(test);
  return trainhost_test_send(test, TRAINHOST_EVENT_EPOCH_BEGIN);
}

/* Goes through two batches, and returns the record of the result. */
static inline trainhost_mock_list trainhost_mock_pass(trainhost_test* test, const char* prefix,
                                                      double loss) {
  const int64_t batch_count = 2;
  test->collecting = 1;
  test->event.metric_prefix = prefix;
  test->event.batch_count = batch_count;
  trainhost_test_send(test, TRAINHOST_EVENT_EVALUATE_BEGIN);
  test->swapped = 1;
  for (int64_t batch = 0; batch < batch_count; ++batch) {
    test->event.batch_index = batch;
    test->event.batch_count = batch_count;
    trainhost_test_send(test, TRAINHOST_EVENT_PREDICTION_STEP);
  }
  trainhost_test_add_metric(test, "loss", loss);
  trainhost_test_add_metric(test, "runtime", 1);
  test->collecting = 0;
  trainhost_test_add_metric(test, "epoch", test->state.epoch);
  return trainhost_mock_take_record(test);
}

static inline void trainhost_mock_track_best(trainhost_test* test) {
  const double value = trainhost_test_metric(
      test, trainhost_mock_argument(&test->host, "metric_for_best_model")->text);
  const double sign = trainhost_mock_argument(&test->host, "greater_is_better")->integer ? 1 : -1;
  if (__builtin_isnan(value) || sign * value <= sign * test->state.best_metric) return;
  test->state.best_metric = value;
  test->state.best_global_step = test->state.global_step;
}

static inline trainhost_status trainhost_test_evaluate(trainhost_test* test, double eval_loss) {
  const trainhost_mock_list record = trainhost_mock_pass(test, "eval", eval_loss);
  trainhost_mock_send_record(test, TRAINHOST_EVENT_LOG, record);
  trainhost_mock_send_record(test, TRAINHOST_EVENT_EVALUATE, record);
  test->swapped = 0;
  test->event.metric_prefix = "";
  trainhost_mock_track_best(test);
  trainhost_mock_flush(test);
  return test->status;
}

static inline trainhost_status trainhost_test_predict(trainhost_test* test, double test_loss) {
  trainhost_mock_send_record(test, TRAINHOST_EVENT_PREDICT,
                             trainhost_mock_pass(test, "test", test_loss));
  test->swapped = 0;
  test->event.metric_prefix = "";
  trainhost_mock_flush(test);
  return test->status;
}

/* A manifest holds that of its other members, sorted and without spaces. */
static inline uint32_t trainhost_mock_crc32c(const char* text) {
  uint32_t crc = ~0u;
  for (; *text; ++text) {
    crc ^= (unsigned char)*text;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1u ? 0x82F63B78u : 0);
  }
  return ~crc;
}

static inline trainhost_status trainhost_test_save(trainhost_test* test) {
  if (trainhost_test_save_state(test) != TRAINHOST_OK) return test->status;
  trainhost_mock_save_training(test);
  const long long step = test->state.global_step;
  const char* folder = trainhost_mock_format(&test->memory, "%s/checkpoint-%lld",
                                             trainhost_mock_output_dir(test), step);
  mkdir(folder, 0777);
  FILE* manifest = fopen(trainhost_mock_format(&test->memory, "%s/manifest.json", folder), "w");
  if (!manifest) return trainhost_mock_fail(test, TRAINHOST_ERROR, folder, strerror(errno));
  const char* body = trainhost_mock_format(
      &test->memory,
      "{\"files\":{},\"format\":1,\"global_step\":%lld,\"keep\":false,\"run_id\":\"test\"}", step);
  fprintf(manifest, "{\"checksum\":%u,%s\n", trainhost_mock_crc32c(body), body + 1);
  fclose(manifest);
  test->event.checkpoint_dir = folder;
  return trainhost_test_send(test, TRAINHOST_EVENT_SAVE);
}

/* Whether an action is asked for or falls on this step, and has no veto. */
static inline int trainhost_mock_due(trainhost_test* test, uint32_t action, int64_t every) {
  const int scheduled = every > 0 && test->state.global_step % every == 0;
  const int due = (scheduled || (test->request & action)) && !(test->veto & action);
  test->request &= ~action;
  return due;
}

static inline void trainhost_mock_act(trainhost_test* test, int on_schedule) {
  const trainhost_state* state = &test->state;
  if (trainhost_mock_due(test, TRAINHOST_LOG, on_schedule * state->logging_steps)) {
    trainhost_test_add_metric(test, "loss", state->loss);
    trainhost_test_add_metric(test, "grad_norm", 1);
    trainhost_test_add_metric(test, "learning_rate", test->learning_rate);
    trainhost_test_log(test);
  }
  trainhost_mock_flush(test);
  trainhost_mock_serve_requests(test);
  if (trainhost_mock_due(test, TRAINHOST_EVALUATE, on_schedule * state->eval_steps)) {
    trainhost_test_evaluate(test, state->loss);
  }
  trainhost_mock_serve_requests(test);
  if (trainhost_mock_due(test, TRAINHOST_SAVE, on_schedule * state->save_steps)) {
    trainhost_test_save(test);
  }
}

static inline trainhost_status trainhost_test_step(trainhost_test* test, double loss) {
  trainhost_state* state = &test->state;
  if (test->paused) return test->status;
  trainhost_test_send(test, TRAINHOST_EVENT_STEP_BEGIN);
  trainhost_test_send(test, TRAINHOST_EVENT_SUBSTEP_END);
  state->loss = loss;
  state->num_samples_seen += 8;
  trainhost_test_send(test, TRAINHOST_EVENT_GRADIENTS_READY);
  trainhost_test_send(test, TRAINHOST_EVENT_PRE_OPTIMIZER_STEP);
  if (!(test->request & TRAINHOST_SKIP_UPDATE) && __builtin_isfinite(loss)) {
    trainhost_test_send(test, TRAINHOST_EVENT_OPTIMIZER_STEP);
  }
  trainhost_mock_drop_overrides(test);
  state->global_step += 1;
  state->epoch = (double)(state->global_step * state->num_train_epochs) / (double)state->max_steps;
  trainhost_test_send(test, TRAINHOST_EVENT_STEP_END);
  trainhost_mock_act(test, 1);
  if (__atomic_exchange_n(&test->pause_asked, 0, __ATOMIC_RELAXED)) {
    if (!test->checkpoint || test->checkpoint->step != state->global_step)
      trainhost_test_save(test);
    trainhost_test_end(test, TRAINHOST_EXIT_INTERRUPTED);
    test->paused = 1;
  }
  return test->status;
}

static inline trainhost_status trainhost_test_resume(trainhost_test* test) {
  if (!test->saved) {
    return trainhost_mock_fail(test, TRAINHOST_ERROR, "resume", "call trainhost_test_save first");
  }
  trainhost_test_end(test, TRAINHOST_EXIT_INTERRUPTED);
  memset(&test->logged, 0, sizeof test->logged);
  test->paused = test->pause_asked = test->rollback_asked = 0;
  trainhost_mock_resume_training(test);
  test->state = test->saved_state;
  test->state.resumed_step = test->state.global_step;
  trainhost_test_create(test);
  const trainhost_state_ext* state = trainhost_mock_state_ext(test);
  if (state) trainhost_test_load_state(test, state->format_version, test->saved, test->saved_size);
  return trainhost_test_start(test);
}

static inline trainhost_status trainhost_test_finish(trainhost_test* test) {
  if (test->paused) return test->status;
  trainhost_test_send(test, TRAINHOST_EVENT_EPOCH_END);
  trainhost_mock_act(test, 0);
  trainhost_test_add_metric(test, "train_runtime", 1);
  trainhost_test_add_metric(test, "train_loss", test->state.loss);
  trainhost_test_log(test);
  test->swapped = 1; /* evaluation weights are the final model */
  trainhost_test_send(test, TRAINHOST_EVENT_TRAIN_END);
  trainhost_mock_flush(test);
  const int stopped = (test->requested & TRAINHOST_STOP_TRAINING) != 0;
  return trainhost_test_end(test, stopped ? TRAINHOST_EXIT_STOPPED : TRAINHOST_EXIT_FINISHED);
}

/* NOLINTEND(modernize-*) */
#endif

/* A header-only host for a plugin's own tests, in C or C++. It replays the events of a made-up run
 * in the real order, with no model, and holds the plugin to the rules of plugin.h.
 *
 *   trainhost_test* test = trainhost_test_new(trainhost_plugin_entry(1, 0));
 *   trainhost_test_set_option(test, "target", "0.5");
 *   trainhost_test_start(test);
 *   trainhost_test_step(test, 0.4);
 *   TRAINHOST_EXPECT(test, test->requested & TRAINHOST_STOP_TRAINING);
 *   trainhost_test_free(test);
 *
 * The first failure stays in status and error. After it, only the exit event is sent.
 * This is no part of the ABI: it is compiled into the test. */
#ifndef TRAINHOST_TESTING_H
#define TRAINHOST_TESTING_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "dlpack.h"
#include "ext/media.h"
#include "ext/training.h"
#include "plugin.h"
#include "testing/memory.h"

typedef struct trainhost_mock_checkpoint {
  int64_t step;
  size_t history_count;
  trainhost_mock_list parameters;
  double group_scales[TRAINHOST_GROUP_LIMIT];
} trainhost_mock_checkpoint;

typedef struct trainhost_test {
  /* To set. */
  trainhost_state state; /* 100 steps in one epoch; logs each step; never evaluates or saves */
  double learning_rate;  /* 0.001 */
  const DLTensor* predictions; /* of prediction_step and of forward; NULL for none */
  const DLTensor* labels;
  double forward_loss; /* what forward gives for inputs with labels: 1 */
  /* What generate answers to any prompt, up to max_new_tokens. Setting it also gives the run a
   * tokenizer, whose ids are the text's bytes. */
  const char* continuation;
  /* Replace a function to see how the plugin takes its failure. With abi_minor 0 it is a 1.0 host,
   * which lacks the newer extensions. */
  trainhost_host host;
  void* user_data;

  /* To read. Clear requested and vetoed whenever you like. */
  trainhost_status status;
  char error[2048];
  uint32_t requested; /* the OR over all events so far */
  uint32_t vetoed;
  int paused;        /* the plugin paused the run: it is saved and has ended, until you resume it */
  int64_t rollbacks; /* how often your weights were set back to those of the latest save */
  const char* prompt; /* the latest that generate was given; "" before that */
  int64_t holds;      /* on checkpoints, not yet released */
  const char* saved;  /* the plugin's state at the latest save; NULL before that */
  uint64_t saved_size;
  const trainhost_plugin* plugin;
  void* self; /* the instance, for calling the plugin's extensions */

  /* The test host's own. */
  trainhost_mock_memory memory;
  trainhost_mock_memory handler_memory; /* freed when the handler returns */
  trainhost_value options, arguments;
  const trainhost_value* model_config;
  trainhost_mock_list pending, logged, messages, parameters, columns, history;
  trainhost_mock_list pending_media, event_media, logged_media;
  trainhost_mock_checkpoint* checkpoint;
  double group_scales[TRAINHOST_GROUP_LIMIT], group_overrides[TRAINHOST_GROUP_LIMIT], rate_asked;
  trainhost_state saved_state;
  trainhost_event event; /* the coming or current one */
  pthread_t thread;
  char message[1024];
  uint32_t request, veto, stop_asked, ignored;
  int created, begun, in_event, collecting, swapped, pause_asked, rollback_asked;
} trainhost_test;

/* ---- Setting up ------------------------------------------------------------------------------ */

static inline trainhost_test* trainhost_test_new(const trainhost_plugin* plugin);
/* Sends exit and destroys the instance, if that is still to do. */
static inline void trainhost_test_free(trainhost_test* test);

/* text is as typed after --set NAME=. */
static inline void trainhost_test_set_option(trainhost_test* test, const char* name,
                                             const char* text);
/* A key of the run file. Those not set are of type NULL, except for a few that most plugins need:
 * output_dir is trainhost_test_output in the working directory. */
static inline void trainhost_test_set_argument(trainhost_test* test, const char* key,
                                               const char* json);
static inline void trainhost_test_set_model_config(trainhost_test* test, const char* json);

/* A parameter for ext/tensors.h; the memory stays yours. With a NULL gradient it is frozen, as by
 * the key "freeze". */
static inline void trainhost_test_add_parameter(trainhost_test* test, const char* name,
                                                float* weights, float* gradient, int64_t count);
/* A CPU tensor over your memory, valid until trainhost_test_free. */
static inline const DLTensor* trainhost_test_tensor(trainhost_test* test, void* data, uint8_t code,
                                                    uint8_t bits, int32_t ndim,
                                                    const int64_t* shape);
/* A column of every batch of ext/run.h, such as "input_ids". Rows are numbered in the order in
 * which they come. */
static inline void trainhost_test_set_column(trainhost_test* test, const char* name,
                                             const DLTensor* tensor);

/* ---- A run, stage by stage. Each returns test->status. --------------------------------------- */

/* create, init_end, train_begin, epoch_begin. */
static inline trainhost_status trainhost_test_start(trainhost_test* test);
/* One update of two batches, then the log, evaluation and save that are due or asked for, and a
 * rollback or a pause. Does nothing in a paused run. */
static inline trainhost_status trainhost_test_step(trainhost_test* test, double loss);
static inline trainhost_status trainhost_test_evaluate(trainhost_test* test, double eval_loss);
static inline trainhost_status trainhost_test_predict(trainhost_test* test, double test_loss);
/* Saves the plugin's state, and sends the save event for an empty checkpoint folder. */
static inline trainhost_status trainhost_test_save(trainhost_test* test);
/* Interrupts the run, and starts a new instance from the latest save. */
static inline trainhost_status trainhost_test_resume(trainhost_test* test);
/* epoch_end, the closing log, train_end, exit, destroy. */
static inline trainhost_status trainhost_test_finish(trainhost_test* test);

/* ---- A run, call by call --------------------------------------------------------------------- */

static inline trainhost_status trainhost_test_create(trainhost_test* test);
/* One event with no payload. */
static inline trainhost_status trainhost_test_send(trainhost_test* test, uint32_t event_type);
/* Puts a number in the next record, such as eval_accuracy before trainhost_test_evaluate. */
static inline void trainhost_test_add_metric(trainhost_test* test, const char* name, double value);
/* The same for a text, an image or a table, which is copied. */
static inline void trainhost_test_add_media(trainhost_test* test, const trainhost_media* media);
/* Sends the metrics added so far as a log event. */
static inline trainhost_status trainhost_test_log(trainhost_test* test);
static inline trainhost_status trainhost_test_save_state(trainhost_test* test);
static inline trainhost_status trainhost_test_load_state(trainhost_test* test, uint32_t version,
                                                         const void* bytes, uint64_t size);
/* exit, if init_end was sent, and destroy. */
static inline trainhost_status trainhost_test_end(trainhost_test* test, uint32_t exit_reason);

/* ---- What the plugin did --------------------------------------------------------------------- */

/* The value last logged under a name; NaN if there is none. */
static inline double trainhost_test_metric(trainhost_test* test, const char* name);
/* The text, image or table last logged under a name; NULL if there is none. */
static inline const trainhost_media* trainhost_test_media(trainhost_test* test, const char* name);
/* The same for a text; "" if there is none. */
static inline const char* trainhost_test_text(trainhost_test* test, const char* name);
static inline int trainhost_test_trainable(trainhost_test* test, const char* parameter);
/* The rate of the parameter's group in the coming update. */
static inline double trainhost_test_rate(trainhost_test* test, const char* parameter);
/* NULL if the plugin has given it none. */
static inline const float* trainhost_test_evaluation_weights(trainhost_test* test,
                                                             const char* parameter);
/* Whether it printed, or gave as its reason to stop or pause, a line that contains the text. */
static inline int trainhost_test_said(trainhost_test* test, const char* text);

/* Like assert, but also in a release build, and it shows the plugin's error. */
#define TRAINHOST_EXPECT(test, condition)                                                         \
  do {                                                                                            \
    if (!(condition)) {                                                                           \
      fprintf(stderr, "%s:%d: expected %s\n%s\n", __FILE__, __LINE__, #condition, (test)->error); \
      exit(EXIT_FAILURE);                                                                         \
    }                                                                                             \
  } while (0)

#include "testing/replay.h"
#include "testing/setup.h"

#endif

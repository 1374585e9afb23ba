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
#include "plugin.h"
#include "testing/memory.h"

typedef struct trainhost_test {
  /* To set. */
  trainhost_state state; /* 100 steps in one epoch; logs each step; never evaluates or saves */
  double learning_rate;  /* 0.001 */
  const DLTensor* predictions; /* shown at prediction_step; NULL for none */
  const DLTensor* labels;
  trainhost_host host; /* replace a function to see how the plugin takes its failure */
  void* user_data;

  /* To read. Clear requested and vetoed whenever you like. */
  trainhost_status status;
  char error[2048];
  uint32_t requested; /* the OR over all events so far */
  uint32_t vetoed;
  int64_t holds;     /* on checkpoints, not yet released */
  const char* saved; /* the plugin's state at the latest save; NULL before that */
  uint64_t saved_size;
  const trainhost_plugin* plugin;
  void* self; /* the instance, for calling the plugin's extensions */

  /* The test host's own. */
  trainhost_mock_memory memory;
  trainhost_value options, arguments;
  const trainhost_value* model_config;
  trainhost_mock_list pending, logged, messages, parameters;
  trainhost_state saved_state;
  trainhost_event event; /* the coming or current one */
  pthread_t thread;
  char message[1024];
  uint32_t request, veto, stop_asked, ignored;
  int created, begun, in_event, collecting;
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

/* A parameter for ext/tensors.h; the memory stays yours. With a NULL gradient it is frozen. */
static inline void trainhost_test_add_parameter(trainhost_test* test, const char* name,
                                                float* weights, float* gradient, int64_t count);
/* A CPU tensor over your memory, valid until trainhost_test_free. */
static inline const DLTensor* trainhost_test_tensor(trainhost_test* test, void* data, uint8_t code,
                                                    uint8_t bits, int32_t ndim,
                                                    const int64_t* shape);

/* ---- A run, stage by stage. Each returns test->status. --------------------------------------- */

/* create, init_end, train_begin, epoch_begin. */
static inline trainhost_status trainhost_test_start(trainhost_test* test);
/* One update of two batches, then the log, evaluation and save that are due or asked for. */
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
/* Whether it printed, or gave as its reason to stop, a line that contains the text. */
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

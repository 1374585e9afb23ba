/* Bringing a remote folder to this machine: offered by a plugin, and called before init_end.
 *
 * The host picks the plugin that provides "fetch:hub" for a model_name_or_path that is no local
 * path, and "fetch:SCHEME" for a resume_from_checkpoint that is a URL. For "auto" it asks each
 * callback that has this extension for its latest checkpoint, if that is ahead of the local one. */
#ifndef TRAINHOST_EXT_FETCH_H
#define TRAINHOST_EXT_FETCH_H

#include "../plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TRAINHOST_EXT_FETCH "trainhost.fetch/1"

enum {
  TRAINHOST_FETCH_MODEL = 1,     /* config, tokenizer and weights */
  TRAINHOST_FETCH_CONFIG = 2,    /* config.json, and the tokenizer if there is one */
  TRAINHOST_FETCH_TOKENIZER = 3, /* the tokenizer's files */
  TRAINHOST_FETCH_CHECKPOINT = 4
};

typedef struct trainhost_fetch_request {
  uint32_t struct_size;
  uint32_t what;
  const char* location;  /* an id or URL; "" for the instance's own latest checkpoint */
  const char* directory; /* CHECKPOINT: an empty folder to fill, which the host then verifies */
  /* CHECKPOINT: unless run_id is "", the host has that run's checkpoint of after_step already.
   * Answer NOT_FOUND unless there is a later one of the same run, and give up early. */
  const char* run_id;
  int64_t after_step;
} trainhost_fetch_request;
#define TRAINHOST_FETCH_REQUEST_STRUCT_SIZE \
  TRAINHOST_SIZE_THROUGH(trainhost_fetch_request, after_step)

typedef struct trainhost_fetch_ext {
  uint32_t struct_size;
  uint32_t reserved;

  /* Blocks until done, and sets *directory to where the files are, valid until the next call on
   * this instance. NOT_FOUND means that the location was reached and holds nothing. */
  trainhost_status (*fetch)(void* self, const trainhost_fetch_request* request,
                            const char** directory);
} trainhost_fetch_ext;
#define TRAINHOST_FETCH_EXT_STRUCT_SIZE TRAINHOST_SIZE_THROUGH(trainhost_fetch_ext, fetch)

#ifdef __cplusplus
}
#endif
#endif

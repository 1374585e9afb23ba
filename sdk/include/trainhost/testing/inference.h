/* The test host's side of ext/inference.h. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_INFERENCE_H
#define TRAINHOST_TESTING_INFERENCE_H

#include "../ext/inference.h"
#include "tensors.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

static inline trainhost_status trainhost_mock_may_infer(const trainhost_host* host,
                                                        const char* function) {
  return trainhost_mock_allow(host, function, ~TRAINHOST_MOCK_AT(EXIT));
}

static inline trainhost_status trainhost_mock_forward(const trainhost_host* host,
                                                      const trainhost_column* const* columns,
                                                      uint64_t column_count,
                                                      trainhost_forward_result* out) {
  trainhost_test* test = trainhost_mock_of(host);
  TRAINHOST_MOCK_TRY(trainhost_mock_may_infer(host, "forward"));
  if (column_count == 0 || out->struct_size < TRAINHOST_FORWARD_RESULT_STRUCT_SIZE) {
    return trainhost_mock_refuse(host, TRAINHOST_ERROR,
                                 "forward needs a column, and the result's struct_size");
  }
  out->predictions = test->predictions;
  out->loss = __builtin_nan("");
  for (uint64_t i = 0; i < column_count; ++i) {
    const DLTensor* tensor = columns[i]->tensor;
    if (tensor->ndim < 1 || tensor->shape[0] != columns[0]->tensor->shape[0]) {
      return trainhost_mock_refuse(host, TRAINHOST_ERROR,
                                   "the columns must have the same number of rows");
    }
    if (strcmp(columns[i]->name, "labels") == 0) out->loss = test->forward_loss;
  }
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_may_use_text(const trainhost_host* host,
                                                           const char* function) {
  TRAINHOST_MOCK_TRY(trainhost_mock_may_infer(host, function));
  if (trainhost_mock_of(host)->continuation) return TRAINHOST_OK;
  return trainhost_mock_refuse(
      host, TRAINHOST_NOT_FOUND,
      "the run has no tokenizer and no language model: set test->continuation");
}

static inline trainhost_status trainhost_mock_encode(const trainhost_host* host, const char* text,
                                                     uint32_t add_special_tokens,
                                                     const int64_t** ids, uint64_t* count) {
  (void)add_special_tokens;
  TRAINHOST_MOCK_TRY(trainhost_mock_may_use_text(host, "encode"));
  *count = strlen(text);
  int64_t* tokens = (int64_t*)trainhost_mock_allocate(&trainhost_mock_of(host)->handler_memory,
                                                      *count * sizeof *tokens);
  for (uint64_t i = 0; i < *count; ++i) tokens[i] = (unsigned char)text[i];
  *ids = tokens;
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_decode(const trainhost_host* host, const int64_t* ids,
                                                     uint64_t count, uint32_t skip_special_tokens,
                                                     const char** text) {
  (void)skip_special_tokens;
  TRAINHOST_MOCK_TRY(trainhost_mock_may_use_text(host, "decode"));
  trainhost_mock_memory* memory = &trainhost_mock_of(host)->handler_memory;
  char* bytes = (char*)trainhost_mock_allocate(memory, count + 1);
  for (uint64_t i = 0; i < count; ++i) {
    if (ids[i] < 0 || ids[i] > 255) {
      return trainhost_mock_refuse(host, TRAINHOST_INVALID_INPUT,
                                   "the test host's tokens are bytes, from 0 to 255");
    }
    bytes[i] = (char)ids[i];
  }
  static const char replacement[] = "\xEF\xBF\xBD";
  char* out = (char*)trainhost_mock_allocate(memory, 3 * count + 1);
  *text = out;
  for (const char* at = bytes; at < bytes + count;) {
    const size_t size = trainhost_mock_letter_size(at);
    memcpy(out, size > 0 ? at : replacement, size > 0 ? size : 3);
    out += size > 0 ? size : 3;
    at += size > 0 ? size : 1;
  }
  return TRAINHOST_OK;
}

static inline trainhost_status trainhost_mock_generate(const trainhost_host* host,
                                                       const int64_t* prompt, uint64_t prompt_count,
                                                       const char* options, const int64_t** ids,
                                                       uint64_t* count) {
  trainhost_test* test = trainhost_mock_of(host);
  TRAINHOST_MOCK_TRY(trainhost_mock_may_use_text(host, "generate"));
  const trainhost_value* given =
      trainhost_mock_parse(&test->handler_memory, options ? options : "{}");
  if (prompt_count == 0 || !given || given->type != TRAINHOST_TYPE_OBJECT) {
    return trainhost_mock_refuse(host, TRAINHOST_INVALID_INPUT,
                                 "generate needs a prompt, and its options as a JSON object");
  }
  for (uint64_t i = 0; i < given->item_count; ++i) {
    const char* key = trainhost_mock_format(&test->handler_memory, " %s ", given->items[i]->key);
    if (!strstr(" max_new_tokens do_sample temperature top_k top_p repetition_penalty eos_token_id "
                "seed ",
                key)) {
      return trainhost_mock_refuse(
          host, TRAINHOST_INVALID_INPUT,
          trainhost_mock_format(&test->handler_memory, "generate has no option%s", key));
    }
  }
  const char* text = "";
  TRAINHOST_MOCK_TRY(trainhost_mock_decode(host, prompt, prompt_count, 0, &text));
  test->prompt = trainhost_mock_copy(&test->memory, text, strlen(text));
  TRAINHOST_MOCK_TRY(trainhost_mock_encode(host, test->continuation, 0, ids, count));
  const trainhost_value* most = trainhost_mock_member(given, "max_new_tokens");
  if (most && (uint64_t)most->integer < *count) *count = (uint64_t)most->integer;
  return TRAINHOST_OK;
}

/* NOLINTEND(modernize-*) */
#endif

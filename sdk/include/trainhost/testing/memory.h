/* Memory that lives as long as a test host. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_MEMORY_H
#define TRAINHOST_TESTING_MEMORY_H

#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

typedef union trainhost_mock_block {
  union trainhost_mock_block* next;
  max_align_t alignment;
} trainhost_mock_block;

typedef struct trainhost_mock_memory {
  trainhost_mock_block* blocks;
  pthread_mutex_t lock; /* plugins may log from any thread */
} trainhost_mock_memory;

typedef struct trainhost_mock_list {
  const void** items;
  size_t count;
} trainhost_mock_list;

/* Zeroed. */
static inline void* trainhost_mock_allocate(trainhost_mock_memory* memory, size_t size) {
  trainhost_mock_block* block = (trainhost_mock_block*)calloc(1, sizeof *block + size);
  if (!block) abort();
  block->next = __atomic_exchange_n(&memory->blocks, block, __ATOMIC_RELAXED);
  return block + 1;
}

static inline void trainhost_mock_release(trainhost_mock_memory* memory) {
  while (memory->blocks) {
    trainhost_mock_block* block = memory->blocks;
    memory->blocks = block->next;
    free(block);
  }
}

/* With a NUL after it. */
static inline char* trainhost_mock_copy(trainhost_mock_memory* memory, const void* bytes,
                                        size_t size) {
  char* copy = (char*)trainhost_mock_allocate(memory, size + 1);
  if (size > 0) memcpy(copy, bytes, size);
  return copy;
}

__attribute__((format(printf, 2, 3))) static inline char* trainhost_mock_format(
    trainhost_mock_memory* memory, const char* format, ...) {
  va_list values;
  va_start(values, format);
  const size_t size = (size_t)vsnprintf(NULL, 0, format, values) + 1;
  va_end(values);
  char* text = (char*)trainhost_mock_allocate(memory, size);
  va_start(values, format);
  vsnprintf(text, size, format, values);
  va_end(values);
  return text;
}

static inline void trainhost_mock_append(trainhost_mock_memory* memory, trainhost_mock_list* list,
                                         const void* item) {
  pthread_mutex_lock(&memory->lock);
  if ((list->count & (list->count - 1)) == 0) { /* full at each power of two */
    const void** items =
        (const void**)trainhost_mock_allocate(memory, (list->count * 2 + 1) * sizeof(void*));
    for (size_t i = 0; i < list->count; ++i) items[i] = list->items[i];
    list->items = items;
  }
  list->items[list->count++] = item;
  pthread_mutex_unlock(&memory->lock);
}

/* NOLINTEND(modernize-*) */
#endif

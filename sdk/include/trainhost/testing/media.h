/* The test host's side of ext/media.h. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_MEDIA_H
#define TRAINHOST_TESTING_MEDIA_H

#include "../ext/media.h"
#include "services.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

/* Each returns NULL if the host would refuse the original. */
static inline const char* trainhost_mock_copy_text(trainhost_mock_memory* memory,
                                                   const char* text) {
  if (!text || strlen(text) > TRAINHOST_MEDIA_MAX_BYTES) return NULL;
  for (const char* at = text; *at; at += trainhost_mock_letter_size(at)) {
    if (trainhost_mock_letter_size(at) == 0) return NULL;
  }
  return trainhost_mock_copy(memory, text, strlen(text));
}

static inline const trainhost_image* trainhost_mock_copy_image(trainhost_mock_memory* memory,
                                                               const trainhost_image* image) {
  if (!image || image->struct_size < TRAINHOST_IMAGE_STRUCT_SIZE || !image->pixels) return NULL;
  const uint64_t area = (uint64_t)image->width * image->height;
  if (image->channels != 1 && image->channels != 3 && image->channels != 4) return NULL;
  if (area == 0 || area > TRAINHOST_MEDIA_MAX_BYTES / image->channels) return NULL;
  trainhost_image* copy = (trainhost_image*)trainhost_mock_allocate(memory, sizeof *copy);
  *copy = *image;
  copy->pixels = (const uint8_t*)trainhost_mock_copy(memory, image->pixels, area * image->channels);
  return copy;
}

static inline const char* const* trainhost_mock_copy_texts(trainhost_mock_memory* memory,
                                                           const char* const* texts, size_t count) {
  const char** copy = (const char**)trainhost_mock_allocate(memory, count * sizeof *copy);
  for (size_t i = 0; texts && i < count; ++i) {
    copy[i] = trainhost_mock_copy_text(memory, texts[i]);
    if (texts[i] && !copy[i]) return NULL;
  }
  return copy;
}

static inline const trainhost_table* trainhost_mock_copy_table(trainhost_mock_memory* memory,
                                                               const trainhost_table* table) {
  if (!table || table->struct_size < TRAINHOST_TABLE_STRUCT_SIZE || !table->column_names ||
      table->column_count == 0 ||
      table->row_count > TRAINHOST_MEDIA_MAX_BYTES / sizeof(double) / table->column_count) {
    return NULL;
  }
  const size_t cells = table->row_count * table->column_count;
  trainhost_table* copy = (trainhost_table*)trainhost_mock_allocate(memory, sizeof *copy);
  *copy = *table;
  copy->column_names = trainhost_mock_copy_texts(memory, table->column_names, table->column_count);
  copy->texts = trainhost_mock_copy_texts(memory, table->texts, cells);
  if (!copy->column_names || !copy->texts) return NULL;
  double* numbers = (double*)trainhost_mock_allocate(memory, cells * sizeof *numbers);
  for (size_t i = 0; i < cells; ++i) {
    if (!copy->texts[i] && !table->numbers) return NULL;
    numbers[i] = copy->texts[i] ? __builtin_nan("") : table->numbers[i];
  }
  copy->numbers = numbers;
  return copy;
}

/* What is wrong with it, or NULL once it is in the next record. */
static inline const char* trainhost_mock_queue_media(trainhost_test* test,
                                                     const trainhost_media* media) {
  trainhost_mock_memory* memory = &test->memory;
  if (media->struct_size < TRAINHOST_MEDIA_STRUCT_SIZE || !media->name || !*media->name) {
    return "media need their struct_size and a name";
  }
  trainhost_media* copy = (trainhost_media*)trainhost_mock_allocate(memory, sizeof *copy);
  copy->struct_size = TRAINHOST_MEDIA_STRUCT_SIZE;
  copy->kind = media->kind;
  copy->text = "";
  copy->name = trainhost_mock_copy(memory, media->name, strlen(media->name));
  if (media->kind == TRAINHOST_MEDIA_TEXT) {
    copy->text = trainhost_mock_copy_text(memory, media->text);
    if (!copy->text) return "a text must be UTF-8, and 16 MiB at most";
  } else if (media->kind == TRAINHOST_MEDIA_IMAGE) {
    copy->image = trainhost_mock_copy_image(memory, media->image);
    if (!copy->image)
      return "an image needs its struct_size, 1, 3 or 4 channels, and 1 byte to 16 MiB of pixels";
  } else if (media->kind == TRAINHOST_MEDIA_TABLE) {
    copy->table = trainhost_mock_copy_table(memory, media->table);
    if (!copy->table)
      return "a table needs its struct_size, named columns, UTF-8 texts, and up to 16 MiB of cells";
  } else {
    return "there is no such kind of media";
  }
  for (size_t i = 0; i < test->pending_media.count; ++i) {
    if (strcmp(((const trainhost_media*)test->pending_media.items[i])->name, copy->name) != 0)
      continue;
    test->pending_media.items[i] = copy;
    return NULL;
  }
  trainhost_mock_append(memory, &test->pending_media, copy);
  return NULL;
}

static inline void trainhost_test_add_media(trainhost_test* test, const trainhost_media* media) {
  const char* fault = trainhost_mock_queue_media(test, media);
  if (fault) trainhost_mock_fail(test, TRAINHOST_ERROR, "trainhost_test_add_media", fault);
}

static inline trainhost_status trainhost_mock_add_media(const trainhost_host* host,
                                                        const trainhost_media* media) {
  TRAINHOST_MOCK_TRY(trainhost_mock_allow(host, "adding media", ~TRAINHOST_MOCK_AT(EXIT)));
  if (media->name && trainhost_mock_is_hosts_name(trainhost_mock_of(host), media->name)) {
    return trainhost_mock_refuse(host, TRAINHOST_ERROR, "that name is the host's own");
  }
  const char* fault = trainhost_mock_queue_media(trainhost_mock_of(host), media);
  return fault ? trainhost_mock_refuse(host, TRAINHOST_ERROR, fault)
               : (trainhost_status)TRAINHOST_OK;
}

static inline const trainhost_media* trainhost_mock_media_item(const trainhost_host* host,
                                                               uint64_t index) {
  trainhost_test* test = trainhost_mock_of(host);
  if (trainhost_mock_on_wrong_thread(test, "item") || !test->in_event ||
      index >= test->event_media.count)
    return NULL;
  return (const trainhost_media*)test->event_media.items[index];
}

static inline const trainhost_media* trainhost_test_media(trainhost_test* test, const char* name) {
  for (size_t i = test->logged_media.count; i-- > 0;) {
    const trainhost_media* media = (const trainhost_media*)test->logged_media.items[i];
    if (strcmp(media->name, name) == 0) return media;
  }
  return NULL;
}

static inline const char* trainhost_test_text(trainhost_test* test, const char* name) {
  const trainhost_media* media = trainhost_test_media(test, name);
  return media ? media->text : "";
}

/* NOLINTEND(modernize-*) */
#endif

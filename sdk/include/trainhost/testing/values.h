/* JSON text to trainhost_value, so that a test needs no library. Include <trainhost/testing.h>. */
#ifndef TRAINHOST_TESTING_VALUES_H
#define TRAINHOST_TESTING_VALUES_H

#include <errno.h>

#include "../plugin.h"
#include "memory.h"

/* NOLINTBEGIN(modernize-*): this is C, also where C++ includes it. */

enum { TRAINHOST_MOCK_MAX_DEPTH = 64 };

static inline trainhost_value trainhost_mock_empty(uint32_t type, const char* json) {
  const trainhost_value value = {TRAINHOST_VALUE_STRUCT_SIZE, type, 0, 0, "", json, "", NULL, 0};
  return value;
}

static inline const char* trainhost_mock_quote(trainhost_mock_memory* memory, const char* text) {
  char* const json = (char*)trainhost_mock_allocate(memory, strlen(text) * 6 + 3);
  char* out = json;
  *out++ = '"';
  for (; *text; ++text) {
    if ((unsigned char)*text < ' ') {
      out += snprintf(out, 7, "\\u%04x", (unsigned char)*text);
      continue;
    }
    if (*text == '"' || *text == '\\') *out++ = '\\';
    *out++ = *text;
  }
  *out = '"';
  return json;
}

/* Steps over white space, and then over the token if it is next. */
static inline int trainhost_mock_take(const char** at, const char* token) {
  *at += strspn(*at, " \t\r\n");
  if (strncmp(*at, token, strlen(token)) != 0) return 0;
  *at += strlen(token);
  return 1;
}

/* The number in \uXXXX, or -1. */
static inline long trainhost_mock_code_unit(const char** at) {
  char digits[5] = {0};
  if (strncmp(*at, "\\u", 2) != 0 || strspn(*at + 2, "0123456789abcdefABCDEF") < 4) return -1;
  memcpy(digits, *at + 2, 4);
  *at += 6;
  return strtol(digits, NULL, 16);
}

/* Writes an escape as UTF-8 and returns the end of it; NULL if it is not valid. */
static inline char* trainhost_mock_unescape(const char** at, char* out) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
  const char* letter = (*at)[1] ? strchr(letters, (*at)[1]) : NULL;
  if (letter) {
    *at += 2;
    *out = meanings[letter - letters];
    return out + 1;
  }
  long code = trainhost_mock_code_unit(at);
  if (code < 0 || code >> 10 == 0x37) return NULL;
  if (code >> 10 == 0x36) { /* the first of a surrogate pair */
    const long second = trainhost_mock_code_unit(at);
    if (second >> 10 != 0x37) return NULL;
    code = 0x10000 + ((code & 0x3FF) << 10) + (second & 0x3FF);
  }
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = (char)(leads[more] | code >> (6 * more));
  while (more-- > 0) *out++ = (char)(0x80 | (code >> (6 * more) & 0x3F));
  return out;
}

/* The length of the UTF-8 sequence that starts here; 0 for NUL, or if it is broken off. */
static inline size_t trainhost_mock_letter_size(const char* at) {
  const unsigned char lead = (unsigned char)*at;
  if (lead < 0xC2 || lead > 0xF4) return lead > 0 && lead < 0x80;
  const size_t size = 2u + (lead >= 0xE0) + (lead >= 0xF0);
  for (size_t i = 1; i < size; ++i) {
    if ((at[i] & 0xC0) != 0x80) return 0;
  }
  return size;
}

static inline const char* trainhost_mock_string(trainhost_mock_memory* memory, const char** at) {
  if (!trainhost_mock_take(at, "\"")) return NULL;
  size_t size = 0;
  while ((*at)[size] && (*at)[size] != '"') size += (*at)[size] == '\\' && (*at)[size + 1] ? 2 : 1;
  char* const text = (char*)trainhost_mock_allocate(memory, size + 1);
  char* out = text;
  while (**at != '"') {
    if ((unsigned char)**at < ' ') return NULL;
    if (**at == '\\') {
      out = trainhost_mock_unescape(at, out);
      if (!out) return NULL;
    } else {
      *out++ = *(*at)++;
    }
  }
  ++*at;
  return text;
}

static inline int trainhost_mock_number(const char** at, trainhost_value* value) {
  const char* const end = *at + strspn(*at, "+-.0123456789eE");
  char* stop = NULL;
  errno = 0;
  value->integer = strtoll(*at, &stop, 10);
  value->type = stop == end && errno == 0 ? TRAINHOST_TYPE_INT : TRAINHOST_TYPE_FLOAT;
  if (value->type == TRAINHOST_TYPE_FLOAT) value->integer = 0;
  value->number = strtod(*at, &stop);
  if (stop != end || stop == *at) return 0;
  *at = end;
  return 1;
}

static inline trainhost_value* trainhost_mock_value(trainhost_mock_memory* memory, const char** at,
                                                    int depth);

static inline int trainhost_mock_items(trainhost_mock_memory* memory, const char** at, int depth,
                                       trainhost_value* value) {
  const int is_object = value->type == TRAINHOST_TYPE_OBJECT;
  const char* const closing = is_object ? "}" : "]";
  trainhost_mock_list items = {NULL, 0};
  while (!trainhost_mock_take(at, closing)) {
    if (items.count > 0 && !trainhost_mock_take(at, ",")) return 0;
    const char* key = is_object ? trainhost_mock_string(memory, at) : "";
    if (!key || (is_object && !trainhost_mock_take(at, ":"))) return 0;
    trainhost_value* item = trainhost_mock_value(memory, at, depth + 1);
    if (!item) return 0;
    item->key = key;
    trainhost_mock_append(memory, &items, item);
  }
  value->items = (const trainhost_value* const*)items.items;
  value->item_count = items.count;
  return 1;
}

static inline trainhost_value* trainhost_mock_value(trainhost_mock_memory* memory, const char** at,
                                                    int depth) {
  trainhost_value* value = (trainhost_value*)trainhost_mock_allocate(memory, sizeof *value);
  *value = trainhost_mock_empty(TRAINHOST_TYPE_NULL, "");
  trainhost_mock_take(at, "");
  const char* const start = *at;
  if (trainhost_mock_take(at, "[") || trainhost_mock_take(at, "{")) {
    value->type = *start == '[' ? TRAINHOST_TYPE_LIST : TRAINHOST_TYPE_OBJECT;
    if (depth >= TRAINHOST_MOCK_MAX_DEPTH || !trainhost_mock_items(memory, at, depth, value)) {
      return NULL;
    }
  } else if (trainhost_mock_take(at, "true") || trainhost_mock_take(at, "false")) {
    value->type = TRAINHOST_TYPE_BOOL;
    value->integer = *start == 't';
  } else if (*start == '"') {
    value->type = TRAINHOST_TYPE_STRING;
    value->text = trainhost_mock_string(memory, at);
    if (!value->text) return NULL;
  } else if (!trainhost_mock_take(at, "null") && !trainhost_mock_number(at, value)) {
    return NULL;
  }
  value->json = trainhost_mock_copy(memory, start, (size_t)(*at - start));
  return value;
}

/* NULL unless all of the text is one value. */
static inline trainhost_value* trainhost_mock_parse(trainhost_mock_memory* memory,
                                                    const char* json) {
  trainhost_value* value = trainhost_mock_value(memory, &json, 0);
  trainhost_mock_take(&json, "");
  return *json ? NULL : value;
}

static inline const trainhost_value* trainhost_mock_member(const trainhost_value* object,
                                                           const char* key) {
  for (uint64_t i = 0; i < object->item_count; ++i) {
    if (strcmp(object->items[i]->key, key) == 0) return object->items[i];
  }
  return NULL;
}

static inline void trainhost_mock_set_member(trainhost_mock_memory* memory, trainhost_value* object,
                                             const char* key, trainhost_value* value) {
  trainhost_mock_list items = {NULL, 0};
  for (uint64_t i = 0; i < object->item_count; ++i) {
    if (strcmp(object->items[i]->key, key) == 0) continue;
    trainhost_mock_append(memory, &items, object->items[i]);
  }
  value->key = trainhost_mock_copy(memory, key, strlen(key));
  trainhost_mock_append(memory, &items, value);
  object->items = (const trainhost_value* const*)items.items;
  object->item_count = items.count;
}

/* Brings an object's JSON text up to date with its members. */
static inline void trainhost_mock_write_json(trainhost_mock_memory* memory,
                                             trainhost_value* object) {
  const char* members = "";
  for (uint64_t i = 0; i < object->item_count; ++i) {
    const trainhost_value* item = object->items[i];
    members = trainhost_mock_format(memory, "%s%s%s:%s", members, i > 0 ? "," : "",
                                    trainhost_mock_quote(memory, item->key), item->json);
  }
  object->json = trainhost_mock_format(memory, "{%s}", members);
}

/* NOLINTEND(modernize-*) */
#endif

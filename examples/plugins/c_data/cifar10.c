/* A data plugin in C, for CIFAR-10's binary files: each record is a label byte and then a
 * 3 x 32 x 32 image. Join the five training files with cat, and run:
 *   trainhost --plugin ./libcifar10.so --model_name_or_path model.pt2 \
 *             --train_file data_batch_all.bin --validation_file test_batch.bin */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trainhost/ext/data.h>

enum { CLASSES = 10, SIDE = 32, PIXELS = 3 * SIDE * SIDE, RECORD = 1 + PIXELS };

typedef struct {
  int64_t count;
  unsigned char records[];
} images;

__attribute__((format(printf, 2, 3))) static void explain(const trainhost_host* host,
                                                          const char* format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  host->set_error(host, message);
}

/* NULL, with the error set, unless the file is whole and every label is a class. */
static images* load(const trainhost_host* host, FILE* file, const char* path) {
  const long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  if (size <= 0 || size % RECORD != 0 || fseek(file, 0, SEEK_SET) != 0) {
    explain(host, "%s is not a whole number of %d-byte records. Download it again", path, RECORD);
    return NULL;
  }
  images* set = malloc(sizeof *set + (size_t)size);
  if (!set || fread(set->records, 1, (size_t)size, file) != (size_t)size) {
    explain(host, "cannot read %s: %s", path, strerror(errno));
    free(set);
    return NULL;
  }
  set->count = size / RECORD;
  for (int64_t i = 0; i < set->count; ++i) {
    if (set->records[i * RECORD] < CLASSES) continue;
    explain(host, "%s: record %lld has the label %d, and CIFAR-10's end at 9. Check the file", path,
            (long long)i + 1, set->records[i * RECORD]);
    free(set);
    return NULL;
  }
  return set;
}

static trainhost_status open_images(void* self, const trainhost_data_request* request,
                                    void** dataset) {
  const trainhost_host* host = self; /* as the plugin has no create function */
  FILE* file = fopen(request->path, "rb");
  if (!file) {
    explain(host, "cannot open %s: %s", request->path, strerror(errno));
    return TRAINHOST_INVALID_INPUT;
  }
  *dataset = load(host, file, request->path);
  fclose(file);
  return *dataset ? TRAINHOST_OK : TRAINHOST_INVALID_INPUT;
}

static int64_t count_images(void* dataset) { return ((const images*)dataset)->count; }

static trainhost_status read_images(void* dataset, const int64_t* indices, uint64_t count,
                                    const trainhost_batch* batch) {
  const images* set = dataset;
  const int64_t shape[] = {(int64_t)count, 3, SIDE, SIDE};
  float* inputs = batch->add_column(batch, "inputs", kDLFloat, 32, 4, shape);
  int64_t* labels = batch->add_column(batch, "labels", kDLInt, 64, 1, shape);
  if (!inputs || !labels) return TRAINHOST_ERROR;
  for (uint64_t row = 0; row < count; ++row) {
    const unsigned char* record = set->records + indices[row] * RECORD;
    labels[row] = record[0];
    for (int i = 0; i < PIXELS; ++i) *inputs++ = (float)record[1 + i] / 255;
  }
  return TRAINHOST_OK;
}

static const char* describe(void* dataset) {
  (void)dataset;
  return "{\"task\": \"classification\", \"num_labels\": 10}";
}

static const void* get_extension(const char* id) {
  static const trainhost_data_ext table = {.struct_size = TRAINHOST_DATA_EXT_STRUCT_SIZE,
                                           .open = open_images,
                                           .close = free,
                                           .size = count_images,
                                           .read = read_images,
                                           .describe = describe};
  return strcmp(id, TRAINHOST_EXT_DATA) == 0 ? &table : NULL;
}

const trainhost_plugin* trainhost_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  (void)host_major;
  (void)host_minor;
  static const trainhost_plugin plugin = {TRAINHOST_PLUGIN_HEAD,
                                          .id = "cifar10",
                                          .version = "1.0",
                                          .description = "Reads the binary version of CIFAR-10",
                                          .provides = "data:data_batch_*.bin data:test_batch.bin",
                                          .get_extension = get_extension};
  return &plugin;
}

// The ABI's structs as bytes. One description of each serves to write it and to read it.
#pragma once

#include <trainhost/ext/fetch.h>
#include <trainhost/ext/inference.h>
#include <trainhost/ext/media.h>
#include <trainhost/ext/tensors.h>
#include <trainhost/ext/training.h>

#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <string>
#include <type_traits>

#include "lib/isolation/mailbox.hpp"

namespace trainhost::isolation {

/// Holds what a message's pointers point to.
using Arena = std::pmr::monotonic_buffer_resource;

/// A part of the shared file.
struct Block {
  uint64_t offset, size;
};

/// The memory through which the host lends tensors. Each side has one of the functions.
class TensorMemory {
 public:
  virtual Block lend(void* /*data*/, uint64_t /*size*/) { return {}; }
  virtual void* borrow(Block /*block*/) { return nullptr; }

 protected:
  ~TensorMemory() = default;
};

/// Up to this struct's size in this release, and padded with zeros if its maker's is shorter.
template <class T>
T sized_copy(const T& source) {
  if constexpr (requires { source.struct_size; }) {
    T copy{};
    const uint32_t size = std::min<uint32_t>(source.struct_size, sizeof copy);
    std::memcpy(&copy, &source, size);
    copy.struct_size = size;
    return copy;
  } else {
    return source;
  }
}

/// From a tensor's first element to the end of its last. 0 if it has none, or makes no sense.
inline uint64_t span_bytes(const DLTensor& tensor) {
  constexpr double most = 0x1p48;
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) return 0;
  double span = 1;
  for (int32_t i = 0; i < tensor.ndim; ++i) {
    const double stride = tensor.strides == nullptr ? span : tensor.strides[i];
    if (tensor.shape[i] <= 0 || stride < 0) return 0;
    span += (tensor.shape[i] - 1) * stride;
    if (span > most) return 0;
  }
  const double bytes = span * ((tensor.dtype.bits * tensor.dtype.lanes + 7) >> 3);
  return bytes > most ? 0 : static_cast<uint64_t>(bytes);
}

/// `wire(a, b)` appends a and b to a message that is being written, and fills them from one that is
/// being read. Every pointer may be null. A reader never trusts a length: it throws DamagedMessage.
class Wire {
 public:
  /// To write. Without `memory`, a tensor's elements go into the message.
  explicit Wire(TensorMemory* memory = nullptr) : memory_(memory) {}
  /// To read.
  Wire(std::string message, Arena& arena, TensorMemory* memory = nullptr)
      : bytes_(std::move(message)), arena_(&arena), memory_(memory) {}

  template <class... T>
  void operator()(T&... values) {
    (field(values), ...);
  }
  template <class... T>
  void put(T... values) {
    (field(values), ...);
  }
  template <class T>
  T take() {
    T value{};
    field(value);
    return value;
  }

  /// More than `limit` items, which the host would refuse unread, go as a null pointer.
  template <class T>
  void array(const T*& items, uint64_t count, uint64_t limit = UINT64_MAX) {
    if (!is_present(items != nullptr && count <= limit)) {
      if (is_reading()) items = nullptr;
      return;
    }
    if (is_reading() && count > bytes_.size() - position_) throw DamagedMessage();
    T* target = const_cast<T*>(is_reading() ? items = make<T>(count) : items);
    if constexpr (std::is_arithmetic_v<T>) {
      raw(target, count * sizeof(T));
    } else {
      for (uint64_t i = 0; i < count; ++i)
        is_reading() ? field(target[i]) : put(sized_copy(items[i]));
    }
  }

  /// A reader gets what the writer passed.
  bool is_present(bool present) {
    uint8_t flag = present ? 1 : 0;
    field(flag);
    return flag != 0;
  }

  /// Zeroed items in a reader's arena, with one to spare.
  template <class T>
  T* make(uint64_t count) {
    const size_t size = (count + 1) * sizeof(T);
    return static_cast<T*>(std::memset(arena_->allocate(size), 0, size));
  }

  [[nodiscard]] bool is_reading() const { return arena_ != nullptr; }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  void raw(void* data, size_t size) {
    if (!is_reading()) {
      bytes_.append(static_cast<const char*>(data), size);
    } else if (size > bytes_.size() - position_) {
      throw DamagedMessage();
    } else {
      position_ += bytes_.copy(static_cast<char*>(data), size, position_);
    }
  }

  template <class T>
  void field(T& value) {
    if constexpr (std::is_pointer_v<T>) {
      array(value, 1);
    } else if constexpr (requires { describe(*this, value); }) {
      describe(*this, value);
    } else {
      static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T>, "describe this struct");
      raw(&value, sizeof value);
    }
  }

  void field(const char*& text) {
    uint64_t length = is_reading() || text == nullptr ? 0 : std::strlen(text);
    field(length);
    array(text, length);
  }

  void field(trainhost_state& state) { raw(&state, sizeof state); }

  void field(DLTensor& tensor) {
    constexpr uint64_t most_dimensions = 64;
    int32_t device_type = tensor.device.device_type;
    (*this)(device_type, tensor.device.device_id, tensor.ndim, tensor.dtype.code, tensor.dtype.bits,
            tensor.dtype.lanes);
    std::memcpy(&tensor.device.device_type, &device_type, sizeof device_type);
    for (int64_t** numbers : {&tensor.shape, &tensor.strides}) {
      const int64_t* items = *numbers;
      array(items, tensor.ndim, most_dimensions);
      *numbers = const_cast<int64_t*>(items);
    }
    const bool is_readable =
        device_type == kDLCPU && std::cmp_less_equal(tensor.ndim, most_dimensions);
    const uint64_t size = is_readable ? span_bytes(tensor) : 0;
    const char* data = static_cast<char*>(tensor.data);
    if (data != nullptr) data += tensor.byte_offset;
    if (memory_ == nullptr || size == 0) {
      if (size == 0) data = nullptr;
      array(data, size);
    } else {
      Block block = is_reading() ? Block{} : memory_->lend(const_cast<char*>(data), size);
      (*this)(block.offset, block.size);
      if (is_reading()) data = static_cast<char*>(memory_->borrow(block));
    }
    if (!is_reading()) return;
    tensor.data = const_cast<char*>(data);
    tensor.byte_offset = 0;
  }

  std::string bytes_;
  size_t position_ = 0;
  Arena* arena_ = nullptr;
  TensorMemory* memory_;
};

inline void describe(Wire& wire, trainhost_value& it) {
  wire(it.struct_size, it.type, it.integer, it.number, it.text, it.json, it.key, it.item_count);
  wire.array(it.items, it.item_count);
}
inline void describe(Wire& wire, trainhost_option& it) {
  wire(it.struct_size, it.type, it.name, it.default_value, it.help, it.choices, it.flags);
}
inline void describe(Wire& wire, trainhost_histogram& it) {
  wire(it.struct_size, it.bucket_count, it.min, it.max, it.sum, it.sum_of_squares);
  wire.array(it.counts, it.bucket_count, 1 << 16);
}
inline void describe(Wire& wire, trainhost_metric& it) {
  wire(it.struct_size, it.kind, it.name, it.value, it.histogram);
}
/// The state goes with every call.
inline void describe(Wire& wire, trainhost_event& it) {
  wire(it.struct_size, it.type, it.name, it.metric_count, it.metric_prefix, it.batch_index,
       it.batch_count, it.checkpoint_dir, it.exit_message, it.exit_reason, it.exit_code);
  wire.array(it.metrics, it.metric_count);
}
inline void describe(Wire& wire, trainhost_control& it) { wire(it.request, it.veto); }
inline void describe(Wire& wire, trainhost_fetch_request& it) {
  wire(it.struct_size, it.what, it.location, it.directory, it.local_checkpoint);
}
inline void describe(Wire& wire, trainhost_parameter_info& it) {
  wire(it.struct_size, it.trainable, it.name, it.element_count);
}
inline void describe(Wire& wire, trainhost_column& it) { wire(it.struct_size, it.name, it.tensor); }
inline void describe(Wire& wire, trainhost_batch_view& it) {
  wire(it.struct_size, it.column_count, it.row_count);
  wire.array(it.columns, it.column_count);
  wire.array(it.rows, it.row_count);
}
inline void describe(Wire& wire, trainhost_image& it) {
  wire(it.struct_size, it.channels, it.width, it.height);
  const uint64_t area = std::min<uint64_t>(uint64_t{it.width} * it.height, UINT32_MAX);
  wire.array(it.pixels, area * it.channels, it.channels > 4 ? 0 : TRAINHOST_MEDIA_MAX_BYTES);
}
inline void describe(Wire& wire, trainhost_table& it) {
  wire(it.struct_size, it.column_count, it.row_count);
  const uint64_t cells = std::min<uint64_t>(it.row_count, UINT32_MAX) * it.column_count;
  wire.array(it.column_names, it.column_count, TRAINHOST_MEDIA_MAX_BYTES);
  wire.array(it.texts, cells, TRAINHOST_MEDIA_MAX_BYTES);
  wire.array(it.numbers, cells, TRAINHOST_MEDIA_MAX_BYTES);
}
inline void describe(Wire& wire, trainhost_media& it) {
  wire(it.struct_size, it.kind, it.name);
  if (it.kind == TRAINHOST_MEDIA_TEXT) wire(it.text);
  if (it.kind == TRAINHOST_MEDIA_IMAGE) wire(it.image);
  if (it.kind == TRAINHOST_MEDIA_TABLE) wire(it.table);
}

// Results, whose struct_size is the caller's.
inline void describe(Wire& wire, trainhost_device_memory& it) {
  wire(it.allocated_bytes, it.peak_allocated_bytes, it.reserved_bytes, it.peak_reserved_bytes);
}
inline void describe(Wire& wire, trainhost_forward_result& it) { wire(it.predictions, it.loss); }
inline void describe(Wire& wire, trainhost_group_info& it) { wire(it.learning_rate, it.scale); }

}  // namespace trainhost::isolation

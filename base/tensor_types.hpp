// One table that relates LibTorch's element types to DLPack's and to safetensors'.
#pragma once

#include <ATen/core/Tensor.h>
#include <trainhost/dlpack.h>

#include <algorithm>
#include <string_view>
#include <trainhost/cpp/error.hpp>

namespace trainhost {

struct ElementType {
  at::ScalarType torch;
  std::string_view safetensors;
  uint8_t code;
  uint8_t bits;
};

inline constexpr ElementType element_types[] = {
    {at::kFloat, "F32", kDLFloat, 32},      {at::kLong, "I64", kDLInt, 64},
    {at::kDouble, "F64", kDLFloat, 64},     {at::kHalf, "F16", kDLFloat, 16},
    {at::kBFloat16, "BF16", kDLBfloat, 16}, {at::kInt, "I32", kDLInt, 32},
    {at::kShort, "I16", kDLInt, 16},        {at::kChar, "I8", kDLInt, 8},
    {at::kByte, "U8", kDLUInt, 8},          {at::kUInt16, "U16", kDLUInt, 16},
    {at::kUInt32, "U32", kDLUInt, 32},      {at::kUInt64, "U64", kDLUInt, 64},
    {at::kBool, "BOOL", kDLBool, 8}};

template <class Predicate>
const ElementType& find_element_type(Predicate matches) {
  const auto* found = std::ranges::find_if(element_types, matches);
  if (found == std::end(element_types)) {
    throw Error(
        "a tensor has an element type that trainhost does not handle. Use float32 or int64");
  }
  return *found;
}

inline const ElementType& element_type_of(const at::Tensor& tensor) {
  return find_element_type(
      [&](const ElementType& each) { return each.torch == tensor.scalar_type(); });
}

/// A view of a contiguous tensor, valid while that tensor lives.
inline DLTensor to_dlpack(const at::Tensor& tensor) {
  const ElementType& type = element_type_of(tensor);
  return {
      .data = tensor.data_ptr(),
      .device = {tensor.is_cpu() ? kDLCPU : kDLCUDA, tensor.is_cpu() ? 0 : tensor.device().index()},
      .ndim = static_cast<int32_t>(tensor.dim()),
      .dtype = {type.code, type.bits, 1},
      .shape = const_cast<int64_t*>(tensor.sizes().data()),
      .strides = const_cast<int64_t*>(tensor.strides().data()),
      .byte_offset = 0};
}

}  // namespace trainhost

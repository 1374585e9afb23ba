#include "plugins/data/safetensors/parser.hpp"

#include "base/errors.hpp"
#include "base/safetensors.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::safetensors {
namespace {

rows::ElementType element_type(const std::string& dtype) {
  const auto bits = static_cast<uint8_t>(8 * safetensors_element_size(dtype));
  if (dtype == "BOOL") return {kDLBool, bits};
  if (dtype == "BF16") return {kDLBfloat, bits};
  if (dtype.starts_with('F')) return {kDLFloat, bits};
  if (dtype.starts_with('U')) return {kDLUInt, bits};
  return {kDLInt, bits};
}

}  // namespace

std::vector<rows::Column> parse(std::string_view file, const std::string& path,
                                const std::shared_ptr<const void>& owner) {
  std::vector<rows::Column> columns;
  for (StoredTensor& tensor : parse_safetensors(file, path)) {
    const std::string origin = fmt::format("{}, tensor {}", path, rows::quote(tensor.name));
    columns.push_back({std::move(tensor.name),
                       {origin, element_type(tensor.dtype), tensor.shape, tensor.bytes, owner}});
    require_rows(columns.back().array);
  }
  if (columns.empty()) throw input_error("{} holds no tensors. Save the data again", path);
  return columns;
}

}  // namespace trainhost::safetensors

#include "archive.hpp"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>

#include <array>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/tensor_file.hpp"
#include "lib/own_model/model_file.hpp"

namespace trainhost::pt2 {
namespace {

class Records {
 public:
  explicit Records(const std::string& path)
      : path_(path), zip_(path), unread_bytes_(fs::file_size(path)) {}

  [[nodiscard]] bool has(const std::string& name) { return zip_.hasRecord(name); }

  /// The records are stored uncompressed, so together they cannot exceed the file.
  at::Tensor bytes(const std::string& name) {
    if (!has(name)) refuse_damaged(path_, "it lacks " + name);
    const size_t size = zip_.getRecordSize(name);
    if (size > unread_bytes_) refuse_damaged(path_, name + " claims more bytes than the file has");
    unread_bytes_ -= size;
    at::Tensor bytes = at::empty({static_cast<int64_t>(size)}, at::kByte);
    if (size > 0) zip_.getRecord(name, bytes.data_ptr(), size);
    return bytes;
  }

  std::string text(const std::string& name) { return std::string(bytes_of(bytes(name))); }

 private:
  std::string path_;
  caffe2::serialize::PyTorchStreamReader zip_;
  size_t unread_bytes_;
};

/// The tensors of data/weights or data/constants.
class TensorFolder {
 public:
  TensorFolder(Records& records, const std::string& kind, const std::string& path)
      : records_(&records), folder_("data/" + kind + "/"), path_(path) {
    const std::string index = fmt::format("{}model_{}_config.json", folder_, kind);
    if (!records.has(index)) {
      throw input_error(
          "{} has no {}, so its {} are pickled or missing. Export it again with PyTorch 2.14", path,
          index, kind);
    }
    layouts_ = parse_tensor_layouts(records.text(index), path);
  }

  [[nodiscard]] const std::map<std::string, TensorLayout>& layouts() const { return layouts_; }

  /// The tensor as it lies in its record.
  at::Tensor view(const std::string& name) {
    const TensorLayout& layout = layouts_.at(name);
    const std::optional<at::ScalarType> type = scalar_type(layout.dtype);
    if (!type) {
      throw input_error(
          "{}: {} has a type that trainhost cannot train with. Convert it to float32, and export "
          "again",
          path_, name);
    }
    if (layout.element_count == 0) return at::empty(layout.sizes, *type);
    at::Tensor& record = loaded_[layout.record];
    if (!record.defined()) record = records_->bytes(folder_ + layout.record);
    if (layout.end > record.numel() / static_cast<int64_t>(c10::elementSize(*type))) {
      throw input_error(
          "{}: {} reaches beyond the bytes that were saved for it. Move the model to the CPU, with "
          "real weights, and export again",
          path_, name);
    }
    return at::empty({0}, *type)
        .set_(record.storage(), layout.offset, layout.sizes, layout.strides);
  }

  /// A dense tensor that shares memory with no other, unless it is tied to it as a whole.
  at::Tensor weight(const std::string& name) {
    const TensorLayout& layout = layouts_.at(name);
    const at::Tensor stored = view(name);
    for (const auto& [other_name, tensor] : weights_[layout.record]) {
      const TensorLayout& other = layouts_.at(other_name);
      if (other == layout && layout.element_count > 0) return tensor;
      if (other.offset < layout.end && layout.offset < other.end) refuse_overlap(name, other_name);
    }
    if (layout.element_count > layout.end - layout.offset) refuse_overlap(name, "itself");
    const bool is_whole = stored.is_contiguous() && stored.nbytes() == stored.storage().nbytes();
    at::Tensor tensor = is_whole ? stored : stored.clone(at::MemoryFormat::Contiguous);
    tensor.set_requires_grad(layout.is_parameter && layout.requires_grad);
    weights_[layout.record].push_back({name, tensor});
    return tensor;
  }

 private:
  [[noreturn]] void refuse_overlap(const std::string& name, const std::string& other) const {
    throw input_error(
        "{}: {} shares part of its memory with {}, which training would not keep up. Tie whole "
        "parameters (a.weight = b.weight), or give it memory of its own with .clone()",
        path_, name, other);
  }

  Records* records_;
  std::string folder_;
  std::string path_;
  std::map<std::string, TensorLayout> layouts_;
  std::map<std::string, at::Tensor> loaded_;
  std::map<std::string, std::vector<NamedTensor>> weights_;  ///< by record
};

}  // namespace

Archive read_archive(const std::string& path) try {
  expect_model_file(path, ModelFile::exported);
  Records records(path);
  if (!records.has("models/model.json")) {
    throw InputError(path +
                     " holds no exported graph. If it came from AOTInductor, it is compiled " +
                     "for inference. Write it with torch.export.save, from PyTorch 2.14");
  }
  if (records.has("byteorder") && records.text("byteorder") != "little") {
    throw InputError(path + " was written on a big-endian machine. Export it again on this one");
  }
  Archive archive{parse_program(records.text("models/model.json"), path)};
  TensorFolder weights(records, "weights", path);
  const auto add_weight = [&](const std::string& name) {
    if (!weights.layouts().contains(name) || archive.tensors.contains(name)) return;
    auto& list = weights.layouts().at(name).is_parameter ? archive.parameters : archive.buffers;
    list.push_back({name, archive.tensors[name] = weights.weight(name)});
  };
  for (const StateUse& use : archive.program.state) add_weight(use.name);
  for (const auto& [name, layout] : weights.layouts()) add_weight(name);

  TensorFolder constants(records, "constants", path);
  for (const auto& [name, layout] : constants.layouts()) {
    archive.tensors.emplace(name, archive.constants.emplace_back(constants.view(name)));
  }
  for (const auto* uses : {&archive.program.state, &archive.program.mutations}) {
    for (const StateUse& use : *uses) {
      if (!archive.tensors.contains(use.name)) refuse_damaged(path, "it lacks " + use.name);
    }
  }
  return archive;
} catch (const c10::Error& error) {
  refuse_damaged(path, error.what_without_backtrace());
}

std::optional<at::ScalarType> scalar_type(int64_t code) {
  constexpr std::array types{at::kByte,        at::kChar,         at::kShort,         at::kInt,
                             at::kLong,        at::kHalf,         at::kFloat,         at::kDouble,
                             at::kComplexHalf, at::kComplexFloat, at::kComplexDouble, at::kBool,
                             at::kBFloat16};
  if (code < 1 || code > std::ssize(types)) return std::nullopt;
  return types[code - 1];
}

}  // namespace trainhost::pt2

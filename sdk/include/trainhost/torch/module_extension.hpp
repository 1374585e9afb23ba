// The interface between module.hpp and the bundled plugin torch_module, which makes a Model of a
// module. Include <trainhost/torch/module.hpp>.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "model.hpp"

namespace trainhost {

/// What a module's constructor may ask. Every answer is saved in config.json and given again when
/// that folder is the model_name_or_path, so the module comes back with the same sizes.
class ModuleSetup {
 public:
  virtual ~ModuleSetup() = default;

  /// One of the plugin's declared options: a member of the run file's "model".
  [[nodiscard]] virtual Value option(const char* name) = 0;
  /// How many numbers each row of the input column has.
  [[nodiscard]] virtual int64_t features() = 0;
  /// How many outputs the labels need: one for each class, or for each number.
  [[nodiscard]] virtual int64_t outputs() = 0;
  [[nodiscard]] virtual const ModelContext& context() const = 0;
};

namespace detail {

class AnyModule {
 public:
  virtual ~AnyModule() = default;

  /// Whether forward takes the whole batch. If not, it takes `input`, the one input column.
  [[nodiscard]] virtual bool takes_batch() const = 0;
  virtual at::Tensor forward(const Batch& batch, const at::Tensor& input, bool training) = 0;
  virtual std::vector<NamedTensor> parameters() = 0;
  virtual std::vector<NamedTensor> buffers() = 0;
  /// The paths of the LayerNorm modules.
  virtual std::set<std::string> layer_norms() = 0;
};

using MakeModule = std::unique_ptr<AnyModule> (*)(ModuleSetup& setup);

/// The number is raised with any change to this file's classes.
inline constexpr const char* module_extension_id = "trainhost.module/1";

struct ModuleExtension {
  uint32_t struct_size;
  std::unique_ptr<Model> (*build)(const Host& host, const ModelContext& context, MakeModule make);
};

}  // namespace detail
}  // namespace trainhost

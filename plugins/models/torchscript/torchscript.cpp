// Trains a model that was saved with torch.jit.save, whether scripted or traced.
#include <fmt/ranges.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/csrc/jit/serialization/import.h>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/nn/model_plugin.hpp"
#include "lib/own_model/columns.hpp"
#include "lib/own_model/model_file.hpp"
#include "lib/own_model/training_mode.hpp"
#include "lib/tasks/loss/splits.hpp"
#include "recording.hpp"

namespace trainhost::torchscript {
namespace {

/// The cause alone, without the interpreter's listing of the code around it.
std::string cause_of(const std::exception& error) {
  const std::string message = message_of(error);
  std::string_view text = message;
  constexpr std::string_view marker = "Error: ";
  if (const size_t last = text.rfind(marker); last != std::string_view::npos) {
    text.remove_prefix(last + marker.size());
  }
  return std::string(trim(text));
}

torch::jit::Module load_module(const std::string& path) {
  expect_model_file(path, ModelFile::torchscript);
  try {
    torch::jit::Module module = torch::jit::load(path, at::kCPU);
    if (!module.find_method("forward")) throw Error("it has no forward method");
    return module;
  } catch (const std::exception& error) {
    throw input_error(
        "cannot load {} with LibTorch {}: {}. Save it again, without operators from other "
        "libraries",
        path, TORCH_VERSION, cause_of(error));
  }
}

void list_tensors(const std::string& name, const c10::IValue& value,
                  std::vector<NamedTensor>& all) {
  if (value.isTensor()) {
    all.push_back({name, value.toTensor()});
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) list_tensors("", item, all);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      list_tensors(entry.key().isString() ? entry.key().toStringRef() : "", entry.value(), all);
    }
  } else if (value.isTuple()) {
    const auto fields = value.toTupleRef().type()->schema();  // only a named tuple has them
    const auto& items = value.toTupleRef().elements();
    for (size_t i = 0; i < items.size(); ++i) {
      list_tensors(fields ? fields->arguments()[i].name() : "", items[i], all);
    }
  }
}

bool is_tensor(const c10::Argument& argument) {
  return argument.type()->isSubtypeOf(*c10::OptionalType::ofTensor());
}

class ScriptedModel final : public FileModel {
 public:
  ScriptedModel(Host host, const ModelContext& context)
      : FileModel(host, context, "torchscript"),
        module_(load_module(path_)),
        graph_(module_.get_method("forward").graph()->copy()) {
    torch::jit::Inline(*graph_);
    const Findings found = inspect(*graph_);
    report(found, host);
    add_graph(path_);
    find_held_tensors(found.assigned_attributes);
    compile();

    columns_.emplace(tensor_arguments(), first_row_, chosen_columns_);
    columns_->report(host, first_row_);
    const Batch labelled = labelled_sample(context);
    blank_label_ = labelled.columns.empty() ? at::zeros({}, at::kLong)
                                            : at::zeros_like(labelled.at("labels")[0]);
    try_on_data(host, context, {.model_name = path_, .takes_labels = columns_->reads("labels")});
  }

  [[nodiscard]] std::vector<Weight> parameters() override {
    std::set<std::string> layer_norms;
    for (const auto& [name, module] : module_.named_modules()) {
      if (module.type()->name()->name() == "LayerNorm") layer_norms.insert(name);
    }
    return as_weights(listed(module_.named_parameters()), layer_norms);
  }
  [[nodiscard]] std::vector<Weight> buffers() override {
    return as_weights(listed(module_.named_buffers()));
  }

  void moved_to(at::Device device) override {
    FileModel::moved_to(device);
    move_constants(*graph_, device);
    compile();
  }

 private:
  /// `self.buffer = new` rebinds the attribute, and the host would go on saving the old tensor. So
  /// forward gets a copy, which backward may also need, and its last value is written back.
  struct AssignedBuffer {
    c10::intrusive_ptr<c10::ivalue::Object> owner;
    size_t slot;
    at::Tensor tensor;

    void set_copy() const { owner->setSlot(slot, tensor.clone()); }
    void write_back() const {
      const c10::NoGradGuard no_grad;
      tensor.copy_(owner->getSlot(slot).toTensor());
      owner->setSlot(slot, tensor);
    }
  };

  template <class List>
  static std::vector<NamedTensor> listed(const List& all) {
    std::vector<NamedTensor> tensors;
    for (const auto& [name, tensor] : all) tensors.push_back({name, tensor});
    return tensors;
  }

  /// Those after `self`.
  [[nodiscard]] std::span<const c10::Argument> formals() const {
    return std::span(module_.get_method("forward").function().getSchema().arguments()).subspan(1);
  }

  [[nodiscard]] std::vector<ColumnMatch::Argument> tensor_arguments() const {
    std::vector<ColumnMatch::Argument> arguments;
    for (const c10::Argument& formal : formals()) {
      const bool has_default = formal.default_value().has_value();
      if (is_tensor(formal)) {
        arguments.push_back({formal.name(), has_default});
      } else if (!has_default) {
        throw input_error(
            "{}: the argument {} of forward is a {}, and data columns are tensors. Make it one, or "
            "give it a default",
            path_, formal.name(), formal.type()->annotation_str());
      }
    }
    return arguments;
  }

  void report(const Findings& found, const Host& host) const {
    if (!found.file_operators.empty()) {
      throw input_error("{} uses {}, and a model may not reach files. Take that out of forward",
                        path_, fmt::join(found.file_operators, " and "));
    }
    if (trains_ && module_.parameters().size() == 0) {
      throw InputError(path_ + " has no parameters. If it was frozen or optimized for inference, " +
                       "save it again without that");
    }
    if (trains_ && found.has_switches_off && !found.has_switches_on) {
      host.warn(path_ + recorded_in_evaluation_mode);
    }
    if (!evaluates_) return;
    if (found.has_switches_on) {
      host.info(path_ + " was recorded in training mode; evaluation turns its dropout and batch " +
                "norm off, but cannot undo other code that tested self.training");
    }
    if (!found.random_operators.empty()) {
      host.warn(
          fmt::format("{} draws random numbers ({}) in evaluation too. If model.eval() should "
                      "stop that, use torch.jit.script or torch.export instead of tracing",
                      path_, fmt::join(found.random_operators, ", ")));
    }
  }

  void find_held_tensors(const std::set<std::string>& assigned_names) {
    for (const torch::jit::Module& module : module_.modules()) {
      const auto owner = module._ivalue();
      const c10::ClassTypePtr type = module.type();
      for (size_t slot = 0; slot < module.num_slots(); ++slot) {
        if (!owner->getSlot(slot).isTensor() || type->is_parameter(slot)) continue;
        const at::Tensor& tensor = owner->getSlot(slot).toTensor();
        if (!type->is_buffer(slot)) {
          add_constant(tensor);
        } else if (assigned_names.contains(type->getAttributeName(slot))) {
          assigned_.push_back({owner, slot, tensor});
        }
      }
    }
  }

  /// The plain interpreter is used because the optimizing one changes its graph, and so its
  /// rounding, after a few calls: a resumed run would differ from an unbroken one.
  void compile() {
    const std::shared_ptr<torch::jit::Graph> switched_off = graph_->copy();
    switch_to_evaluation(*switched_off);
    training_ = torch::jit::Code(graph_, "forward");
    evaluation_ = torch::jit::Code(switched_off, "forward");
  }

  /// With labels in every call, forward always returns the same things.
  [[nodiscard]] at::Tensor blank_labels(const Batch& batch) const {
    const at::Tensor* ids = batch.find("input_ids");
    if (ids != nullptr && blank_label_.dim() > 0 && !blank_label_.is_floating_point()) {
      return at::zeros_like(*ids);
    }
    return at::stack(std::vector(batch.rows(), blank_label_)).to(batch.columns[0].tensor.device());
  }

  [[nodiscard]] torch::jit::Stack arguments(const Batch& batch) const {
    const std::vector<at::Tensor> columns = columns_->gather(batch);
    size_t next = 0;
    torch::jit::Stack stack{module_._ivalue()};
    for (const c10::Argument& formal : formals()) {
      c10::IValue& value = stack.emplace_back(formal.default_value().value_or(c10::IValue()));
      if (!is_tensor(formal)) continue;
      const size_t index = next++;
      if (columns[index].defined()) {
        value = columns[index];
      } else if (columns_->arguments()[index].column == "labels") {
        value = blank_labels(batch);
      }
    }
    return stack;
  }

  [[nodiscard]] std::vector<NamedTensor> run(const Batch& batch, bool training) override {
    module_.train(training);
    torch::jit::Stack stack = arguments(batch);
    std::ranges::for_each(assigned_, &AssignedBuffer::set_copy);
    try {
      torch::jit::InterpreterState(training ? training_ : evaluation_).run(stack);
    } catch (const std::exception& error) {
      throw Error(cause_of(error));
    }
    std::ranges::for_each(assigned_, &AssignedBuffer::write_back);
    std::vector<NamedTensor> results;
    list_tensors("", stack.at(0), results);
    return results;
  }

  torch::jit::Module module_;
  std::shared_ptr<torch::jit::Graph> graph_;
  torch::jit::Code training_;
  torch::jit::Code evaluation_;
  std::vector<AssignedBuffer> assigned_;
  std::optional<ColumnMatch> columns_;
  at::Tensor blank_label_;  ///< one row's, for predicting with a model that takes labels
};

}  // namespace
}  // namespace trainhost::torchscript

TRAINHOST_PLUGIN(trainhost::ModelPlugin<trainhost::torchscript::ScriptedModel>,
                 {.id = "torchscript",
                  .version = TRAINHOST_VERSION,
                  .description = "A scripted or traced model, saved with torch.jit.save",
                  .provides = "model_file:*.pt model_file:*.pth model_file:*.ts "
                              "model_file:*.torchscript model:torchscript",
                  .options = {trainhost::columns_option}})

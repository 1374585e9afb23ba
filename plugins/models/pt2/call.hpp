// One step of a graph, resolved: the code to run, and where each of its arguments comes from.
#pragma once

#include <ATen/ScalarOps.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <trainhost/cpp/error.hpp>
#include <vector>

#include "archive.hpp"
#include "lib/own_model/training_mode.hpp"
#include "operators.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

/// The values of one pass through a graph.
struct Frame {
  std::vector<c10::IValue> slots;
  /// A device argument of the type that the graph was exported on means the run's device.
  std::string exported_device;
  at::Device device = at::kCPU;
};

using c10::IValue;
using c10::TypeKind;
using Kind = Operand::Kind;

inline bool depends_on_frame(const Operand& operand) {
  return operand.kind == Kind::slot || operand.kind == Kind::device ||
         std::ranges::any_of(operand.items, depends_on_frame);
}

inline bool is_supported(const Operand& operand) {
  constexpr int64_t strided = 7;
  switch (operand.kind) {
    case Kind::scalar_type: return scalar_type(operand.number).has_value();
    case Kind::layout: return operand.number == strided;
    case Kind::memory_format: return operand.number >= 1 && operand.number <= 4;
    case Kind::unknown: return false;
    default: return std::ranges::all_of(operand.items, is_supported);
  }
}

/// The value of an operand that is no list.
inline IValue value_of(const Operand& operand, const Frame& frame) {
  constexpr std::array formats{at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast,
                               at::MemoryFormat::ChannelsLast3d, at::MemoryFormat::Preserve};
  switch (operand.kind) {
    case Kind::none: return {};
    case Kind::slot: return frame.slots[operand.number];
    case Kind::integer: return operand.number;
    case Kind::real: return operand.real;
    case Kind::boolean: return operand.number != 0;
    case Kind::text: return operand.text;
    case Kind::scalar_type: return scalar_type(operand.number).value();
    case Kind::layout: return at::kStrided;
    case Kind::memory_format: return formats.at(operand.number - 1);
    case Kind::device: {
      const bool is_beside_model = operand.text == "cpu" && frame.exported_device != "cpu";
      return is_beside_model ? at::Device(at::kCPU) : frame.device;
    }
    case Kind::list:
    case Kind::unknown: break;
  }
  throw Error("an argument has the wrong type");
}

/// Python passes a number where ATen wants a tensor, and an int where it wants a float.
inline IValue convert(IValue value, const c10::Type& type) {
  if (!value.isScalar()) return value;
  switch (type.kind()) {
    case TypeKind::TensorType: return at::native::wrapped_scalar_tensor(value.toScalar());
    case TypeKind::FloatType: return value.toScalar().toDouble();
    case TypeKind::BoolType: return value.toScalar().toBool();
    case TypeKind::IntType: return value.toScalar().toLong();
    default: return value;
  }
}

inline const c10::Type& without_optional(const c10::TypePtr& type) {
  const auto* optional = type->castRaw<c10::OptionalType>();
  return optional != nullptr ? *optional->getElementType() : *type;
}

/// Lists are read without a look at their items' types, so those are checked here.
inline bool is_item_of(const IValue& item, const c10::TypePtr& type) {
  if (item.isNone()) return type->kind() == TypeKind::OptionalType;
  const bool wants_tensor = without_optional(type).kind() == TypeKind::TensorType;
  return wants_tensor ? item.isTensor() : item.isScalar();
}

inline IValue argument_value(const Operand& operand, const c10::Argument& formal,
                             const Frame& frame) {
  const c10::Type& type = without_optional(formal.type());
  const auto* list_type = type.castRaw<c10::ListType>();
  if (list_type == nullptr || operand.kind == Kind::none) {
    return convert(value_of(operand, frame), type);
  }
  const c10::TypePtr& item_type = list_type->getElementType();
  c10::impl::GenericList list(item_type);
  const auto append = [&](const Operand& each) {
    IValue item = convert(value_of(each, frame), without_optional(item_type));
    if (!is_item_of(item, item_type)) throw Error(formal.name() + " has an item of the wrong type");
    list.push_back(std::move(item));
  };
  if (operand.kind == Kind::list) {
    std::ranges::for_each(operand.items, append);
  } else {  // stride=1 stands for [1, 1]
    for (int32_t i = 0; i < formal.N().value_or(1); ++i) append(operand);
  }
  return list;
}

/// ATen takes these as bare numbers and indexes tables with them.
inline void check_enumeration(const Operand& operand, const c10::Argument& formal) {
  const TypeKind type = without_optional(formal.real_type()).kind();
  const bool is_wrong = (type == TypeKind::ScalarTypeType && operand.kind != Kind::scalar_type) ||
                        (type == TypeKind::LayoutType && operand.kind != Kind::layout) ||
                        (type == TypeKind::MemoryFormatType && operand.kind != Kind::memory_format);
  if (is_wrong && operand.kind != Kind::none) throw Error(formal.name() + " has the wrong type");
}

/// The checks that torch.nn.functional.batch_norm makes, and the operators do not.
inline void check_batch_norm(const torch::jit::Stack& stack) {
  const at::Tensor& input = stack[0].toTensor();
  const auto flag = std::ranges::find_if(stack, &IValue::isBool);
  const bool is_training = flag != stack.end() && flag->toBool();
  for (const IValue& each : std::span(stack).subspan(1)) {
    if (each.isTensor() && each.toTensor().numel() != input.size(1)) {
      throw Error(fmt::format("it has statistics for {} channels, and its input has {}",
                              each.toTensor().numel(), input.size(1)));
    }
  }
  if (is_training && input.numel() == input.size(1)) {
    throw Error("batch norm cannot train on one value for each channel");
  }
}

inline void store(const Operand& output, IValue value, Frame& frame) {
  if (output.kind != Kind::list) {
    if (output.kind == Kind::slot) frame.slots[output.number] = std::move(value);
    return;
  }
  const c10::ArrayRef<IValue> items = value.toListRef();
  if (items.size() != output.items.size()) {
    throw Error(fmt::format("it gave {} tensors, and {} when it was exported", items.size(),
                            output.items.size()));
  }
  for (size_t i = 0; i < items.size(); ++i) store(output.items[i], items[i], frame);
}

class Call {
 public:
  /// nullopt if we cannot run the step, which must outlive the call. Throws if its arguments are
  /// not those of its operator.
  static std::optional<Call> resolve(const Step& step) {
    for (const auto& [name, operand] : step.inputs) {
      if (!is_supported(operand)) return std::nullopt;
    }
    Call call(step);
    if (step.kind == Step::Kind::call) {
      call.operator_ = find_aten_operator(step.target);
      call.function_ = find_scalar_function(step.target, step.inputs.size());
      if (!call.operator_ && !call.function_) return std::nullopt;
    }
    if (call.operator_) {
      call.bind_arguments();
    } else {
      for (const auto& [name, operand] : step.inputs)
        call.sources_.push_back({.operand = &operand});
    }
    return call;
  }

  /// Reads the arguments from the frame, and puts the results there. `stack` is scratch space.
  void run(Frame& frame, torch::jit::Stack& stack) const {
    stack.clear();
    for (const Source& source : sources_) {
      if (source.operand == nullptr) {
        stack.push_back(source.constant);
      } else if (source.formal == nullptr) {
        stack.push_back(value_of(*source.operand, frame));
      } else {
        stack.push_back(argument_value(*source.operand, *source.formal, frame));
      }
    }
    if (is_batch_norm_) check_batch_norm(stack);
    if (operator_) operator_->callBoxed(stack);
    if (function_) function_(stack);
    const size_t count = std::min(stack.size(), step_->outputs.size());
    for (size_t i = 0; i < count; ++i) store(step_->outputs[i], std::move(stack[i]), frame);
  }

  /// Whether it draws random numbers and has no switch for that.
  [[nodiscard]] bool is_always_random() const {
    if (!operator_ || !operator_->hasTag(at::Tag::nondeterministic_seeded)) return false;
    return std::ranges::none_of(operator_->schema().arguments(), [&](const c10::Argument& each) {
      return is_training_switch(step_->target, each.name(), true);
    });
  }

 private:
  struct Source {
    c10::IValue constant;
    const Operand* operand = nullptr;  ///< set if the value depends on the frame
    const c10::Argument* formal = nullptr;
  };

  explicit Call(const Step& step) : step_(&step) {}

  void bind_arguments() {
    const c10::FunctionSchema& schema = operator_->schema();
    size_t bound = 0;
    for (const c10::Argument& formal : schema.arguments()) {
      Source& source = sources_.emplace_back(Source{.formal = &formal});
      const auto given = std::ranges::find_if(
          step_->inputs, [&](const auto& input) { return input.first == formal.name(); });
      if (given == step_->inputs.end()) {
        if (!formal.default_value()) throw Error("it lacks the argument " + formal.name());
        source.constant = *formal.default_value();
        continue;
      }
      ++bound;
      check_enumeration(given->second, formal);
      if (depends_on_frame(given->second)) {
        source.operand = &given->second;
      } else {
        source.constant = argument_value(given->second, formal, {});
      }
    }
    if (bound != step_->inputs.size()) throw Error("it has an argument that this LibTorch lacks");
    is_batch_norm_ = schema.name().find("batch_norm") != std::string::npos;
  }

  const Step* step_;
  std::optional<c10::OperatorHandle> operator_;
  ScalarFunction function_;  ///< with neither, the arguments are the results
  std::vector<Source> sources_;
  bool is_batch_norm_ = false;
};

}  // namespace trainhost::pt2

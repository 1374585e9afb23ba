// Turns a graph's nodes into one flat list of steps, with numbered slots in place of names.
#pragma once

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/text.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

/// The member of a JSON object that has exactly one, which is how the archive writes a union.
inline std::pair<std::string, const Json&> read_choice(const Json& object) {
  if (!object.is_object() || object.size() != 1) {
    throw std::invalid_argument("a value does not say of which kind it is");
  }
  return {object.begin().key(), object.begin().value()};
}

/// Refuses a value that is not an array.
inline const Json::array_t& as_array(const Json& value) {
  return value.get_ref<const Json::array_t&>();
}

/// Refuses a value that is not a whole number.
inline int64_t as_integer(const Json& value) {
  if (!value.is_number_integer()) throw std::invalid_argument("a whole number is something else");
  return value.get<int64_t>();
}

using Scope = std::map<std::string, Operand>;

/// The name in a tensor or a symbolic number; nullopt for a literal.
inline std::optional<std::string> name_in(const Json& argument) {
  const auto [tag, value] = read_choice(argument);
  if (tag == "as_tensor") return value.at("name").get<std::string>();
  if (tag == "as_name") return value.get<std::string>();
  const bool is_wrapper = tag == "as_sym_int" || tag == "as_sym_float" || tag == "as_sym_bool" ||
                          tag == "as_optional_tensor";
  return is_wrapper ? name_in(value) : std::nullopt;
}

/// A list's items, each written as an argument of its own; nullopt if it is no list.
inline std::optional<std::vector<Json>> items_in(const Json& argument) {
  static const std::map<std::string, std::string> item_tags{
      {"as_tensors", "as_tensor"}, {"as_optional_tensors", "as_optional_tensor"},
      {"as_ints", "as_int"},       {"as_sym_ints", "as_sym_int"},
      {"as_floats", "as_float"},   {"as_sym_floats", "as_sym_float"},
      {"as_bools", "as_bool"},     {"as_sym_bools", "as_sym_bool"},
      {"as_strings", "as_string"}};
  const auto [tag, value] = read_choice(argument);
  const auto item_tag = item_tags.find(tag);
  if (item_tag == item_tags.end()) return std::nullopt;
  std::vector<Json> items;
  for (const Json& item : as_array(value)) {
    items.push_back(Json::object({{item_tag->second, item}}));
  }
  return items;
}

inline Operand read_operand(const Json& argument, const Scope& scope) {
  using Kind = Operand::Kind;
  if (const auto name = name_in(argument)) {
    const auto known = scope.find(*name);
    if (known == scope.end()) throw std::invalid_argument("the graph reads the unset " + *name);
    return known->second;
  }
  if (const auto items = items_in(argument)) {
    Operand list{Kind::list};
    for (const Json& item : *items) {
      list.items.push_back(read_operand(item, scope));
      if (list.items.back().kind == Kind::list) throw std::invalid_argument("a list holds a list");
    }
    return list;
  }
  const auto [tag, value] = read_choice(argument);
  if (tag == "as_none") return {};
  if (tag == "as_int") return {Kind::integer, as_integer(value)};
  if (tag == "as_float") return {.kind = Kind::real, .real = number_from_json(value)};
  if (tag == "as_bool") return {Kind::boolean, value.get<bool>() ? 1 : 0};
  if (tag == "as_string") return {.kind = Kind::text, .text = value.get<std::string>()};
  if (tag == "as_scalar_type") return {Kind::scalar_type, as_integer(value)};
  if (tag == "as_layout") return {Kind::layout, as_integer(value)};
  if (tag == "as_memory_format") return {Kind::memory_format, as_integer(value)};
  if (tag == "as_device")
    return {.kind = Kind::device, .text = value.at("type").get<std::string>()};
  if (tag.starts_with("as_sym_") || tag == "as_optional_tensor") return read_operand(value, scope);
  return {.kind = Kind::unknown, .text = tag};
}

inline void name_values(const Json& names, const std::vector<Operand>& values, Scope& scope) {
  if (as_array(names).size() != values.size()) {
    throw std::invalid_argument("a graph has another number of values than its caller");
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].kind == Operand::Kind::list)
      throw std::invalid_argument("a graph is passed a list");
    if (const auto name = name_in(names[i])) scope[*name] = values[i];
  }
}

/// A higher-order operator's results, which may be written as one list.
inline Json flat_outputs(const Json& node) {
  const Json& outputs = node.at("outputs");
  if (as_array(outputs).size() != 1) return outputs;
  const auto items = items_in(outputs[0]);
  return items ? Json(*items) : outputs;
}

inline const Json& argument_at(const Json& node, size_t index) {
  return as_array(node.at("inputs")).at(index).at("arg");
}

inline const Json& graph_at(const Json& node, size_t index) {
  return argument_at(node, index).at("as_graph").at("graph");
}

/// The path and the class of the innermost module, from "key,path,class;key,path,class".
inline std::pair<std::string, std::string> module_of(const Json& node) {
  const std::string stack = node.at("metadata").value("nn_module_stack", "");
  const std::vector<std::string> fields = split(stack.substr(stack.rfind(';') + 1), ",");
  if (fields.size() != 3) return {};
  return {fields[1], fields[2]};
}

/// Throws std::invalid_argument or a JSON exception for a graph that is not well-formed.
class GraphReader {
 public:
  explicit GraphReader(Program& program) : program_(&program) {}

  Operand new_slot() { return {Operand::Kind::slot, program_->slot_count++}; }

  /// Appends the graph's steps, given an operand for each of its inputs. Returns its outputs.
  std::vector<Operand> read(const Json& graph, const std::vector<Operand>& inputs,
                            const Region& region) {
    Scope scope;
    name_values(graph.at("inputs"), inputs, scope);
    for (const Json& node : as_array(graph.at("nodes"))) {
      auto target = node.at("target").get<std::string>();
      if (constexpr std::string_view prefix = "torch.ops."; target.starts_with(prefix)) {
        target.erase(0, prefix.size());
      }
      if (target == "higher_order.wrap_with_set_grad_enabled") {
        read_region(node, false, scope, region);
      } else if (target == "higher_order.wrap_with_autocast") {
        read_region(node, true, scope, region);
      } else if (target == "higher_order.cond") {
        read_condition(node, scope, region);
      } else {
        read_call(node, std::move(target), scope, region);
      }
    }
    std::vector<Operand> outputs;
    for (const Json& output : as_array(graph.at("outputs"))) {
      outputs.push_back(read_operand(output, scope));
    }
    return outputs;
  }

 private:
  Operand declare(const Json& output, Scope& scope) {
    if (const auto name = name_in(output)) return scope[*name] = new_slot();
    const auto items = items_in(output);
    if (!items) return {};
    Operand list{Operand::Kind::list};
    for (const Json& item : *items) list.items.push_back(declare(item, scope));
    return list;
  }

  void read_call(const Json& node, std::string target, Scope& scope, const Region& region) {
    const auto [module, module_class] = module_of(node);
    // A subclass of nn.LayerNorm cannot be told from the file but by its name.
    if (target.ends_with("layer_norm.default") &&
        module_class.find("LayerNorm") != std::string::npos) {
      program_->layer_norms.insert(module);
    }
    Step step{.target = std::move(target), .region = region, .module = module};
    for (const Json& input : as_array(node.at("inputs"))) {
      step.inputs.emplace_back(input.at("name").get<std::string>(),
                               read_operand(input.at("arg"), scope));
    }
    for (const Json& output : as_array(node.at("outputs"))) {
      step.outputs.push_back(declare(output, scope));
    }
    program_->steps.push_back(std::move(step));
  }

  // wrap_with_set_grad_enabled(enabled, graph, *inputs)
  // wrap_with_autocast(device, dtype, enabled, cache_enabled, graph, *inputs)
  void read_region(const Json& node, bool is_autocast, Scope& scope, Region region) {
    const size_t graph_index = is_autocast ? 4 : 1;
    const bool is_enabled = argument_at(node, is_autocast ? 2 : 0).at("as_bool").get<bool>();
    if (is_autocast) {
      region.autocast = {is_enabled, read_operand(argument_at(node, 1), {})};
    } else {
      region.has_grad = is_enabled;
    }
    std::vector<Operand> inputs;
    for (size_t i = graph_index + 1; i < node.at("inputs").size(); ++i) {
      inputs.push_back(read_operand(argument_at(node, i), scope));
    }
    const std::vector<Operand> outputs = read(graph_at(node, graph_index), inputs, region);
    if (!outputs.empty()) name_values(flat_outputs(node), outputs, scope);
  }

  // cond(predicate, true_graph, false_graph, inputs)
  void read_condition(const Json& node, Scope& scope, const Region& region) {
    std::vector<Step>& steps = program_->steps;
    const std::vector<Operand> inputs = read_operand(argument_at(node, 3), scope).items;
    const Json names = flat_outputs(node);
    std::vector<Operand> results(names.size());
    std::ranges::generate(results, [&] { return new_slot(); });

    const auto read_branch = [&](size_t graph_index) {
      Step copy{.kind = Step::Kind::copy, .target = "cond", .outputs = results};
      for (Operand& output : read(graph_at(node, graph_index), inputs, region)) {
        copy.inputs.emplace_back("", std::move(output));
      }
      if (copy.inputs.size() != results.size()) {
        throw std::invalid_argument("a branch has another number of results than its condition");
      }
      steps.push_back(std::move(copy));
    };
    const size_t test = steps.size();
    steps.push_back(
        {Step::Kind::jump_unless, "cond", {{"", read_operand(argument_at(node, 0), scope)}}});
    read_branch(1);
    const size_t leave = steps.size();
    steps.push_back({Step::Kind::jump, "cond"});
    steps[test].destination = steps.size();
    read_branch(2);
    steps[leave].destination = steps.size();
    name_values(names, results, scope);
  }

  Program* program_;
};

}  // namespace trainhost::pt2

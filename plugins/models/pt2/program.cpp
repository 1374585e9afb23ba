#include "program.hpp"

#include <stdexcept>

#include "base/errors.hpp"
#include "base/json.hpp"
#include "graph_reader.hpp"

namespace trainhost::pt2 {
namespace {

constexpr int64_t schema_major = 8;
constexpr int64_t strided_layout = 7;
constexpr size_t max_axes = 64;

/// A tensor or a literal inside forward's arguments or its result.
struct Leaf {
  std::string key;  ///< "" in a tuple or a list
  std::string source;
};

/// Flattens a pytree specification, in which dictionaries and named tuples know their keys.
void list_leaves(const Json& tree, const Leaf& self, const Json& named_tuples,
                 std::vector<Leaf>& leaves) {
  if (tree.at("type").is_null()) return leaves.push_back(self);
  const Json::array_t& children = as_array(tree.at("children_spec"));
  Json keys = tree.at("context");
  if (keys.is_string()) {
    const auto text = keys.get<std::string>();
    if (named_tuples.contains(text)) {
      keys = named_tuples[text].at("field_names");
    } else if (text.starts_with('[')) {
      keys = parse_json(text, "a list of keys");
    }
  }
  // A dataclass lists its fields, and then those that are None.
  if (keys.is_array() && !keys.empty() && keys[0].is_array()) keys = Json(keys[0]);
  for (size_t i = 0; i < children.size(); ++i) {
    Leaf child{"", fmt::format("{}[{}]", self.source, i)};
    if (keys.is_array() && i < keys.size() && keys[i].is_string()) {
      child.key = keys[i].get<std::string>();
      child.source = fmt::format("{}['{}']", self.source, child.key);
    }
    list_leaves(children[i], child, named_tuples, leaves);
  }
}

struct CallShape {
  std::vector<Leaf> arguments;
  std::vector<Leaf> results;
};

CallShape read_call_shape(const Json& module) {
  const Json& call = module.at("module_call_graph").at(0).at("signature");
  const Json named_tuples = module.value("treespec_namedtuple_fields", Json::object());
  const auto tree = [&](const char* key) {
    return parse_json(call.at(key).get<std::string>(), key).at(1);
  };
  CallShape shape;
  const Json arguments = tree("in_spec").at("children_spec");
  const Json names = call.value("forward_arg_names", Json());
  const Json::array_t& positional = as_array(arguments.at(0).at("children_spec"));
  for (size_t i = 0; i < positional.size(); ++i) {
    const std::string name = i < names.size() ? names.at(i).get<std::string>() : "";
    list_leaves(positional[i], {name, fmt::format("L['{}']", name)}, named_tuples, shape.arguments);
  }
  list_leaves(arguments.at(1), {"", "L"}, named_tuples, shape.arguments);
  list_leaves(tree("out_spec"), {}, named_tuples, shape.results);
  return shape;
}

Input read_input(const Json& graph, const std::string& name, const Leaf& leaf, int64_t slot) {
  const Json& meta = graph.at("tensor_values").at(name);
  Input input{leaf.key.empty() ? name : leaf.key, leaf.source, slot, as_integer(meta.at("dtype")),
              meta.at("device").at("type").get<std::string>()};
  for (const Json& size : as_array(meta.at("sizes"))) {
    if (size.contains("as_int")) {
      input.axes.push_back({as_integer(size["as_int"]), ""});
      continue;
    }
    const Json& symbol = size.at("as_expr");
    const Json hint = symbol.value("hint", Json());
    input.axes.push_back({hint.is_null() ? 2 : as_integer(hint.at("as_int")),
                          symbol.at("expr_str").get<std::string>()});
  }
  return input;
}

std::vector<Operand> read_inputs(const Json& module, const std::vector<Leaf>& leaves,
                                 GraphReader& reader, Program& program, const std::string& origin) {
  static const std::map<std::string, std::string> name_keys{
      {"parameter", "parameter_name"},
      {"buffer", "buffer_name"},
      {"tensor_constant", "tensor_constant_name"}};
  std::vector<Operand> operands;
  size_t next_leaf = 0;
  for (const Json& entry : as_array(module.at("signature").at("input_specs"))) {
    const auto [kind, spec] = read_choice(entry);
    const int64_t slot = operands.emplace_back(reader.new_slot()).number;
    if (const auto key = name_keys.find(kind); key != name_keys.end()) {
      program.state.push_back({spec.at(key->second).get<std::string>(), slot});
    } else if (kind == "constant_input") {
      ++next_leaf;  // its value is already part of the graph
    } else if (kind != "user_input") {
      throw input_error(
          "{} has an input of the kind {}, which needs Python or a custom class. Export the model "
          "without it",
          origin, kind);
    } else if (const Leaf& leaf = leaves.at(next_leaf++); spec.at("arg").contains("as_tensor")) {
      const auto name = spec["arg"]["as_tensor"].at("name").get<std::string>();
      program.inputs.push_back(read_input(module.at("graph"), name, leaf, slot));
    } else if (read_choice(spec["arg"]).first.starts_with("as_sym_")) {
      throw input_error(
          "{}: the argument {} is a dynamic number, and data columns are tensors. Compute it "
          "inside forward",
          origin, leaf.key);
    }
  }
  return operands;
}

void read_outputs(const Json& module, const std::vector<Leaf>& leaves,
                  const std::vector<Operand>& outputs, Program& program,
                  const std::string& origin) {
  const Json::array_t& specs = as_array(module.at("signature").at("output_specs"));
  size_t next_leaf = 0;
  for (size_t i = 0; i < specs.size(); ++i) {
    const auto [kind, spec] = read_choice(specs[i]);
    const Operand& output = outputs.at(i);
    const bool is_slot = output.kind == Operand::Kind::slot;
    if (kind == "user_output") {
      const Leaf& leaf = leaves.at(next_leaf++);
      if (is_slot) program.results.push_back({leaf.key, output.number});
    } else if (is_slot && (kind == "buffer_mutation" || kind == "parameter_mutation")) {
      const char* key = kind == "buffer_mutation" ? "buffer_name" : "parameter_name";
      program.mutations.push_back({spec.at(key).get<std::string>(), output.number});
    } else if (kind != "user_input_mutation") {
      throw input_error(
          "{} has an output of the kind {}. Export forward alone, with torch.export.export", origin,
          kind);
    }
  }
}

Program read_program(const Json& document, const std::string& origin) {
  if (const int64_t major = as_integer(document.at("schema_version").at("major"));
      major != schema_major) {
    throw input_error(
        "{} was written by PyTorch {} in version {} of the export format, and trainhost reads "
        "version {}. Export it again with PyTorch 2.14",
        origin, document.value("torch_version", "?"), major, schema_major);
  }
  Program program;
  GraphReader reader(program);
  const Json& module = document.at("graph_module");
  const CallShape call = read_call_shape(module);
  const std::vector<Operand> inputs = read_inputs(module, call.arguments, reader, program, origin);
  read_outputs(module, call.results, reader.read(module.at("graph"), inputs, {}), program, origin);

  for (const auto& [symbol, limits] : document.at("range_constraints").items()) {
    Range& range = program.ranges[symbol];
    if (limits.at("min_val").is_number_integer()) range.min = as_integer(limits["min_val"]);
    if (limits.at("max_val").is_number_integer()) range.max = as_integer(limits["max_val"]);
  }
  program.guards = document.value("guards_code", std::vector<std::string>());
  program.is_decomposed = document.value("verifiers", Json()) == Json::array({"ATEN"});
  return program;
}

int64_t read_count(const Json& value) {
  const int64_t count = as_integer(value.at("as_int"));
  if (count < 0) throw std::invalid_argument("a size, a stride or an offset is negative");
  return count;
}

TensorLayout read_layout(const Json& entry) {
  const Json& meta = entry.at("tensor_meta");
  TensorLayout layout{entry.at("path_name").get<std::string>(), entry.at("is_param").get<bool>(),
                      meta.at("requires_grad").get<bool>(), as_integer(meta.at("dtype"))};
  for (const Json& size : as_array(meta.at("sizes"))) layout.sizes.push_back(read_count(size));
  for (const Json& step : as_array(meta.at("strides"))) layout.strides.push_back(read_count(step));
  if (layout.sizes.size() != layout.strides.size() || layout.sizes.size() > max_axes) {
    throw std::invalid_argument("a tensor's sizes and strides do not agree");
  }
  layout.offset = read_count(meta.at("storage_offset"));
  layout.element_count = 1;
  bool overflows = __builtin_add_overflow(layout.offset, 1, &layout.end);
  for (size_t axis = 0; axis < layout.sizes.size(); ++axis) {
    int64_t reach = 0;
    overflows |= __builtin_mul_overflow(layout.sizes[axis] - 1, layout.strides[axis], &reach);
    overflows |= __builtin_add_overflow(layout.end, reach, &layout.end);
    overflows |=
        __builtin_mul_overflow(layout.element_count, layout.sizes[axis], &layout.element_count);
  }
  if (overflows) throw std::invalid_argument("a tensor's size overflows");
  if (layout.element_count == 0) layout.end = layout.offset = 0;
  return layout;
}

template <class Read>
auto read_document(std::string_view json, const std::string& origin, Read read) {
  try {
    return read(parse_json(json, origin));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    refuse_damaged(origin, cause.substr(cause.find("] ") + 2));
  } catch (const std::out_of_range&) {
    refuse_damaged(origin, "its signature does not match its graph");
  } catch (const std::invalid_argument& error) {
    refuse_damaged(origin, error.what());
  }
}

}  // namespace

void refuse_damaged(const std::string& origin, std::string_view cause) {
  throw input_error("{} is damaged: {}. Save it again with torch.export.save", origin, cause);
}

Program parse_program(std::string_view json, const std::string& origin) {
  return read_document(json, origin, [&](const Json& all) { return read_program(all, origin); });
}

std::map<std::string, TensorLayout> parse_tensor_layouts(std::string_view json,
                                                         const std::string& origin) {
  return read_document(json, origin, [&](const Json& document) {
    std::map<std::string, TensorLayout> layouts;
    for (const auto& [name, entry] : document.at("config").items()) {
      if (entry.at("use_pickle").get<bool>() ||
          entry.at("tensor_meta").at("layout") != strided_layout) {
        throw input_error(
            "{}: {} is not a plain dense tensor, and trainhost unpickles nothing. Replace it with "
            "an ordinary tensor, and export again",
            origin, name);
      }
      layouts[name] = read_layout(entry);
    }
    return layouts;
  });
}

}  // namespace trainhost::pt2

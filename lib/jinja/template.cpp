#include "lib/jinja/template.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/text.hpp"
#include "lib/jinja/builtins.hpp"
#include "lib/jinja/printing.hpp"

namespace trainhost::jinja {

struct Scope {
  const Scope* outer = nullptr;
  std::map<std::string, Value> names;

  [[nodiscard]] Value look_up(const std::string& name) const {
    if (const auto found = names.find(name); found != names.end()) return found->second;
    return outer == nullptr ? Value::Undefined{name} : outer->look_up(name);
  }
};

namespace {

using Kind = Value::Kind;
using Type = Node::Type;

constexpr size_t max_source_bytes = 1 << 20;
constexpr int max_nesting = 400;        ///< of nodes being run, macro calls included
constexpr int64_t max_range = 100'000;  ///< as in Jinja's sandbox
constexpr int64_t bytes_in_a_step = 64;

Value make_range(const Arguments& arguments) {
  std::vector<Value> given = arguments.bind({{"", {}}, {"", nullptr}, {"", int64_t{1}}});
  if (arguments.positional.size() == 1) given = {int64_t{0}, given[0], given[2]};
  const int64_t stop = given[1].integer(), step = given[2].integer();
  std::vector<Value> numbers;
  for (Value at = given[0].integer(); step < 0 ? at.integer() > stop : at.integer() < stop;
       at = apply_operator("+", at, step)) {
    if (std::ssize(numbers) == max_range) throw input_error("a range passes {} items", max_range);
    numbers.push_back(at);
  }
  return {Kind::view, std::move(numbers)};
}

Value make_members(Kind kind, const Arguments& arguments) {
  Value made(kind, {});
  for (const Value& dict : arguments.positional) {
    if (!dict.is(Kind::dict)) dict.refuse("a dict");
    for (const Value& key : dict.items()) {
      if (const Value* member = dict.find(key)) made.collection()->set(key, *member);
    }
  }
  for (const auto& [name, value] : arguments.named) made.collection()->set(name, value);
  return made;
}

Value format_time(std::time_t time, const std::string& format) {
  std::tm parts{};
  ::localtime_r(&time, &parts);
  for (const char* own : {"%f", "%z", "%Z", "%:"}) {  // which Python does not pass on
    if (format.find(own) != std::string::npos) unsupported(fmt::format("{} in a date", own));
  }
  std::array<char, 1024> text{};
  const size_t size = std::strftime(text.data(), text.size(), format.c_str(), &parts);
  if ((size == 0 && !format.empty()) || format.find('\0') != std::string::npos)
    unsupported("this format of a date");
  return std::string(text.data(), size);
}

Value loop_state(const std::vector<Value>& items, int64_t index) {
  const int64_t length = std::ssize(items);
  static const std::vector<Value> keys = {"index0", "index",     "first",    "last",
                                          "length", "revindex0", "revindex", "depth0",
                                          "depth",  "previtem",  "nextitem"};
  const auto neighbour = [&](int64_t at) -> Value {
    if (at < 0 || at >= length) return Value::Undefined{"the loop's neighbouring item"};
    return items[at];
  };
  Value state(Kind::loop,
              {index, index + 1, index == 0, index + 1 == length, length, length - index - 1,
               length - index, int64_t{0}, int64_t{1}, neighbour(index - 1), neighbour(index + 1)});
  state.collection()->keys = keys;
  return state;
}

class Interpreter {
 public:
  Interpreter(std::time_t now, int64_t max_steps) : now_(now), steps_left_(max_steps) {}

  Rendering run(const Node& root, Scope& scope) {
    evaluate(root, scope);
    return std::move(out_);
  }

 private:
  void spend(size_t bytes) {
    steps_left_ -= 1 + static_cast<int64_t>(bytes / bytes_in_a_step);
    if (steps_left_ < 0) throw InputError("it passes the limit on the steps of one rendering");
  }

  /// A statement's value is undefined.
  Value evaluate(const Node& node, Scope& scope) try {
    spend(0);
    if (++nesting_ > max_nesting) throw InputError("its macros call each other too deeply");
    Value value = node.type < Type::block ? compute(node, scope) : (execute(node, scope), Value());
    --nesting_;
    return value;
  } catch (const TemplateError&) {
    throw;
  } catch (const InputError& error) {
    throw TemplateError(node.line, error.what());
  }

  /// For an operation that may read all of the value.
  Value operand(const Node& node, Scope& scope) {
    if (node.type == Type::capture) return captured(node.children[0], scope);
    Value value = evaluate(node, scope);
    spend(value.size());
    return value;
  }

  Value paid(Value made) {
    spend(made.size());
    return made;
  }

  Arguments arguments_of(const Node& call, Scope& scope) {
    Arguments arguments;
    for (const Node& each : std::span(call.children).subspan(1)) {
      if (each.type == Type::keyword) {
        arguments.named.emplace_back(each.name, operand(each.children[0], scope));
      } else {
        arguments.positional.push_back(operand(each, scope));
      }
    }
    return arguments;
  }

  Value compute(const Node& node, Scope& scope) {
    const std::vector<Node>& parts = node.children;
    switch (node.type) {
      case Type::constant: return node.value;
      case Type::name: return scope.look_up(node.name);
      case Type::attribute: return attribute(evaluate(parts[0], scope), node.name);
      case Type::choice: return choose(parts, scope);
      case Type::comparison: return compare(parts, scope);
      case Type::unary:
      case Type::binary: return operate(node, scope);
      case Type::call:
      case Type::filter:
      case Type::test: return invoke(node, scope);
      default: return assemble(node, scope);
    }
  }

  Value assemble(const Node& node, Scope& scope) {
    std::vector<Value> items, keys;
    for (const Node& part : node.children) {
      const bool is_key = node.type == Type::dict && keys.size() == items.size();
      (is_key ? keys : items).push_back(evaluate(part, scope));
    }
    if (node.type == Type::item) {
      spend(items[0].is_text() ? items[0].size() : items[1].size());
      return item(items[0], items[1]);
    }
    if (node.type == Type::slice) {
      spend(items[0].is_text() ? items[0].size() : items[0].length() * sizeof(Value));
      return slice(items[0], items[1], items[2], items[3]);
    }
    const Kind kind = node.type == Type::dict    ? Kind::dict
                      : node.type == Type::tuple ? Kind::tuple
                                                 : Kind::list;
    return {kind, std::move(items), std::move(keys)};
  }

  Value choose(const std::vector<Node>& parts, Scope& scope) {
    size_t at = 0;
    while (at + 1 < parts.size() && !evaluate(parts[at], scope).is_true()) at += 2;
    if (at == parts.size()) return Value::Undefined{"an if without else"};
    return evaluate(parts[std::min(at + 1, parts.size() - 1)], scope);
  }

  Value compare(const std::vector<Node>& parts, Scope& scope) {
    Value left = operand(parts[0], scope);
    for (const Node& link : std::span(parts).subspan(1)) {
      Value right = operand(link.children[0], scope);
      if (!apply_operator(link.name, left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Value operate(const Node& node, Scope& scope) {
    Value left = evaluate(node.children[0], scope);
    if (node.name == "not") return !left.is_true();
    if (node.type == Type::unary) {
      (void)left.number();
      return apply_operator("*", left, int64_t{node.name == "-" ? -1 : 1});
    }
    if (node.name == "and" || node.name == "or")
      return left.is_true() == (node.name == "or") ? left : evaluate(node.children[1], scope);
    return paid(apply_operator(node.name, left, evaluate(node.children[1], scope)));
  }

  Value invoke(const Node& node, Scope& scope) {
    const Value first = evaluate(node.children[0], scope);
    const Arguments arguments = arguments_of(node, scope);
    const bool only_looks =
        arguments.positional.empty() &&
        (node.type == Type::test || (node.name == "length" && !first.is_text()));
    if (!only_looks) spend(first.size());
    if (node.type == Type::test) return apply_test(node.name, first, arguments);
    if (node.type == Type::filter) return paid(apply_filter(node.name, first, arguments));
    const auto* function = first.get<Value::Function>();
    if (function == nullptr) first.refuse("a function");
    if (function->macro != nullptr) return paid(call_macro(*function, arguments));
    if (function->self) return paid(call_method(*function->self, function->name, arguments));
    return paid(call_global(function->name, arguments));
  }

  [[nodiscard]] Value call_global(const std::string& name, const Arguments& arguments) const {
    if (name == "range") return make_range(arguments);
    if (name == "dict" || name == "namespace")
      return make_members(name == "dict" ? Kind::dict : Kind::name_space, arguments);
    if (name == "strftime_now")
      return format_time(now_, arguments.bind({{"format", {}}})[0].text());
    if (name != "raise_exception") unsupported("the function " + name);
    throw input_error("the template refuses it: {:.400}",
                      to_text(arguments.bind({{"message", {}}})[0]));
  }

  Value call_macro(const Value::Function& function, const Arguments& arguments) {
    const std::vector<Node>& parts = function.macro->children;
    const std::span parameters = std::span(parts).first(parts.size() - 1);
    if (arguments.positional.size() > parameters.size())
      throw input_error("the macro {} gets too many arguments", function.name);
    Scope inner{function.scope};
    for (size_t i = 0; i < arguments.positional.size(); ++i)
      inner.names[parameters[i].name] = arguments.positional[i];
    for (const auto& [name, value] : arguments.named) {
      if (std::ranges::count(parameters, name, &Node::name) == 0 ||
          !inner.names.emplace(name, value).second)
        throw input_error("the macro {} takes no {} here", function.name, name);
    }
    for (const Node& parameter : parameters) {
      if (!inner.names.emplace(parameter.name, Value::Undefined{parameter.name}).second) continue;
      if (!parameter.children.empty())
        inner.names[parameter.name] = evaluate(parameter.children[0], inner);
    }
    return captured(parts.back(), inner);
  }

  Value captured(const Node& body, const Scope& scope) {
    Rendering outer = std::exchange(out_, {});
    Scope inner{&scope};
    evaluate(body, inner);
    // transformers would give it a wrong place.
    if (!out_.generated.empty()) unsupported("{% generation %} within a macro or a set block");
    return std::exchange(out_, std::move(outer)).text;
  }

  void execute(const Node& node, Scope& scope) {
    const std::vector<Node>& parts = node.children;
    switch (node.type) {
      case Type::output: {
        const std::string text = to_text(operand(parts[0], scope));
        check_size(out_.text.size() + text.size());
        out_.text += text;
        break;
      }
      case Type::generation: {
        const size_t begin = out_.text.size();
        Scope inner{&scope};
        evaluate(parts[0], inner);
        out_.generated.push_back({begin, out_.text.size()});
        break;
      }
      case Type::assignment:
        assign(
            parts[0],
            parts[1].type == Type::capture ? operand(parts[1], scope) : evaluate(parts[1], scope),
            scope);
        break;
      case Type::macro:
        scope.names[node.name] = Value::Function{node.name, {}, &node, &scope};
        break;
      case Type::loop: loop(parts, scope); break;
      case Type::jump: jump_ = node.name; break;
      default:
        for (size_t i = 0; i < parts.size() && jump_.empty(); ++i) evaluate(parts[i], scope);
    }
  }

  static void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.type == Type::name) {
      scope.names[target.name] = value;
    } else if (target.type == Type::attribute) {
      const Value object = scope.look_up(target.children[0].name);
      if (!object.is(Kind::name_space)) object.refuse("a namespace");
      object.collection()->set(target.name, value);
    } else {
      const std::vector<Value> items = value.items();
      if (items.size() != target.children.size())
        value.refuse(fmt::format("{} values", target.children.size()));
      for (size_t i = 0; i < items.size(); ++i) assign(target.children[i], items[i], scope);
    }
  }

  void loop(const std::vector<Node>& parts, Scope& scope) {
    const Node &target = parts[0], &condition = parts[2];
    std::vector<Value> items;
    for (Value& each : evaluate(parts[1], scope).items()) {
      Scope inner{&scope};
      assign(target, each, inner);
      if (evaluate(condition, inner).is_true()) items.push_back(std::move(each));
    }
    // Jinja runs the else block unless some turn of the body has reached its end.
    bool has_finished_a_turn = false;
    for (int64_t index = 0; index < std::ssize(items); ++index) {
      Scope inner{&scope, {{"loop", loop_state(items, index)}}};
      assign(target, items[index], inner);
      spend(8 * bytes_in_a_step);
      evaluate(parts[3], inner);
      has_finished_a_turn |= jump_.empty();
      if (std::exchange(jump_, {}) == "break") break;
    }
    Scope inner{&scope};
    if (!has_finished_a_turn) evaluate(parts[4], inner);
  }

  std::time_t now_;
  int64_t steps_left_;
  int nesting_ = 0;
  std::string_view jump_;  ///< "break" or "continue", on the way to its loop
  Rendering out_;
};

bool has_generation(const Node& node) {
  return node.type == Type::generation || std::ranges::any_of(node.children, has_generation);
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > max_source_bytes) throw TemplateError(1, "it is larger than 1 MiB");
  if (find_invalid_utf8(source) != std::string_view::npos)
    throw TemplateError(1, "it is not UTF-8");
  root_ = parse(tokenize(source));
  marks_generation_ = has_generation(root_);
}

Rendering Template::render(const nlohmann::ordered_json& variables, std::time_t now,
                           int64_t max_steps) const {
  Scope scope;
  for (const char* name : {"range", "dict", "namespace", "raise_exception", "strftime_now",
                           "lipsum", "cycler", "joiner"})
    scope.names[name] = Value::Function{name};
  for (const auto& [name, value] : variables.items()) scope.names[name] = Value::from_json(value);
  return Interpreter(now, max_steps).run(root_, scope);
}

}  // namespace trainhost::jinja

// A template's tokens and its tree.
#pragma once

#include "lib/jinja/value.hpp"

namespace trainhost::jinja {

/// An error that names its line.
class TemplateError : public InputError {
 public:
  TemplateError(int line, std::string_view cause)
      : InputError(fmt::format("line {}: {}", line, cause)) {}
};

struct Token {
  enum class Type : uint8_t { data, open_output, open_tag, close, name, symbol, constant, end };

  Type type = Type::end;
  std::string text;
  Value value;  ///< of a constant
  int line = 0;
};

/// With trim_blocks and lstrip_blocks. The last token is an end.
std::vector<Token> tokenize(std::string_view source);

struct Node {
  /// The comments list the children.
  enum class Type : uint8_t {
    constant,
    name,
    list,
    tuple,
    dict,       ///< keys and values in turn
    attribute,  ///< the object
    item,       ///< the object and the key
    slice,      ///< the object, start, stop and step
    call,       ///< the function, and then the arguments
    filter,     ///< the value, and then the arguments
    test,       ///< likewise
    keyword,    ///< a named argument's value, or a macro's parameter with its default if any
    unary,
    binary,
    comparison,  ///< operands, each after the first in a unary that names its operator
    choice,      ///< conditions and results in turn, then perhaps a last result
    // Statements
    block,
    output,
    loop,        ///< the target, the items, the condition, the body and the else block
    assignment,  ///< the target and the value
    capture,     ///< a block, as a value
    macro,       ///< the parameters, and then the body
    generation,
    jump  ///< break or continue
  };

  Type type = Type::block;
  std::string name;
  std::vector<Node> children;
  Value value;
  int line = 0;
  int depth = 1;
};

Node parse(std::vector<Token> tokens);

}  // namespace trainhost::jinja

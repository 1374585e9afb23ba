// Jinja's grammar, by recursive descent.
#include <algorithm>

#include "lib/jinja/syntax.hpp"

namespace trainhost::jinja {
namespace {

using Type = Node::Type;
using Words = std::initializer_list<std::string_view>;

constexpr int max_depth = 200;

class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Node run() try { return block({}); } catch (const InputError& error) {
    throw TemplateError(peek().line, error.what());
  }

 private:
  /// Counts a level of recursion.
  struct Nested {
    explicit Nested(int& count) : depth(count) { check_depth(++depth); }
    ~Nested() { --depth; }
    int& depth;
  };

  static void check_depth(int depth) {
    if (depth > max_depth) throw input_error("it is nested more than {} levels deep", max_depth);
  }

  [[nodiscard]] const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[std::min(next_++, tokens_.size() - 1)]; }
  [[nodiscard]] bool is_at(Words words, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.type == Token::Type::name || token.type == Token::Type::symbol) &&
           std::ranges::count(words, token.text) > 0;
  }
  bool accept(std::string_view word) { return is_at({word}) && !take().text.empty(); }
  [[noreturn]] void refuse(std::string_view wanted) const {
    throw input_error("it has {:.40} where {} should be", peek().text, wanted);
  }
  void expect(std::string_view word) {
    if (!accept(word)) refuse(word);
  }
  std::string expect(Token::Type type, std::string_view wanted) {
    if (peek().type != type) refuse(wanted);
    return take().text;
  }
  std::string name() { return expect(Token::Type::name, "a name"); }
  void close() { expect(Token::Type::close, "the tag's end"); }

  static void append(Node& parent, Node child) {
    parent.depth = std::max(parent.depth, child.depth + 1);
    check_depth(parent.depth);
    parent.children.push_back(std::move(child));
  }
  template <class... Children>
  Node make(Type type, std::string label, Children&&... children) const {
    Node node{.type = type, .name = std::move(label), .line = peek().line};
    (append(node, std::forward<Children>(children)), ...);
    return node;
  }
  [[nodiscard]] Node constant(Value value) const {
    return {.type = Type::constant, .value = std::move(value), .line = peek().line};
  }

  // Statements

  /// Stops before the name of a tag that is one of `ends`.
  Node block(Words ends) {
    const Nested nested(depth_);
    Node all = make(Type::block, "");
    while (peek().type != Token::Type::end) {
      const Token& token = take();
      if (token.type == Token::Type::data) {
        append(all, make(Type::output, "", constant(token.value)));
        continue;
      }
      if (token.type == Token::Type::open_tag && is_at(ends)) return all;
      append(all,
             token.type == Token::Type::open_tag ? statement() : make(Type::output, "", tuple()));
      close();
    }
    if (ends.size() > 0) refuse(*ends.begin());
    return all;
  }

  /// A block from which break and continue cannot reach a loop outside.
  Node closed_block(std::string_view end) {
    close();
    const int loops = std::exchange(loops_, 0);
    Node body = block({end});
    loops_ = loops;
    take();
    return body;
  }

  Node statement() {
    const std::string tag = name();
    if (tag == "if") return condition();
    if (tag == "for") return loop();
    if (tag == "set") return assignment();
    if (tag == "macro") return macro();
    if (tag == "generation") return make(Type::generation, "", closed_block("endgeneration"));
    if ((tag == "break" || tag == "continue") && loops_ > 0) return make(Type::jump, tag);
    unsupported(fmt::format("the tag {:.40} here", tag));
  }

  Node condition() {
    Node node = make(Type::choice, "");
    std::string tag = "elif";
    while (tag != "endif") {
      if (tag == "elif") append(node, tuple(false));
      close();
      append(node, tag == "elif" ? block({"endif", "elif", "else"}) : block({"endif"}));
      tag = name();
    }
    return node;
  }

  Node target() {
    const Nested nested(depth_);
    const auto one = [&] {
      if (!accept("(")) return make(Type::name, name());
      Node inner = target();
      expect(")");
      return inner;
    };
    Node first = one();
    if (!is_at({","})) return first;
    Node all = make(Type::tuple, "", std::move(first));
    while (accept(",")) append(all, one());
    return all;
  }

  Node loop() {
    Node node = make(Type::loop, "", target());
    expect("in");
    append(node, tuple(false));
    append(node, accept("if") ? expression() : constant(true));
    if (is_at({"recursive"})) unsupported("recursive loops");
    close();
    ++loops_;
    append(node, block({"endfor", "else"}));
    --loops_;
    append(node, name() == "else" ? closed_block("endfor") : make(Type::block, ""));
    return node;
  }

  Node assignment() {
    Node place = target();
    if (place.type == Type::name && accept(".")) place = make(Type::attribute, name(), Node(place));
    Node value = accept("=") ? tuple() : make(Type::capture, "", closed_block("endset"));
    return make(Type::assignment, "", std::move(place), std::move(value));
  }

  Node macro() {
    Node node = make(Type::macro, name());
    expect("(");
    separated(")", [&] {
      Node parameter = make(Type::keyword, name());
      if (accept("=")) append(parameter, expression());
      append(node, std::move(parameter));
    });
    append(node, closed_block("endmacro"));
    return node;
  }

  // Expressions, from the loosest binding to the tightest

  template <class Read>
  void separated(std::string_view end, const Read& read) {
    while (!accept(end)) {
      read();
      if (!is_at({end})) expect(",");
    }
  }

  Node tuple(bool takes_if = true) {
    Node first = takes_if ? expression() : binary(0);
    if (!is_at({","})) return first;
    Node all = make(Type::tuple, "", std::move(first));
    while (accept(",") && !is_at({")"}) && peek().type != Token::Type::close)
      append(all, takes_if ? expression() : binary(0));
    return all;
  }

  Node expression() {
    const Nested nested(depth_);
    Node node = binary(0);
    while (accept("if")) {
      node = make(Type::choice, "", binary(0), std::move(node));
      if (accept("else")) append(node, expression());
    }
    return node;
  }

  Node binary(int level) {
    static const Words levels[] = {{"or"}, {"and"}, {}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"},
                                   {"**"}};
    if (level == 2) return negation();
    if (level == std::ssize(levels)) return unary(true);
    Node node = binary(level + 1);
    while (is_at(levels[level])) {
      const std::string symbol = take().text;
      node = make(Type::binary, symbol, std::move(node), binary(level + 1));
    }
    return node;
  }

  Node negation() {
    const Nested nested(depth_);
    if (accept("not")) return make(Type::unary, "not", negation());
    Node node = make(Type::comparison, "", binary(3));
    while (is_at({"==", "!=", "<", "<=", ">", ">=", "in"}) ||
           (is_at({"not"}) && is_at({"in"}, 1))) {
      std::string symbol = take().text;
      if (symbol == "not") symbol += " " + take().text;
      append(node, make(Type::unary, symbol, binary(3)));
    }
    if (node.children.size() == 1) return std::move(node.children[0]);
    return node;
  }

  Node unary(bool takes_filters) {
    const Nested nested(depth_);
    const std::string sign = is_at({"-", "+"}) ? take().text : "";
    Node node = postfix(sign.empty() ? primary() : make(Type::unary, sign, unary(false)));
    while (takes_filters && is_at({"|", "is"})) {
      if (accept("is")) {
        node = test(std::move(node));
        continue;
      }
      take();
      node = make(Type::filter, name(), std::move(node));
      if (accept("(")) arguments(node);
    }
    return node;
  }

  Node test(Node value) {
    const bool is_negated = accept("not");
    Node node = make(Type::test, name(), std::move(value));
    const bool has_word = peek().type == Token::Type::name && !is_at({"else", "or", "and"});
    if (accept("(")) {
      arguments(node);
    } else if (has_word || peek().type == Token::Type::constant || is_at({"[", "{"})) {
      append(node, postfix(primary()));
    }
    if (is_negated) return make(Type::unary, "not", std::move(node));
    return node;
  }

  void arguments(Node& call) {
    separated(")", [&] {
      if (is_at({"*", "**"})) unsupported("unpacking arguments");
      if (!is_at({"="}, 1)) return append(call, expression());
      const std::string keyword = name();
      take();
      append(call, make(Type::keyword, keyword, expression()));
    });
  }

  Node postfix(Node node) {
    while (is_at({".", "[", "("})) {
      const std::string symbol = take().text;
      if (symbol == "(") {
        node = make(Type::call, "", std::move(node));
        arguments(node);
      } else if (symbol == "[") {
        node = subscript(std::move(node));
      } else if (peek().value.get<int64_t>() != nullptr) {
        node = make(Type::item, "", std::move(node), constant(take().value));
      } else {
        node = make(Type::attribute, name(), std::move(node));
      }
    }
    return node;
  }

  Node subscript(Node object) {
    const auto bound = [&] { return is_at({":", "]"}) ? constant(nullptr) : expression(); };
    Node node = make(Type::item, "", std::move(object));
    append(node, is_at({":"}) ? constant(nullptr) : expression());
    if (accept(":")) {
      node.type = Type::slice;
      append(node, bound());
      append(node, accept(":") ? bound() : constant(nullptr));
    }
    expect("]");
    return node;
  }

  Node primary() {
    if (peek().type == Token::Type::constant) {
      Value value = take().value;
      while (value.is_text() && peek().type == Token::Type::constant && peek().value.is_text())
        value = value.text() + take().value.text();
      return constant(value);
    }
    if (is_at({"true", "True", "false", "False"})) return constant(take().text.size() == 4);
    if (accept("none") || accept("None")) return constant(nullptr);
    if (is_at({"varargs", "kwargs", "caller", "self"})) unsupported("the name " + peek().text);
    if (peek().type == Token::Type::name) return make(Type::name, take().text);
    if (accept("(")) {
      Node inner = is_at({")"}) ? make(Type::tuple, "") : tuple();
      expect(")");
      return inner;
    }
    if (!is_at({"[", "{"})) refuse("a value");
    const bool is_dict = take().text == "{";
    Node node = make(is_dict ? Type::dict : Type::list, "");
    separated(is_dict ? "}" : "]", [&] {
      append(node, expression());
      if (!is_dict) return;
      expect(":");
      append(node, expression());
    });
    return node;
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
  int loops_ = 0;  ///< around this place
};

}  // namespace

Node parse(std::vector<Token> tokens) { return Parser(std::move(tokens)).run(); }

}  // namespace trainhost::jinja

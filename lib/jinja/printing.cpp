#include "lib/jinja/printing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "lib/jinja/strings.hpp"

namespace trainhost::jinja {
namespace {

using Kind = Value::Kind;

std::string spell(double number) {
  const std::string text = fmt::format("{}", std::isnan(number) ? std::abs(number) : number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string quoted(const std::string& text) {
  const char quote = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  std::string result(1, quote);
  for (const std::string_view character : characters(text)) {
    const int32_t code = code_of(character);
    if (code == quote || code == '\\') result += '\\';
    if (is_printable(code)) {
      result += character;
    } else if (code == '\n' || code == '\r' || code == '\t') {
      result += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else {
      const int digits = code < 0x100 ? 2 : code < 0x10000 ? 4 : 8;
      result += fmt::format("\\{}{:0{}x}", "xuU"[digits / 4], code, digits);
    }
  }
  return result + quote;
}

struct JsonWriter {
  bool is_ascii = false, sorts_keys = false;
  std::optional<std::string> indent;
  std::string comma, colon;
  std::string out;

  void break_line(int depth) {
    if (!indent) return;
    check_size(out.size() + static_cast<double>(depth) * indent->size());
    out += '\n';
    for (int level = 0; level < depth; ++level) out += *indent;
  }

  void write(const Value& value, int depth) {
    check_size(out.size());
    if (value.is_text()) {
      out += Json(value.text()).dump(-1, ' ', is_ascii, Json::error_handler_t::replace);
    } else if (value.is_none() || value.get<bool>()) {
      out += value.is_none() ? "null" : value.is_true() ? "true" : "false";
    } else if (value.is_number()) {
      const double number = value.number();
      out += std::isfinite(number) ? to_repr(value) : json_number(number).get<std::string>();
    } else if (value.is_sequence() || value.is(Kind::dict)) {
      write_members(*value.collection(), depth);
    } else {
      value.refuse("JSON");
    }
  }

  void write_members(const Collection& all, int depth) {
    const bool is_dict = all.kind == Kind::dict;
    std::vector<size_t> order(all.items.size());
    std::iota(order.begin(), order.end(), 0);
    if (is_dict && sorts_keys)
      std::ranges::stable_sort(order,
                               [&](size_t a, size_t b) { return all.keys[a] < all.keys[b]; });
    out += is_dict ? '{' : '[';
    for (const size_t index : order) {
      if (index != order[0]) out += comma;
      break_line(depth + 1);
      if (is_dict) {
        const Value& key = all.keys[index];
        write(key.get<int64_t>() ? to_repr(key) : key.text(), depth);
        out += colon;
      }
      write(all.items[index], depth + 1);
    }
    if (!order.empty()) break_line(depth);
    out += is_dict ? '}' : ']';
  }
};

}  // namespace

std::string to_text(const Value& value) {
  if (value.is_undefined()) return "";
  return value.is_text() ? value.text() : to_repr(value);
}

std::string to_repr(const Value& value) {
  if (value.is_undefined()) return "Undefined";
  if (value.is_none()) return "None";
  if (value.get<bool>()) return value.is_true() ? "True" : "False";
  if (value.is_integer()) return std::to_string(value.integer());
  if (value.is_number()) return spell(value.number());
  if (value.is_markup()) return "Markup(" + quoted(value.text()) + ")";
  if (value.is_text()) return quoted(value.text());
  if (!value.is_sequence() && !value.is(Kind::dict))
    unsupported("printing a function, a namespace or the result of a filter such as map");
  const Collection& all = *value.collection();
  std::string members;
  for (size_t i = 0; i < all.items.size(); ++i) {
    if (i > 0) members += ", ";
    if (all.kind == Kind::dict) members += to_repr(all.keys[i]) + ": ";
    members += to_repr(all.items[i]);
  }
  if (all.kind == Kind::tuple) return "(" + members + (all.items.size() == 1 ? ",)" : ")");
  return all.kind == Kind::dict ? "{" + members + "}" : "[" + members + "]";
}

std::string to_json(const Value& value, const Arguments& arguments) {
  const std::vector<Value> given = arguments.bind({{"ensure_ascii", false},
                                                   {"indent", nullptr},
                                                   {"separators", nullptr},
                                                   {"sort_keys", false}});
  const Value &indent = given[1], &separators = given[2];
  JsonWriter writer{.is_ascii = given[0].is_true(),
                    .sorts_keys = given[3].is_true(),
                    .comma = indent.is_none() ? ", " : ",",
                    .colon = ": "};
  if (indent.is_text()) {
    writer.indent = indent.text();
  } else if (!indent.is_none()) {
    check_size(indent.number());
    writer.indent.emplace(std::max<int64_t>(indent.integer(), 0), ' ');
  }
  if (!separators.is_none()) {
    const std::vector<Value> both = separators.items();
    if (both.size() != 2) separators.refuse("two separators");
    writer.comma = both[0].text();
    writer.colon = both[1].text();
  }
  writer.write(value, 0);
  return std::move(writer.out);
}

}  // namespace trainhost::jinja

#include "plugins/callbacks/uploader/xml.hpp"

#include <fmt/format.h>

#include <charconv>
#include <map>

namespace trainhost::uploader {
namespace {

/// The character that &name; stands for, or 0. Stores escape nothing beyond ASCII.
char xml_entity(std::string_view name) {
  static const std::map<std::string_view, char> named = {
      {"amp", '&'}, {"lt", '<'}, {"gt", '>'}, {"quot", '"'}, {"apos", '\''}};
  if (const auto found = named.find(name); found != named.end()) return found->second;
  if (!name.starts_with('#')) return 0;
  const bool is_hex = name.starts_with("#x");
  unsigned code = 0;
  std::from_chars(name.data() + (is_hex ? 2 : 1), name.data() + name.size(), code,
                  is_hex ? 16 : 10);
  return code < 0x80 ? static_cast<char>(code) : '\0';
}

}  // namespace

std::vector<std::string_view> xml_elements(std::string_view xml, std::string_view tag) {
  const std::string opening = fmt::format("<{}>", tag);
  const std::string closing = fmt::format("</{}>", tag);
  std::vector<std::string_view> elements;
  for (size_t start = 0; (start = xml.find(opening)) != std::string_view::npos;) {
    xml.remove_prefix(start + opening.size());
    const size_t end = xml.find(closing);
    if (end == std::string_view::npos) break;
    elements.push_back(xml.substr(0, end));
    xml.remove_prefix(end);
  }
  return elements;
}

std::string xml_text(std::string_view xml, std::string_view tag) {
  constexpr size_t longest_entity = 10;
  const std::vector<std::string_view> elements = xml_elements(xml, tag);
  std::string text;
  for (std::string_view rest = elements.empty() ? "" : elements.front(); !rest.empty();) {
    const size_t end = rest[0] == '&' ? rest.substr(0, longest_entity).find(';') : rest.npos;
    const char meant = end == rest.npos ? '\0' : xml_entity(rest.substr(1, end - 1));
    text += meant != 0 ? meant : rest[0];
    rest.remove_prefix(meant != 0 ? end + 1 : 1);
  }
  return text;
}

std::string xml_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

}  // namespace trainhost::uploader

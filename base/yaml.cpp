#include "base/yaml.hpp"

#include <trainhost/plugin.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <boost/algorithm/string/replace.hpp>
#include <sstream>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/value_types.hpp"

namespace trainhost {
namespace {

/// Aliases can make a small file endless.
constexpr int max_nodes = 1'000'000;

class Converter {
 public:
  Json convert(const YAML::Node& node, int depth) {
    if (++nodes_ > max_nodes || depth > max_json_depth)
      throw YAML::Exception(node.Mark(), "it is too large or too deeply nested");
    if (node.IsNull()) return nullptr;
    if (node.IsScalar()) return node.Tag() == "?" ? typed(node.Scalar()) : Json(node.Scalar());
    Json all = node.IsMap() ? Json::object() : Json::array();
    if (node.IsMap()) {
      for (YamlMember& member : members(node, depth)) all[member.key] = std::move(member.value);
    } else {
      for (const YAML::Node& item : node) all.push_back(convert(item, depth + 1));
    }
    return all;
  }

  std::vector<YamlMember> members(const YAML::Node& map, int depth) {
    std::vector<YamlMember> all, merged;
    const auto has = [&](const std::string& key) {
      return std::ranges::count(all, key, &YamlMember::key) > 0;
    };
    for (const auto& pair : map) {
      const YAML::Node key = pair.first, value = pair.second;
      if (!key.IsScalar()) throw YAML::Exception(key.Mark(), "a key must be a name");
      if (has(key.Scalar()))
        throw YAML::Exception(key.Mark(), fmt::format("the key {} is given twice", key.Scalar()));
      const YamlMember member{key.Scalar(), convert(value, depth + 1),
                              value.IsScalar() ? value.Scalar() : "", key.Mark().line + 1};
      if (member.key != "<<" || !value.IsMap()) {
        all.push_back(member);
      } else {
        merged = members(value, depth + 1);
      }
    }
    std::erase_if(merged, [&](const YamlMember& member) { return has(member.key); });
    all.insert(all.end(), merged.begin(), merged.end());
    return all;
  }

 private:
  static Json typed(const std::string& text) {
    const std::string word = to_lower(text);
    if (word == "true" || word == "false") return word == "true";
    const Json number = value_from_text(text, TRAINHOST_TYPE_FLOAT);
    return number.is_number() ? number : Json(text);
  }

  int nodes_ = 0;
};

/// After a stray comma, LoadAll finds empty documents without end.
void require_few_documents(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YAML::Emitter discarded;
  YAML::EmitFromEvents handler(discarded);
  for (int count = 0; parser.HandleNextDocument(handler); ++count) {
    if (count == 16)
      throw YAML::Exception(YAML::Mark(), "it has a comma outside any list, or many documents");
  }
}

}  // namespace

std::vector<YamlMember> parse_yaml_mapping(const std::string& text, const std::string& origin) try {
  // yaml-cpp lacks the line end \r, and a web page leaves no-break spaces in what is copied from
  // it.
  std::string plain = boost::replace_all_copy(text, "\r\n", "\n");
  std::ranges::replace(plain, '\r', '\n');
  boost::replace_all(plain, ":\xC2\xA0", ": ");
  require_few_documents(plain);
  std::vector<YAML::Node> documents = YAML::LoadAll(plain);
  std::erase_if(documents, [](const YAML::Node& each) { return each.IsNull(); });
  if (documents.empty()) return {};
  if (documents.size() > 1 || !documents[0].IsMap())
    throw YAML::Exception(documents.back().Mark(),
                          "it must be one set of lines like max_steps: 100");
  return Converter().members(documents[0], 0);
} catch (const YAML::Exception& error) {
  throw input_error(
      "{}, line {}, column {}: not valid YAML: {}. Correct it, and indent with spaces", origin,
      error.mark.line + 1, error.mark.column + 1, error.msg);
}

}  // namespace trainhost

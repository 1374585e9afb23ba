#include "lib/tokenizer/vocabulary.hpp"

#include <algorithm>
#include <limits>

#include "base/errors.hpp"
#include "lib/tokenizer/unicode.hpp"

namespace trainhost {

std::optional<std::string> bytes_of(std::string_view token) {
  static const std::vector<int> byte_of_code = [] {
    std::vector<int> table(256, -1);
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      (printable ? table[byte] : table.emplace_back()) = byte;
    }
    return table;
  }();
  std::string bytes;
  while (!token.empty()) {
    const Character letter = first_character(token);
    const auto code = static_cast<size_t>(letter.code);
    if (code >= byte_of_code.size() || byte_of_code[code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of_code[code]);
    token.remove_prefix(letter.bytes);
  }
  return bytes;
}

int32_t token_id(const Json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > std::numeric_limits<int32_t>::max()) {
    throw input_error("{:.40} is not a token id", dump_json(value));
  }
  return value.get<int32_t>();
}

TextMap<int32_t> read_vocabulary(const Json& model) {
  const Json& tokens = model.at("vocab");
  TextMap<int32_t> vocabulary(tokens.size());
  if (tokens.is_array()) {
    for (int32_t id = 0; const Json& entry : tokens)
      vocabulary[entry.at(0).get<std::string>()] = id++;
  } else {
    for (const auto& [token, id] : tokens.get_ref<const Json::object_t&>())
      vocabulary[token] = token_id(id);
  }
  return vocabulary;
}

ByteFallback::ByteFallback(const Json& model, const TextMap<int32_t>& vocabulary) {
  const bool is_on = model.value("byte_fallback", false);
  for (size_t byte = 0; byte < ids_.size(); ++byte) {
    const auto entry = vocabulary.find(fmt::format("<0x{:02X}>", byte));
    ids_[byte] = is_on && entry != vocabulary.end() ? entry->second : -1;
  }
}

bool ByteFallback::spell(std::string_view text, TokenIds& ids) const {
  const auto id_of = [&](char byte) { return ids_[static_cast<uint8_t>(byte)]; };
  if (std::ranges::count(text, -1, id_of) > 0) return false;
  std::ranges::transform(text, std::back_inserter(ids), id_of);
  return true;
}

}  // namespace trainhost

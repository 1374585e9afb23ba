#include "lib/tokenizer/decoder.hpp"

#include "base/errors.hpp"
#include "lib/tokenizer/tokenizer.hpp"

namespace trainhost {
namespace {

constexpr std::string_view replacement = "\uFFFD";

struct Sequence {
  size_t found;   ///< the bytes that could begin a character; at least 1
  size_t needed;  ///< 0 if no character begins so
};

/// By table 3-7 of the Unicode standard. utf8proc does not tell how far a broken sequence goes.
Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {1, 1};
  if (lead < 0xC2 || lead > 0xF4) return {1, 0};
  Sequence sequence{1, size_t{2} + (lead >= 0xE0) + (lead >= 0xF0)};
  int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (; sequence.found < std::min(sequence.needed, bytes.size()); ++sequence.found) {
    const auto byte = static_cast<uint8_t>(bytes[sequence.found]);
    if (byte < least || byte > most) break;
    least = 0x80;
    most = 0xBF;
  }
  return sequence;
}

bool is_byte_level(const Json& stage, std::string_view origin) {
  if (stage.is_null()) return false;
  const Json type = stage.is_object() ? stage.value("type", Json()) : stage;
  if (type == "ByteLevel") return true;
  const Json parts = type == "Sequence" && stage.contains("decoders") ? stage["decoders"] : Json();
  if (parts.is_array() && parts.size() == 1) return is_byte_level(parts[0], origin);
  throw input_error("{}: the decoder {:.40} is not supported. Use a tokenizer with ByteLevel",
                    origin, dump_json(type));
}

}  // namespace

TextDecoder::TextDecoder(const Json& definition, const Json& config, std::string_view origin)
    : is_byte_level_(is_byte_level(definition.value("decoder", Json()), origin)) {
  const auto add = [&](const std::string& text, const Json& id, bool is_special) {
    tokens_[token_id(id)] = {is_byte_level_ ? bytes_of(text).value_or(text) : text, is_special};
  };
  for (const auto& [text, id] : definition.at("model").at("vocab").items()) add(text, id, false);
  for (const auto& [text, token] : list_added_tokens(definition, config))
    add(text, token.at("id"), token.value("special", false));
}

std::string TextDecoder::decode(std::span<const int64_t> ids, bool skip_special_tokens) const {
  Stream stream(*this, skip_special_tokens);
  std::string text;
  for (const int64_t id : ids) text += stream.next(id);
  return text + stream.finish();
}

std::string TextDecoder::Stream::next(int64_t id) {
  const auto entry = decoder_.tokens_.find(id);
  if (entry == decoder_.tokens_.end() || (skips_special_ && entry->second.is_special)) return "";
  std::string text = std::exchange(has_begun_, true) && !decoder_.is_byte_level_ ? " " : "";
  const std::string all = unfinished_ + entry->second.bytes;
  std::string_view bytes = all;
  while (!bytes.empty()) {
    const auto [found, needed] = first_sequence(bytes);
    if (found < needed && found == bytes.size()) break;
    text += found == needed ? bytes.substr(0, found) : replacement;
    bytes.remove_prefix(found);
  }
  unfinished_ = bytes;
  return text;
}

std::string TextDecoder::Stream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : replacement);
}

}  // namespace trainhost

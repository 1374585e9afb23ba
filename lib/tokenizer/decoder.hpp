// From ids back to text, as the tokenizers library's decode does.
#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "base/json.hpp"

namespace trainhost {

class TextDecoder {
 public:
  /// From the contents of files that parse_tokenizer takes. Throws an InputError that names
  /// `origin` if their decoder is not supported.
  TextDecoder(const Json& definition, const Json& config, std::string_view origin);

  /// Bytes that are not UTF-8 become U+FFFD, and an id without a token gives nothing.
  [[nodiscard]] std::string decode(std::span<const int64_t> ids, bool skip_special_tokens) const;

  /// Decodes an id at a time. Its pieces are whole characters, and together equal `decode`.
  class Stream {
   public:
    /// With `continues`, the ids follow other text, so they keep a space at their start.
    Stream(const TextDecoder& decoder, bool skip_special_tokens, bool continues = false)
        : decoder_(decoder),
          skips_special_(skip_special_tokens),
          strips_space_(decoder.strips_space_ && !continues) {}

    [[nodiscard]] std::string next(int64_t id);
    [[nodiscard]] std::string finish();

   private:
    const TextDecoder& decoder_;
    bool skips_special_, strips_space_;
    bool has_begun_ = false;
    std::string unfinished_;  ///< the start of a character
  };

 private:
  struct Token {
    std::string bytes;
    bool is_special = false;
  };

  std::unordered_map<int64_t, Token> tokens_;
  bool joins_with_spaces_ = false;  ///< for want of a decoder
  bool strips_space_ = false;       ///< the one that the encoder put at the start
};

}  // namespace trainhost

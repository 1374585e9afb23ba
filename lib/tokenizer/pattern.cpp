#include "lib/tokenizer/pattern.hpp"

#include <array>
#include <cctype>
#include <string>

#include "base/errors.hpp"

namespace trainhost {
namespace {

constexpr size_t smallest_stack_bytes = size_t{32} << 10;
constexpr size_t largest_stack_bytes = size_t{64} << 20;

std::string describe(int code) {
  std::array<PCRE2_UCHAR, 200> words{};
  pcre2_get_error_message(code, words.data(), words.size());
  return reinterpret_cast<const char*>(words.data());
}

std::string to_pcre2(std::string_view expression) {
  const auto refuse = [&](std::string_view syntax) {
    throw input_error("\"{}\" in the pattern {} is not supported", syntax, expression);
  };
  std::string rewritten;
  for (size_t at = 0; at < expression.size(); ++at) {
    const std::string_view pair = expression.substr(at, 2);
    const bool follows_digit = at > 0 && std::isdigit(static_cast<uint8_t>(expression[at - 1]));
    if (pair == "&&" || pair == "\\h" || pair == "\\H" || pair == "\\C" || pair == "\\K" ||
        (pair == "}+" && follows_digit)) {
      refuse(pair);
    }
    if (pair[0] != '\\') {
      rewritten += pair[0];
      continue;
    }
    ++at;
    // PCRE2's own \s also takes U+180E, which Unicode no longer counts as white space.
    rewritten += pair == "\\s" ? "\\p{White_Space}" : pair == "\\S" ? "\\P{White_Space}" : pair;
  }
  return rewritten;
}

}  // namespace

Pattern::Scratch::Scratch()
    : match_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free),
      stack_(pcre2_jit_stack_create(smallest_stack_bytes, largest_stack_bytes, nullptr),
             pcre2_jit_stack_free),
      context_(pcre2_match_context_create(nullptr), pcre2_match_context_free) {
  if (!match_ || !context_) throw std::bad_alloc();
  pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
}

Pattern Pattern::regex(std::string_view expression) {
  return {to_pcre2(expression), PCRE2_UCP | PCRE2_MULTILINE};
}

Pattern Pattern::literal(std::string_view text) { return {text, PCRE2_LITERAL}; }

Pattern::Pattern(std::string_view expression, uint32_t options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                            options | PCRE2_UTF, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) {
    throw input_error("the pattern {} is not valid: {}", expression, describe(error));
  }
  // Where there is no JIT, pcre2_match interprets the pattern.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::optional<std::string_view> Pattern::find(std::string_view text, size_t from,
                                              Scratch& scratch) const {
  if (from >= text.size()) return std::nullopt;
  const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), from, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                                 scratch.match_.get(), scratch.context_.get());
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) {
    throw input_error("the tokenizer's pattern gave up on this text ({}). Shorten it",
                      describe(result));
  }
  const PCRE2_SIZE* span = pcre2_get_ovector_pointer(scratch.match_.get());
  return text.substr(span[0], span[1] - span[0]);
}

}  // namespace trainhost

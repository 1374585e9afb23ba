// The regular expressions of tokenizer.json, which are written for Oniguruma, run by PCRE2.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <optional>
#include <string_view>

namespace trainhost {

class Pattern {
 public:
  /// Scratch memory for searches; one for each thread.
  class Scratch {
   public:
    Scratch();

   private:
    friend class Pattern;
    std::shared_ptr<pcre2_match_data> match_;
    std::shared_ptr<pcre2_jit_stack> stack_;
    std::shared_ptr<pcre2_match_context> context_;
  };

  /// Throws InputError for syntax that is wrong, or that the two engines read differently.
  static Pattern regex(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// The first match that is not empty in `text`, which must be valid UTF-8, from the offset
  /// `from`.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view text, size_t from,
                                                     Scratch& scratch) const;

 private:
  Pattern(std::string_view expression, uint32_t options);

  std::shared_ptr<pcre2_code> code_;
};

}  // namespace trainhost

#include "lib/rows/numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "base/text.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::rows {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// 1,234 and 12.500 could be thousands; 0,125, 1234.567 and 1,5 could not.
bool could_be_thousands(std::string_view text, size_t mark) {
  const size_t first = text.find_first_of("0123456789");
  return first < mark && mark - first <= 3 && text[first] != '0' && text.size() == mark + 4 &&
         std::ranges::all_of(text.substr(mark + 1), is_digit);
}

/// Removes each `mark` that stands between a digit and a group of three.
void remove_thousands(std::string& text, char mark) {
  size_t kept = 0;
  size_t digits = 0;
  bool in_whole_part = true;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view after = std::string_view(text).substr(i + 1, 4);
    const bool groups = text[i] == mark && in_whole_part && digits >= 1 && digits <= 3 &&
                        std::ranges::find_if_not(after, is_digit) - after.begin() == 3;
    digits = is_digit(text[i]) ? digits + 1 : 0;
    if (groups) continue;
    if (!is_digit(text[i]) && i > 0) in_whole_part = false;
    text[kept++] = text[i];
  }
  text.resize(kept);
}

/// The thousands mark with which the text is a number, or 0.
char thousands_mark_of(std::string_view text) {
  for (const char mark : {',', '.', ' ', '\''}) {
    if (NumberReader({.thousands = mark}).read(text)) return mark;
  }
  return 0;
}

}  // namespace

NumberReader::NumberReader(NumberStyle style) : style_(style) {
  if (style_.decimal == 0 && style_.thousands == ',') style_.decimal = '.';
  if (style_.decimal == 0 && style_.thousands == '.') style_.decimal = ',';
}

std::optional<double> NumberReader::read(std::string_view text, Spot spot) {
  std::optional<double> value = style_.decimal == ',' ? std::nullopt : parse_number<double>(text);
  if (!value) value = read_respelled(text);
  if (!value || std::isnan(*value) || std::abs(*value) > FLT_MAX) return std::nullopt;
  if (style_.decimal != 0) return value;

  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '.' && text[at] != ',') continue;
    Evidence& evidence = text[at] == '.' ? point_ : comma_;
    if (evidence.example.empty()) evidence = {spot, std::string(text)};
    evidence.certain = evidence.certain || !could_be_thousands(text, at);
    break;
  }
  return value;
}

std::optional<double> NumberReader::read_respelled(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, char>, 3> typographic{
      {{"\u2212", '-'}, {"\u00A0", ' '}, {"\u202F", ' '}}};
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  respelled_.clear();
  while (!text.empty()) {
    const auto* sign = std::ranges::find_if(
        typographic, [&](const auto& each) { return text.starts_with(each.first); });
    respelled_ += sign == typographic.end() ? text[0] : sign->second;
    text.remove_prefix(sign == typographic.end() ? 1 : sign->first.size());
  }
  if (style_.thousands != 0) remove_thousands(respelled_, style_.thousands);
  if (style_.decimal == ',' && respelled_.find('.') != std::string::npos) return std::nullopt;
  if (style_.decimal != '.') std::ranges::replace(respelled_, ',', '.');
  return parse_number<double>(respelled_);
}

std::optional<NumberReader::Doubt> NumberReader::doubt() const {
  if (!point_.example.empty() && !comma_.example.empty()) {
    const bool comma_is_later = std::pair(comma_.spot.row, comma_.spot.column) >
                                std::pair(point_.spot.row, point_.spot.column);
    const auto& [first, later] =
        comma_is_later ? std::tie(point_, comma_) : std::tie(comma_, point_);
    return Doubt{later.spot,
                 fmt::format("{} and {} in row {} use different marks. If one of the marks groups "
                             "thousands, name it in data.thousands; otherwise use one throughout",
                             quote(later.example), quote(first.example), first.spot.row)};
  }
  const Evidence& seen = style_.may_group_with_points && comma_.example.empty() ? point_ : comma_;
  if (seen.example.empty() || seen.certain) return std::nullopt;
  return Doubt{seen.spot, fmt::format("the mark in {0} could set off decimals or thousands. Set "
                                      "data.decimal or data.thousands to \"{1}\"",
                                      quote(seen.example), &seen == &point_ ? '.' : ',')};
}

std::optional<bool> read_flag(std::string_view text) {
  const std::string word = to_lower(text);
  if (word != "true" && word != "false") return std::nullopt;
  return word == "true";
}

bool is_plain_number(std::string_view text) {
  return std::abs(parse_number<double>(text).value_or(NAN)) <= FLT_MAX;
}

std::optional<double> read_in_any_style(std::string_view text) {
  if (const std::optional<double> value = NumberReader().read(text)) return value;
  const char mark = thousands_mark_of(text);
  return mark == 0 ? std::nullopt : NumberReader({.thousands = mark}).read(text);
}

std::string explain_bad_number(std::string_view text) {
  if (is_missing(text)) return explain_missing(text);
  if (NumberReader().read(text)) {
    return fmt::format("{} does not fit data.decimal or data.thousands. Correct one of them",
                       quote(text));
  }
  if (const char mark = thousands_mark_of(text)) {
    return fmt::format("{} has its digits in groups. Set data.thousands to \"{}\"", quote(text),
                       mark);
  }
  if (parse_number<double>(text)) {
    return fmt::format("{} is not a finite float32 number. Replace it, or remove the row",
                       quote(text));
  }
  return "";
}

}  // namespace trainhost::rows

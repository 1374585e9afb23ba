// Numbers as spreadsheets of any country write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trainhost::rows {

/// A cell's position, for messages.
struct Spot {
  int64_t row = 0;
  size_t column = 0;
};

struct NumberStyle {
  char decimal = 0;                    ///< '.' or ',', or 0 to take whichever the file uses
  char thousands = 0;                  ///< 0 if digits are not grouped
  bool may_group_with_points = false;  ///< 1.250 is then as doubtful as 1,250
};

/// Reads one file's numbers, and keeps the evidence for its decimal mark.
class NumberReader {
 public:
  struct Doubt {
    Spot spot;
    std::string cause;
  };

  explicit NumberReader(NumberStyle style = {});

  /// nullopt unless the text is a number that float32 can hold.
  std::optional<double> read(std::string_view text, Spot spot = {});

  /// After the last cell: why the decimal mark is unclear, if it is.
  [[nodiscard]] std::optional<Doubt> doubt() const;

 private:
  struct Evidence {
    Spot spot;
    std::string example;   ///< "" until the mark is seen
    bool certain = false;  ///< some number with the mark cannot be read as thousands
  };

  std::optional<double> read_respelled(std::string_view text);

  NumberStyle style_;
  Evidence point_;
  Evidence comma_;
  std::string respelled_;
};

/// "true" or "false", in any letter case.
std::optional<bool> read_flag(std::string_view text);

/// Whether the text is a number as programs write it, and fits float32.
bool is_plain_number(std::string_view text);

/// With either decimal mark, and grouped or not.
std::optional<double> read_in_any_style(std::string_view text);
inline bool looks_like_number(std::string_view text) { return read_in_any_style(text).has_value(); }

/// The cause and the next step for a cell that NumberReader refused; "" if it is simply text.
std::string explain_bad_number(std::string_view text);

}  // namespace trainhost::rows

// Numbers as spreadsheets of any country write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trainhost::csv {

/// A cell's position, for messages.
struct Spot {
  size_t row = 0;
  size_t column = 0;
};

struct NumberStyle {
  char decimal = 0;    ///< '.' or ',', or 0 to take whichever the file uses
  char thousands = 0;  ///< 0 if digits are not grouped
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
  [[nodiscard]] std::optional<Doubt> doubt(char delimiter) const;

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

/// Whether the text is a number in any style, grouped or not.
bool looks_like_number(std::string_view text);

/// The cause and the next step for a cell that NumberReader refused; "" if it is simply text.
std::string explain_bad_number(std::string_view text);

}  // namespace trainhost::csv

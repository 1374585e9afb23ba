// Draws a grid of counts as a heat map, with its names and numbers if they fit.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <trainhost/media.hpp>
#include <vector>

namespace trainhost {

struct Grid {
  struct Heading {
    std::string name;
    int64_t number = -1;  // stands in for a name that the font cannot spell
  };
  std::string row_title;
  std::string column_title;
  std::vector<Heading> rows;
  std::vector<Heading> columns;
  std::vector<std::vector<int64_t>> counts;
};

class Picture {
 public:
  static constexpr size_t most_labelled_rows = 40;

  static Media::Image of(const Grid& grid) {
    Picture picture(grid);
    picture.draw_cells();
    if (picture.has_text_) picture.draw_headings();
    return std::move(picture.image_);
  }

 private:
  using Colour = std::array<uint8_t, 3>;
  static constexpr Colour white{255, 255, 255}, black{30, 30, 30}, grey{130, 130, 130};
  static constexpr Colour palest{244, 248, 253}, darkest{10, 60, 130};

  // A glyph is 3 dots wide and 5 high: an octal digit for each line, from the top.
  static constexpr std::string_view letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ -._()/+";
  static constexpr std::array<uint16_t, letters.size()> glyphs{
      075557, 026227, 071747, 071717, 055711, 074717, 074757, 071122, 075757, 075717, 025755,
      065656, 034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152, 055655, 044447,
      057755, 065555, 025552, 065644, 025573, 065655, 034216, 072222, 055557, 055552, 055775,
      055255, 055222, 071247, 000000, 000700, 000002, 000007, 012221, 042224, 011244, 002720};
  static constexpr int64_t dot = 2, advance = 4 * dot, text_height = 5 * dot, gap = 8;
  static constexpr size_t longest_name = 20;

  explicit Picture(const Grid& grid)
      : grid_(&grid), has_text_(grid.rows.size() <= most_labelled_rows) {
    const int64_t rows = std::ssize(grid.rows);
    const int64_t columns = std::ssize(grid.columns);
    int64_t border = 0;
    if (has_text_) {
      int64_t largest = 0;
      for (const auto& row : grid.counts) largest = std::max(largest, std::ranges::max(row));
      const int64_t side = std::max<int64_t>(20, 280 / std::max(rows, columns));
      cell_width_ = std::max(side, width_of(std::to_string(largest)) + gap);
      cell_height_ = side;
      left_ = 3 * gap + text_height + width_of(grid.rows);
      top_ = 3 * gap + text_height + (are_columns_turned() ? width_of(grid.columns) : text_height);
      border = gap;
    } else {
      cell_width_ = std::max<int64_t>(2, 800 / columns);
      cell_height_ = std::max<int64_t>(2, 800 / rows);
    }
    image_ = {.width = static_cast<uint32_t>(left_ + columns * cell_width_ + border),
              .height = static_cast<uint32_t>(top_ + rows * cell_height_ + border)};
    fill(0, 0, image_.width, image_.height, white);
  }

  static std::string spelling(const Grid::Heading& heading) {
    std::string text = heading.name.substr(0, longest_name);
    for (char& letter : text) {
      if (letter >= 'a' && letter <= 'z') letter += 'A' - 'a';
    }
    const bool has_glyphs = text.find_first_not_of(letters) == std::string::npos;
    return has_glyphs ? text : std::to_string(heading.number);
  }
  static int64_t width_of(const std::string& text) { return std::ssize(text) * advance - dot; }
  static int64_t width_of(const std::vector<Grid::Heading>& headings) {
    int64_t widest = 0;
    for (const Grid::Heading& each : headings) widest = std::max(widest, width_of(spelling(each)));
    return widest;
  }
  [[nodiscard]] bool are_columns_turned() const {
    return width_of(grid_->columns) + gap > cell_width_;
  }

  void fill(int64_t left, int64_t top, int64_t width, int64_t height, Colour colour) {
    for (int64_t y = top; y < top + height; ++y) {
      for (int64_t x = left; x < left + width; ++x) {
        std::ranges::copy(colour, image_.pixel(x, y).begin());
      }
    }
  }

  /// Centred on (x, y). Turned text reads upwards.
  void write(const std::string& text, int64_t x, int64_t y, Colour colour, bool is_turned = false) {
    for (int64_t i = 0; i < std::ssize(text); ++i) {
      const uint16_t glyph = glyphs.at(letters.find(text[i]));
      for (int64_t bit = 0; bit < 15; ++bit) {
        if ((glyph >> (14 - bit) & 1) == 0) continue;
        const int64_t along = i * advance + bit % 3 * dot - width_of(text) / 2;
        const int64_t across = bit / 3 * dot - text_height / 2;
        fill(x + (is_turned ? across : along), y + (is_turned ? -along - dot : across), dot, dot,
             colour);
      }
    }
  }

  /// The shade is the share of the row, so that rare classes show as well as common ones.
  void draw_cells() {
    for (int64_t row = 0; row < std::ssize(grid_->rows); ++row) {
      const std::vector<int64_t>& counts = grid_->counts[row];
      const double total = std::max(1.0, std::accumulate(counts.begin(), counts.end(), 0.0));
      for (int64_t column = 0; column < std::ssize(counts); ++column) {
        const double shade = counts[column] == 0 ? 0 : 0.1 + 0.9 * counts[column] / total;
        Colour colour;
        for (size_t i = 0; i < colour.size(); ++i) {
          colour[i] = static_cast<uint8_t>(palest[i] + shade * (darkest[i] - palest[i]));
        }
        const int64_t x = left_ + column * cell_width_;
        const int64_t y = top_ + row * cell_height_;
        fill(x, y, cell_width_ - has_text_, cell_height_ - has_text_, colour);
        if (!has_text_ || counts[column] == 0) continue;
        write(std::to_string(counts[column]), x + cell_width_ / 2, y + cell_height_ / 2,
              shade > 0.55 ? white : black);
      }
    }
  }

  void draw_headings() {
    const int64_t edge = gap + text_height / 2;
    write(spelling({grid_->row_title}), edge, (top_ + image_.height) / 2, grey, true);
    write(spelling({grid_->column_title}), (left_ + image_.width) / 2, edge, grey);
    for (int64_t row = 0; row < std::ssize(grid_->rows); ++row) {
      const std::string text = spelling(grid_->rows[row]);
      write(text, left_ - gap - width_of(text) / 2, top_ + row * cell_height_ + cell_height_ / 2,
            black);
    }
    const bool is_turned = are_columns_turned();
    for (int64_t column = 0; column < std::ssize(grid_->columns); ++column) {
      const std::string text = spelling(grid_->columns[column]);
      write(text, left_ + column * cell_width_ + cell_width_ / 2,
            top_ - gap - (is_turned ? width_of(text) : text_height) / 2, black, is_turned);
    }
  }

  const Grid* grid_;
  bool has_text_;
  int64_t left_ = 0;
  int64_t top_ = 0;
  int64_t cell_width_ = 0;
  int64_t cell_height_ = 0;
  Media::Image image_;
};

}  // namespace trainhost

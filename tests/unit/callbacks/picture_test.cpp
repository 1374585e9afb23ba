#include "plugins/callbacks/confusion_matrix/picture.hpp"

#include <gtest/gtest.h>

namespace trainhost {
namespace {

Grid diagonal(size_t classes, const std::string& name, int64_t count) {
  Grid grid{"actual", "predicted"};
  for (size_t i = 0; i < classes; ++i) {
    grid.rows.push_back({name, static_cast<int64_t>(i)});
    grid.counts.emplace_back(classes).at(i) = count;
  }
  grid.columns = grid.rows;
  return grid;
}

TEST(Picture, ShadesEachCellByItsShareOfTheRow) {
  Grid grid = diagonal(100, "a", 1000);
  grid.counts[1] = grid.counts[0];  // 1 is always taken for 0
  grid.counts[2][2] = 1;
  Media::Image image = Picture::of(grid);
  const auto red = [&](size_t row, size_t column) { return image.pixel(8 * column, 8 * row)[0]; };
  EXPECT_EQ(red(1, 0), red(0, 0));
  EXPECT_EQ(red(2, 2), red(0, 0));
  EXPECT_LT(red(1, 0), red(0, 1));
}

TEST(Picture, WritesTheNumberOfAClassThatItCannotSpell) {
  Grid numbered = diagonal(2, "0", 5);
  numbered.columns[1].name = numbered.rows[1].name = "1";
  EXPECT_EQ(Picture::of(diagonal(2, "猫", 5)).pixels, Picture::of(numbered).pixels);
  EXPECT_NE(Picture::of(diagonal(2, "a", 5)).pixels, Picture::of(numbered).pixels);
}

TEST(Picture, StaysWithinTheSizeOfAnImage) {
  for (const size_t classes : {2, 40, 41, 500}) {
    const Media::Image image = Picture::of(diagonal(classes, std::string(300, 'w'), 9'999'999'999));
    EXPECT_LE(image.pixels.size(), TRAINHOST_MEDIA_MAX_BYTES) << classes;
  }
}

}  // namespace
}  // namespace trainhost

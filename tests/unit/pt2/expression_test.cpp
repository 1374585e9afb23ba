#include "plugins/models/pt2/expression.hpp"

#include <gtest/gtest.h>

#include <string>

namespace trainhost::pt2 {
namespace {

std::optional<int64_t> value_of(const std::string& text) {
  return evaluate_expression(text, [](std::string_view name) -> std::optional<int64_t> {
    if (name == "s0" || name == "L['batch']['x'].size()[1]") return 12;
    return std::nullopt;
  });
}

TEST(Expression, FollowsPython) {
  EXPECT_EQ(value_of("2 + 3*4 - 1 - 1"), 12);
  EXPECT_EQ(value_of("(-7) // 2"), -4);
  EXPECT_EQ(value_of("-7 % 3"), 2);
  EXPECT_EQ(value_of("7 % -3"), -2);
  EXPECT_EQ(value_of("max(1, min(5, 3), 2)"), 3);
  EXPECT_EQ(value_of("not 1 == 2 and 0 or 0"), 0);
  EXPECT_EQ(value_of("1 or 0 and 0"), 1);
}

TEST(Expression, Compares) {
  for (const int a : {1, 2, 3}) {
    const auto against_two = [&](const char* sign) {
      return value_of(std::to_string(a) + sign + "2");
    };
    EXPECT_EQ(against_two(" < "), a < 2);
    EXPECT_EQ(against_two(" <= "), a <= 2);
    EXPECT_EQ(against_two(" > "), a > 2);
    EXPECT_EQ(against_two(" >= "), a >= 2);
    EXPECT_EQ(against_two(" == "), a == 2);
    EXPECT_EQ(against_two(" != "), a != 2);
  }
}

TEST(Expression, ReadsSizesAndSymbols) {
  EXPECT_EQ(value_of("(L['batch']['x'].size()[1] % 4) == 0"), 1);
  EXPECT_EQ(value_of("Add(Mul(Integer(2), Symbol('s0', integer=True)), Integer(-1))"), 23);
}

TEST(Expression, HasNoAnswerForWhatItCannotRead) {
  for (const char* text : {"", "1 +", "(1", "1 / 2", "2 ** 3", "0.5 > 1", "1 // 0", "math.ceil(1)",
                           "L['y'].size()[0] == 1", "9223372036854775807 + 1"}) {
    EXPECT_EQ(value_of(text), std::nullopt) << text;
  }
  EXPECT_EQ(value_of(std::string(100000, '(') + "1" + std::string(100000, ')')), std::nullopt);
}

}  // namespace
}  // namespace trainhost::pt2

#include <fmt/format.h>
#include <rapidcheck.h>

#include <bit>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "lib/tasks/task.hpp"
#include "plugins/data/csv/records.hpp"
#include "plugins/data/csv/source.hpp"
#include "tests/unit/data/helpers.hpp"

namespace trainhost::csv {
namespace {

using namespace std::string_literals;
using tasks::Request;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* clean = "width,height,label\n1.5,2,cat\n-0.25,4000,dog\n3,6,cat\n";

/// The format's options, and the columns that the user named.
struct Settings {
  char delimiter = 0;
  std::optional<bool> header;
  size_t skip_rows = 0;
  rows::NumberStyle numbers;
  struct {
    std::vector<std::string> labels;
    std::vector<std::string> ignored;
  } columns;
};

auto read(std::string_view text, const Settings& options = {}, Request request = {}) {
  request.path = "t.csv";
  request.label_columns = options.columns.labels;
  request.ignored_columns = options.columns.ignored;
  const auto file =
      open_rows(std::string(text), request.path,
                {options.delimiter, options.header, options.skip_rows, options.numbers},
                tasks::header_hints(request));
  rows::PeekedSource source(*file);
  Dataset* table = choose_task(request, source).encode({request, source}).release();
  return std::unique_ptr<rows::Table>(static_cast<rows::Table*>(table));
}

auto read_after(std::string_view training, std::string_view text, const char* split = "validation",
                const Settings& options = {}) {
  return read(text, options,
              {.split = split, .is_trained = true, .trained = read(training, options)->schema()});
}

void expect_clean(const std::unique_ptr<rows::Table>& table) {
  EXPECT_THAT(column(table, "inputs"), ElementsAre(1.5, 2, -0.25, 4000, 3, 6));
  EXPECT_THAT(column(table, "labels"), ElementsAre(0, 1, 0));
  EXPECT_THAT(table->schema().label_names, ElementsAre("cat", "dog"));
}

TEST(Csv, MessyFilesReadAsTheCleanOne) {
  for (const char* text : {
           clean,
           "width,height,label\r\n1.5,2,cat\r-0.25,4000,dog\n3,6,cat",
           "width\theight\tlabel\n1.5\t2\tcat\n-0.25\t4000\tdog\n3\t6\tcat\n",
           "width;height;label\n1,5;2;cat\n-0,25;4000;dog\n3;6;cat\n",
           "sep=|\nwidth|height|label\n1.5|2|cat\n-0.25|4000|dog\n3|6|cat\n",
           "\"width\",\"height\",\"label\"\n\"1,5\",\"2\",\"cat\"\n\"-0,25\",4000,dog\n3,6,cat\n",
           "WIDTH , Height ,Label\n+1.5, 2, \"cat\" \n\u22120.25,4e3, dog\n3.0,6,cat\u00A0\n",
           "\nwidth,height,label,\n\n1.5,2,cat,\n  \n-0.25,4000,dog,\n3,6,cat\n,,,\n\n",
           "Pets, 2024\n\nwidth,height,label\n1.5,2,cat\n-0.25,4000,dog\n3,6,cat\n",
           "Pets,,\nsize,,\nwidth,height,label\n1.5,2,cat\n-0.25,4000,dog\n3,6,cat\n",
           ",width,height,label\n0,1.5,2,cat\n1,-0.25,4000,dog\n2,3,6,cat\n",
           "label,width,height\ncat,1.5,2\ndog,-0.25,4000\ncat,3,6\n",
       }) {
    SCOPED_TRACE(text);
    expect_clean(read(text));
    expect_clean(read_after(clean, text));
  }
}

TEST(Csv, OptionsSettleWhatTheFileCannot) {
  expect_clean(read("w;h;label\n1,5;2;cat\n-0,25;4.000;dog\n3;6;cat", {.numbers = {0, '.'}}));
  expect_clean(read("w;h;label\n1,5;2;cat\n-0,25;4\u00A0000;dog\n3;6;cat", {.numbers = {0, ' '}}));
  expect_clean(read("w,h,label\n1.5,2,cat\n-0.25,\"4,000\",dog\n3,6,cat", {.numbers = {0, ','}}));
  expect_clean(
      read("1.5  2 cat\n-0.25 4000 dog\n3 6 cat", {.delimiter = ' ', .columns = {{"-1"}}}));
  expect_clean(read(std::string("\"an,open,quote\n") + clean, {.skip_rows = 1}));
  expect_clean(
      read("0,1,2\n1.5,2,cat\n-0.25,4000,dog\n3,6,cat", {.header = true, .columns = {{"2"}}}));
  expect_clean(read("w,name,h,kind\n1.5,A,2,cat\n-0.25,\"B,\n\",4000,dog\n3,,6,cat",
                    {.columns = {{"Kind"}, {"name"}}}));
  EXPECT_THAT(column(read("w;label\n1,250;0\n", {.numbers = {','}}), "inputs"), ElementsAre(1.25));
}

TEST(Csv, FaultsAreRefusedWithTheirPlace) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "t.csv has no rows"},
      {"a,label\n", "no rows of data"},
      {"a,b,label\n1,2,0\n\n3,x,1\n", "t.csv, row 4, column 2 (\"b\"): \"x\" is not a number"},
      {"a,label\n1,0\ninf,1\n", "row 3, column 1 (\"a\"): \"inf\" is not a finite"},
      {"a,label\n1e39,0\n", "not a finite float32"},
      {"a,label\n1,\"x\ny\"\n2 kg,z\n", "row 4, column 1 (\"a\"): \"2 kg\" is not a number"},
      {"a,b,label\nkg,cm,1\n1,2,0\n", "row 2, column 1 (\"a\"): \"kg\" is not a number"},
      {"a,b,label\n1,2,0\n3,1\n4,5,1\n", "row 3, column 3: the table has 3 columns"},
      {"a,b,label\n1,2,0\n3,1,5,1\n4,5,1\n", "row 3, column 4: the table has 3 columns"},
      {"a,label\n1,0\n2,\"1\n3,0\n", "row 3, column 2: a quote opens here"},
      {"a,label\n1,0\n\"2\"5,1\n", "row 3, column 1: text follows the closing quote"},
      {"a;label\n1,250;0\n", "row 2, column 1 (\"a\"): the mark in \"1,250\" could"},
      {"a;label\n1.250;0\n", "the mark in \"1.250\" could"},
      {"a;label\n1,5;0\n1.250;1\n", "row 3, column 1 (\"a\"): \"1.250\" and \"1,5\" in row 2"},
      {"a;label\n1.234,5;0\n", "Set data.thousands to \".\""},
      {"a,a,label\n1,2,0\n", "columns 1 and 2 are both called \"a\""},
      {"a,,b,label\n1,2,3,0\n", "column 2 has no name"},
      {"a,b\n1,2\n", "Set label_column to one of \"a\", \"b\""},
      {"a,target,class\n1,2,3\n", "could be any of \"target\", \"class\""},
      {"1,2\n3,4\n", "no header, so set label_column"},
      {"a b label\n1 2 0\n", "data.delimiter"},
      {"0,1,2\n5,6,1\n", "could be column names or data"},
      {"a,label\n1,2,0\n2,3,1\n", "row 1: it has fewer cells than the table below"},
      {"a,label\n1,0\n2,\n3,1\n", "row 3, column 2 (\"label\"): the cell is empty"},
      {"a,label\n1,0\n2,1\n3,l\n", "row 4, column 2 (\"label\"): the label \"l\" is not a number"},
      {"a,label\n1,cat\n2,7\n3,dog\n", "row 3, column 2 (\"label\"): the label \"7\" is a number"},
      {"a,label\n1,cat\n2,N/A\n", "row 3, column 2 (\"label\"): \"N/A\" marks a missing value"},
      {"a,label\n1,cat\n2,Cat.\n", "the label \"Cat.\" is nearly the same as \"cat\""},
      {"a,label\n1,1\n2,-1\n", "row 3, column 2 (\"label\"): the label -1 is not a class number"},
      {"a,label\n1,250000\n2,199000\n", "could be quantities or classes"},
      {"a,label\n1,-100\n", "means unlabelled"},
  };
  for (const auto& [text, words] : cases) EXPECT_THAT([&] { read(text); }, is_refused_with(words));
}

TEST(Csv, AModelOfAnEarlierFormatKnowsNoValueForAGap) {
  const Request older{.is_trained = true, .trained = {.feature_names = {"a"}, .table_format = 2}};
  EXPECT_THAT([&] { read("a,label\r\n1,0\r\nNaN,1\r\n", {}, older); },
              is_refused_with("row 3, column 1 (\"a\"): \"NaN\" marks a missing value"));
}

TEST(Csv, AFaultyFirstRowIsNotTakenForAHeader) {
  EXPECT_THAT([&] { read("l,2,3,0\n1,2,3,1\n", {.columns = {{"-1"}}}); },
              is_refused_with("row 1, column 1"));
  for (const char* text : {"NaN,2,3,0\n1,2,3,1\n", ",2,3,0\n1,2,3,1\n"})
    EXPECT_EQ(read(text, {.columns = {{"-1"}}})->size(), 2);
  EXPECT_EQ(read("1,target\n2,other\n3,target\n", {.columns = {{"-1"}}})->size(), 3);
}

TEST(Csv, AHeaderOfNumbersIsNotTakenForData) {
  std::string text = "400,410,kind\n";
  for (int i = 0; i < 10; ++i) text += "1,2,cat\n3,4,dog\n";
  EXPECT_EQ(read(text, {.columns = {{"kind"}}})->size(), 20);
  EXPECT_EQ(read(text, {.header = false, .columns = {{"-1"}}})->size(), 21);
  EXPECT_THAT([&] { read(text, {.columns = {{"-1"}}}); }, is_refused_with("could be a header"));
}

/// Twenty rows of three numbers near `base`, which have fractions unless `tail` is empty.
std::string rows_near(int base, const char* tail = ".25") {
  std::string text;
  for (int i = 0; i < 20; ++i)
    text +=
        fmt::format("{0}{3},{1}{3},{2}{3}\n", base + i % 7, base + i % 3, base + i % 2 * 9, tail);
  return text;
}

TEST(Csv, AHeaderOfYearsIsAHeader) {
  const Settings last{.columns = {{"-1"}}};
  for (const std::string& rows : {rows_near(0), rows_near(2015), rows_near(5, "")}) {
    for (const char* years : {"2019,2020,2021\n", "Sales\n2020,2019,1990\n"}) {
      const auto table = read(years + rows, last);
      EXPECT_EQ(table->size(), 20);
      EXPECT_THAT(table->schema().feature_names, testing::UnorderedElementsAre("2019", "2020"));
    }
  }
  EXPECT_EQ(read("10,20,30\n1,2,0\n", {.columns = {{"30"}}})->size(), 1);
  const std::string training = "2019,2020,2021\n" + rows_near(0);
  EXPECT_THAT(column(read_after(training, "2020,2019\n1,2\n", "test", last), "inputs"),
              ElementsAre(2, 1));
}

TEST(Csv, NumbersThatCouldBeAHeaderAreRefused) {
  for (const std::string& text : {"400.5,410.5,420.5\n" + rows_near(0), "1,2,3\n" + rows_near(0),
                                  "2019,2020,2021\n" + rows_near(2015, ""),
                                  "2019,2020,2021\n0.5,0.1,0.2\n"s, "1,2,3,4,5\n4,1,9,2,0\n"s}) {
    EXPECT_THAT([&] { read(text, {.columns = {{"-1"}}}); },
                is_refused_with("row 1: its numbers are unlike those below it"))
        << text;
  }
}

TEST(Csv, AnOrdinaryFirstRowIsData) {
  const auto size = [](const std::string& text) {
    return read(text, {.columns = {{"-1"}}}, {.loss = "mse"})->size();
  };
  EXPECT_EQ(size("0,0,0\n" + rows_near(50)), 21);
  EXPECT_EQ(size("1.0,2.0,3.0\n" + rows_near(0)), 21);
  EXPECT_EQ(size("1,2,3\n" + rows_near(0, "")), 21);
  EXPECT_EQ(size("1990,2016,2020\n" + rows_near(2000, "")), 21);
  EXPECT_EQ(read("true,false,cat\nfalse,true,dog\n", {.columns = {{"-1"}}})->size(), 2);
}

TEST(Csv, ARowsIdIsNoFeature) {
  expect_clean(read("ID,width,height,index,label\n1,1.5,2,0,cat\n2,-0.25,4000,1,dog\n3,3,6,2,cat"));
}

TEST(Csv, AFormat1ModelReadsFilesAsItDid) {
  const char* saved =
      R"({"feature_names":["0","1"],"label_columns":["2"],"table_format":1,"task":"regression"})";
  const auto table = read(
      "2019,2020,2021\n" + rows_near(1'700'000'000), {.columns = {{"-1"}}},
      {.is_trained = true, .trained = Schema::from_json(Json::parse(saved)), .model_scales = true});
  EXPECT_EQ(table->size(), 21);
  EXPECT_EQ(table->describe(), saved);
}

TEST(Csv, TargetsKeepTheirOutputs) {
  const Request request{.is_trained = true,
                        .trained = read("a,x,y\n1,2,3\n", {.columns = {{"x,y"}}})->schema()};
  EXPECT_THAT(column(read("y,a,x\n3,1,2\n", {.columns = {{"y,x"}}}, request), "labels"),
              ElementsAre(2, 3));
  EXPECT_THAT([&] { read("y,a,z\n3,1,2\n", {.columns = {{"y,z"}}}, request); },
              is_refused_with("has \"y\" in another place than the model"));
}

TEST(Csv, OnlyLargeValuesAreKeptInFloat64) {
  const auto types = [](const std::string& text, bool model_scales) {
    const auto table = read("a,b,label\n" + text, {}, {.model_scales = model_scales});
    std::vector<int> bits;
    for (const auto& each : table->columns())
      bits.push_back(each.converted_to.value_or(each.array.type).bits);
    return bits;
  };
  EXPECT_THAT(types(rows_near(2000, ".1"), true), ElementsAre(32, 32));
  EXPECT_THAT(types(rows_near(1'700'000'000), false), ElementsAre(32, 32));
  EXPECT_THAT(types(rows_near(1'700'000'000), true), ElementsAre(32, 32, 64, 64));
}

TEST(Csv, OtherSplitsFollowTheTrainingFile) {
  expect_clean(
      read_after(clean, "LABEL,note,Height,Width\ncat,x,2,1.5\ndog,,4000,-0.25\ncat,,6,3"));
  EXPECT_THAT(column(read_after(clean, "width,height,label\n1,2,dog\n"), "labels"), ElementsAre(1));
  const auto reordered =
      read_after("a,b,c\n1,2,0\n3,4,1\n", "c,b,a\n1,5,6\n", "test", {.columns = {{"-1"}}});
  EXPECT_THAT(column(reordered, "inputs"), ElementsAre(6, 5));
  EXPECT_THAT(column(reordered, "labels"), ElementsAre(1));

  EXPECT_THAT([] { read_after(clean, "widht,height,label\n1,2,cat\n"); },
              is_refused_with("lacks the column \"width\""));
  EXPECT_THAT([] { read_after(clean, "width,height\n1,2\n"); },
              is_refused_with("lacks the column \"label\""));
  EXPECT_THAT([] { read_after(clean, "width,height,label\n1,2,Dog\n"); },
              is_refused_with("row 2, column 3 (\"label\"): the label \"Dog\" is not one of"));
  EXPECT_THAT([] { read_after("a,label\n1,0\n2,1\n", "a,label\n1,2\n"); },
              is_refused_with("the label 2 is out of range"));
}

TEST(Csv, ATestFileNeedsNoLabels) {
  for (const char* text : {"height,width\n2,1\n", "width,height,label\n1,2,\n", "1,2\n"}) {
    const auto table = read_after(clean, text, "test");
    EXPECT_THAT(column(table, "inputs"), ElementsAre(1, 2));
    EXPECT_THAT(column(table, "labels"), IsEmpty());
  }
}

TEST(Csv, LabelsAreClassesOrQuantities) {
  const auto classes = read("a,label\n1,3.0\n2,1\n3,-100\n");
  EXPECT_EQ(classes->schema().num_labels, 4);
  EXPECT_THAT(column(classes, "labels"), ElementsAre(3, 1, -100));
  EXPECT_EQ(read("a,label\n1,3\n2,1.5\n")->schema().task, "regression");
  EXPECT_EQ(read("a,label\n1,3\n2,1\n", {}, {.loss = "mse"})->schema().task, "regression");
  EXPECT_EQ(read("a,label\n1,2024\n", {}, {.loss = "cross_entropy"})->schema().num_labels, 2025);
  EXPECT_THAT(column(read("a,label\n1,+1\n2,-1.0\n", {}, {.classes = {"-1", "1"}}), "labels"),
              ElementsAre(1, 0));
  EXPECT_THAT(column(read("a,label\n1,NA\n2,7\n", {}, {.classes = {"7", "J", "NA"}}), "labels"),
              ElementsAre(2, 0));
  EXPECT_THAT(read("x,label\n1,a\n2,A\n3,caf\u00E9\n4,cafe\u0301\n")->schema().label_names,
              ElementsAre("A", "a", "caf\u00E9"));
  EXPECT_THAT(column(read("y,a,x\n1,2,3\n", {.columns = {{"x, y"}}}), "labels"), ElementsAre(3, 1));
  EXPECT_THAT(
      [] { read("a,label\n1,0.5\n2,1.5\n", {}, {.loss = "bce"}); },
      is_refused_with("row 3, column 2 (\"label\"): the loss bce needs targets from 0 to 1"));
}

TEST(Csv, TooManyColumnsAreRefused) {
  EXPECT_THAT([] { read("a" + std::string(1'000'000, ',')); },
              is_refused_with("more than 1000000"));
}

TEST(Csv, AnyCellsSurviveQuotingAndKeepTheirLinesInPiecesOfAnySize) {
  EXPECT_TRUE(rc::check([] {
    const auto letter = rc::gen::element('a', ' ', '"', ',', ';', '\n');
    const auto table = *rc::gen::container<std::vector<std::vector<std::string>>>(rc::gen::resize(
        3, rc::gen::container<std::vector<std::string>>(rc::gen::container<std::string>(letter))));
    std::string text;
    std::vector<int64_t> lines;
    for (const std::vector<std::string>& row : table) {
      text += *rc::gen::element("", "\n", " ,\n");
      lines.push_back(std::ranges::count(text, '\n') + 1);
      text += "12\"";
      for (const std::string& cell : row) {
        const char* space = *rc::gen::element("", " ");
        text += fmt::format(",{0}\"{1}\"{0}", space, boost::replace_all_copy(cell, "\"", "\"\""));
      }
      text += '\n';
    }
    size_t given = 0;
    RecordReader reader("", ',', "", 1, [&] {
      const size_t end =
          std::min(text.find('\n', given + *rc::gen::inRange(0, 30)), text.size() - 1) + 1;
      const size_t first = std::exchange(given, end);
      return text.substr(first, end - first);
    });
    Record record;
    for (size_t i = 0; i < table.size(); ++i) {
      RC_ASSERT(reader.next(record) && record.line == lines[i]);
      RC_ASSERT(std::ranges::equal(record.cells.subspan(1), table[i]));
    }
    RC_ASSERT(!reader.next(record));
  }));
}

TEST(Csv, ALongFileIsReadWholeAndItsErrorsKeepTheirPlace) {
  std::string text = "a,note,label\n1,\"" + std::string(300'000, 'x') + "\n\",0\n";
  for (int i = 0; i < 50'000; ++i) text += i % 999 == 0 ? "2,,1,\r\n" : "2,,1\r\n";
  const Settings options{.columns = {.ignored = {"note"}}};
  EXPECT_EQ(read(text, options)->size(), 50'001);
  EXPECT_THAT([&] { read(text + "3,\"x\"y,1", options); },
              is_refused_with("t.csv, row 50004, column 2: text follows the closing quote"));
}

TEST(Csv, ATableTooLargeForMemoryHasEachValueInItsPlace) {
  constexpr int height = 25'001, numbers = 100, kinds = 1400, width = numbers + kinds + 2;
  const auto number = [](int row, int place) { return (row * 7 + place) % 1000; };
  std::string text = "name,kind";
  for (int i = 0; i < numbers; ++i) text += fmt::format(",n{}", i);
  text += ",late_gap,label\n";
  for (int row = 0; row < height; ++row) {
    text += fmt::format("{0}{1},{0}{2:04}", std::string(400, 'x'), row, row % kinds);
    for (int i = 0; i < numbers; ++i) text += fmt::format(",{}", number(row, i));
    text += fmt::format(",{},{}\n", row + 1 < height ? "3" : "", row % 2);
  }
  Request request;
  request.setting = [](std::string_view key) {
    return key == "data.categorical_columns" ? Json::array({"kind"}) : Json();
  };
  const auto table = read(text, {}, request);
  const rows::Array& inputs = table->columns()[0].array;
  ASSERT_THAT(inputs.shape, ElementsAre(height, width));
  std::vector<float> found(width);
  for (int row = 0; row < height; ++row) {
    std::vector<float> expected(kinds);
    expected[row % kinds] = 1;
    for (int i = 0; i < numbers; ++i) expected.push_back(number(row, i));
    expected.insert(expected.end(), {3, row + 1 < height ? 0.F : 1.F});
    inputs.copy_to(row * found.size(), found);
    ASSERT_EQ(found, expected) << row;
  }
}

TEST(Csv, AnyFloatsSurviveAnyDialect) {
  EXPECT_TRUE(rc::check([](const std::vector<uint32_t>& patterns, bool decimal_comma) {
    const char delimiter = *rc::gen::element(',', ';', '\t', '|');
    const auto line_end = *rc::gen::element<std::string>("\n", "\r\n", "\r");
    std::vector<double> expected{0.5};
    for (const uint32_t bits : patterns) {
      const auto value = std::bit_cast<float>(bits * 2654435761U);
      if (std::isfinite(value)) expected.push_back(value);
    }
    std::string text = fmt::format("x{}label", delimiter);
    for (const double value : expected) {
      std::string cell = fmt::format("{:.9g}", value);
      if (decimal_comma) std::ranges::replace(cell, '.', ',');
      text += fmt::format("{}\"{}\"{}1", line_end, cell, delimiter);
    }
    RC_ASSERT(column(read(text), "inputs") == expected);
  }));
}

}  // namespace
}  // namespace trainhost::csv

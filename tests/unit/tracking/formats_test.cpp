#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <bit>
#include <cmath>

#include "lib/tracking/setting.hpp"
#include "plugins/callbacks/mlflow/limits.hpp"
#include "plugins/callbacks/wandb/history.hpp"

namespace trainhost {
namespace {

TEST(Record, KeepsEveryNumberExactlyUnderAnyName) {
  EXPECT_TRUE(rc::check([](const std::string& name, uint64_t bits) {
    const auto value = std::bit_cast<double>(bits);
    const trainhost_metric metric{.name = name.c_str(), .value = value};
    const trainhost_metric* metrics = &metric;
    const trainhost_state state{.global_step = 3};
    const trainhost_event raw{.state = &state, .metrics = &metrics, .metric_count = 1};
    trainhost_control control{};
    const std::string line = encode_metrics(Event(raw, control), true);
    RC_ASSERT(line.find('\n') == std::string::npos);
    const double read = number_from_json(decode_record(line).value().metrics.front());
    RC_ASSERT(read == value || (std::isnan(read) && std::isnan(value)));
  }));
}

TEST(Settings, ReadsNetrcAndIni) {
  const char* netrc =
      "# machine a password comment\nmacdef init\nmachine a password macro\n\n"
      "machine b login password password \"two words\"\nmachine A password one\n"
      "machine c\ndefault password anyone";
  EXPECT_EQ(netrc_password(netrc, "a"), "one");
  EXPECT_EQ(netrc_password(netrc, "b"), "two words");
  EXPECT_EQ(netrc_password(netrc, "c"), "");
  EXPECT_EQ(ini_value("[x]\nk=1\r\n[y]\r\n# k=2\nK = http://a=b \n", "y", "k"), "http://a=b");
}

TEST(Settings, ReadsIniFilesThatAStrictParserRejects) {
  const char* aws =
      "[services local]\ns3 =\n  endpoint_url = a\nsts =\n  endpoint_url = b\n"
      "[profile lab]\nregion: eu-west-1\n";
  EXPECT_EQ(ini_value(aws, "profile lab", "region"), "eu-west-1");
}

TEST(Wandb, NonFiniteNumbersAreBareOutsideStrings) {
  const std::string text = R"({"NaN":NaN,"a":[-Infinity,Infinity],"b":"x \"NaN\" \\"})";
  const Json parsed = wandb::parse_with_bare_nan(text);
  EXPECT_EQ(parsed["b"], R"(x "NaN" \)");
  EXPECT_EQ(wandb::dump_with_bare_nan(parsed), text);
}

TEST(Wandb, MergesBucketsBeyondItsLimit) {
  const Json histogram = {{"counts", std::vector<int>(1025, 1)}, {"min", 0}, {"max", 1025}};
  const Record record{.metrics = {{"w/h", histogram}}};
  const Json merged = wandb::History().add({&record, 1}, 0).rows[0]["w/h"];
  EXPECT_EQ(merged["values"].size(), 342);
  EXPECT_EQ(merged["values"].back(), 2);
  EXPECT_EQ(merged["bins"][1], 3);
  EXPECT_EQ(merged["bins"][342], 1025);
}

TEST(Mlflow, StaysWithinTheServersLimits) {
  EXPECT_EQ(mlflow::valid_key("/a//./b (é)/"), "a/_/b ___");
  EXPECT_EQ(mlflow::valid_key("../x"), "_./x");
  EXPECT_EQ(mlflow::valid_key(""), "_");
  EXPECT_EQ(mlflow::valid_key(std::string(300, 'a')).size(), 250);
  EXPECT_EQ(mlflow::shortened("aé", 2), "a");
  EXPECT_EQ(mlflow::in_batches(std::vector<int>(201), 100).size(), 3);
  EXPECT_EQ(mlflow::in_batches(std::vector(3, std::string(400'000, 'a')), 100).size(), 2);
}

}  // namespace
}  // namespace trainhost

#include "base/schema.hpp"

#include <gmock/gmock.h>

namespace trainhost {
namespace {

TEST(Schema, KnownKeysBecomeMembers) {
  const Json saved = Json::parse(R"({"task": "classification", "num_labels": 2, "table_format": 2,
      "label_names": ["no", "yes"], "columns": {"x": {"dtype": "int64", "shape": [-1, 3]}}})");
  const Schema schema = Schema::from_json(saved);
  EXPECT_EQ(schema.num_labels, 2);
  EXPECT_THAT(schema.columns.at("x").shape, testing::ElementsAre(-1, 3));
  EXPECT_TRUE(schema.has_names());
  EXPECT_TRUE(schema.extra.empty());
  EXPECT_EQ(schema.to_json(), saved);
}

TEST(Schema, AnythingElseIsWrittenBackAsItWas) {
  for (const char* text : {"{}", R"({"is_split":false,"label_names":[],"num_labels":0,"task":""})",
                           R"({"label_names":[1,2],"mine":{"a":null},"num_labels":2.0,"task":7})",
                           R"({"columns":{"x":{"dtype":"int64","shape":[],"unit":"m"}}})"}) {
    EXPECT_EQ(dump_json(Schema::from_json(Json::parse(text)).to_json()), text);
  }
  EXPECT_EQ(Schema::from_json(nullptr), Schema{});
}

}  // namespace
}  // namespace trainhost

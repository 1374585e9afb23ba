// How the loss, the task, the columns and the weights of a user's own model are chosen.
#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <trainhost/testing.h>

#include "lib/own_model/columns.hpp"
#include "lib/own_model/wrapped_model.hpp"

namespace trainhost {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// A host, and a training split of the given columns.
class Inputs {
 public:
  ModelContext context;

  explicit Inputs(const Batch& rows, const char* schema = "{}") {
    const auto read = [rows](std::span<const int64_t> indices) {
      Batch batch = rows;
      const at::Tensor index = at::tensor(at::IntArrayRef(indices.data(), indices.size()));
      for (NamedTensor& column : batch.columns)
        column.tensor = column.tensor.index_select(0, index);
      return batch;
    };
    context.splits = {{"train", "rows.bin", schema, rows.rows(), read}};
  }

  Inputs& with(const char* key, const char* json) {
    trainhost_test_set_argument(test_.get(), key, json);
    return *this;
  }
  Inputs& with_saved(const char* config) {
    trainhost_test_set_model_config(test_.get(), config);
    return *this;
  }
  [[nodiscard]] Host host() const { return Host(&test_->host); }
  [[nodiscard]] Objective objective() const { return {host(), context}; }

 private:
  trainhost_plugin plugin_{
      .struct_size = TRAINHOST_PLUGIN_STRUCT_SIZE, .abi_major = TRAINHOST_ABI_MAJOR, .id = "model"};
  std::shared_ptr<trainhost_test> test_{trainhost_test_new(&plugin_), trainhost_test_free};
};

Batch labelled(const at::Tensor& labels) { return {{{"labels", labels}}}; }
Batch classes() { return labelled(at::tensor({0, 2, -100, 1}, at::kLong)); }
Batch numbers() { return labelled(at::rand({4, 2})); }

std::pair<Loss, Task> choice(const Inputs& run) {
  return {run.objective().loss(), run.objective().task()};
}

TEST(Objective, FollowsTheLabelsUnlessTheLossIsNamed) {
  using std::pair;
  const at::Tensor ids = at::arange(6).view({2, 3});
  EXPECT_EQ(choice(Inputs(classes())), pair(Loss::cross_entropy, Task::classification));
  EXPECT_EQ(choice(Inputs(numbers())), pair(Loss::mse, Task::regression));
  EXPECT_EQ(choice(Inputs({{{"input_ids", ids}, {"labels", ids}}})),
            pair(Loss::cross_entropy, Task::causal_lm));
  EXPECT_EQ(choice(Inputs(numbers()).with_saved(R"({"loss": "bce"})")),
            pair(Loss::bce, Task::classification));
  EXPECT_EQ(
      choice(Inputs(numbers()).with_saved(R"({"loss": "bce"})").with("loss", R"("cross_entropy")")),
      pair(Loss::cross_entropy, Task::other));
}

TEST(Objective, FollowsTheSavedSchemaWithoutLabels) {
  Inputs run({{{"inputs", at::rand({4, 2})}}});
  EXPECT_EQ(run.objective().loss(), Loss::cross_entropy);
  EXPECT_EQ(run.with_saved(R"({"data_schema": {"task": "regression"}})").objective().loss(),
            Loss::mse);
}

TEST(Objective, CountsOutputsAndTargets) {
  const auto outputs = [](const Inputs& run) {
    return run.objective().count_outputs(run.context.splits[0]);
  };
  EXPECT_EQ(outputs(Inputs(classes())), 3);
  EXPECT_EQ(outputs(Inputs(classes(), R"({"num_labels": 7})")), 7);
  EXPECT_EQ(outputs(Inputs(numbers())), 2);

  const Inputs run(classes());
  Objective objective = run.objective();
  EXPECT_EQ(objective.count_targets(classes()), 3);
  objective.check_labels(run.context, 3);
  EXPECT_EQ(objective.count_targets(classes()), 3);
  EXPECT_THROW(std::ignore = objective.count_targets(labelled(at::tensor({3}, at::kLong))),
               InputError);
  EXPECT_THAT([&] { objective.check_labels(run.context, 2); },
              ThrowsMessage<InputError>(HasSubstr("example 2 of rows.bin has the label 2")));

  const Batch padded = labelled(at::tensor({0.5F, -100.F}).view({1, 2}));
  EXPECT_EQ(Inputs(padded).objective().count_targets(padded), 2);
  EXPECT_EQ(Inputs(padded, R"({"label_padding": -100})").objective().count_targets(padded), 1);
}

TEST(Objective, SavesOnlyANamedLossAndClassesOnTheSecondAxis) {
  const Batch batch = labelled(at::zeros({2, 5}, at::kLong));
  const auto saved = [&](const Inputs& run, at::IntArrayRef logits) {
    Objective objective = run.objective();
    EXPECT_TRUE(objective.find_class_axis(at::zeros(logits), batch));
    Json config = Json::object();
    objective.save(config);
    return dump_json(config);
  };
  EXPECT_EQ(saved(Inputs(batch), {2, 5, 3}), "{}");
  EXPECT_EQ(saved(Inputs(batch).with("loss", R"("cross_entropy")"), {2, 3, 5}),
            R"({"class_axis":1,"loss":"cross_entropy"})");
  EXPECT_FALSE(Inputs(batch).objective().find_class_axis(at::zeros({2, 5, 5}), batch));
}

TEST(ColumnMatch, PairsByChoiceThenByNameThenWhatIsLeft) {
  const at::Tensor any = at::zeros({1});
  const Batch batch{{{"pixels", any}, {"depth", any}, {"labels", any}}};
  Inputs run(batch);
  const auto columns = [&](std::vector<ColumnMatch::Argument> arguments) {
    const ColumnMatch match(std::move(arguments), batch, run.host().argument("columns"));
    std::string text;
    for (const auto& argument : match.arguments()) text += argument.column + ";";
    return text;
  };
  EXPECT_EQ(columns({{"x"}, {"depth"}, {"y"}, {"mask", true}}), "pixels;depth;labels;;");
  EXPECT_THAT([&] { columns({{"a"}, {"b"}}); },
              ThrowsMessage<InputError>(HasSubstr(
                  "forward takes (a, b) and the data has the columns pixels, depth, labels")));
  run.with("columns", R"({"a": "depth"})");
  EXPECT_EQ(columns({{"a"}, {"b"}}), "depth;pixels;");
}

TEST(Weights, TiedTensorsComeOnceAndNormsAndBiasesDoNotDecay) {
  const at::Tensor tied = at::zeros({1});
  const std::vector<Weight> weights = as_weights({{"embed.weight", tied},
                                                  {"head.weight", tied},
                                                  {"head.bias", tied.clone()},
                                                  {"Final_Norm.weight", tied.clone()},
                                                  {"ln.weight", tied.clone()}},
                                                 {"ln"});
  ASSERT_EQ(weights.size(), 4);
  EXPECT_THAT(weights[0].aliases, testing::ElementsAre("head.weight"));
  for (const Weight& each : weights)
    EXPECT_EQ(each.decays, each.name == "embed.weight") << each.name;
}

}  // namespace
}  // namespace trainhost

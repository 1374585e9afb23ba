// The tuned pass against the plain decoder under autograd.
#include "lib/nn/tuned_pass.hpp"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "lib/nn/weights.hpp"

namespace trainhost {
namespace {

struct Shape {
  bool is_llama = false, is_tied = true;
  int64_t vocabulary = 53, width = 24, inner = 40;
  int64_t key_value_heads = 2, group = 1, head_size = 12, window = 0;
  int64_t rows = 3, length = 21;
  Activation activation = Activation::gelu_tanh;
};

struct Result {
  double loss;
  std::vector<at::Tensor> gradients;

  [[nodiscard]] bool has_bits_of(const Result& other) const {
    return loss == other.loss && std::ranges::equal(gradients, other.gradients, at::equal);
  }
};

/// A two-layer decoder with random weights, and a batch with padding and masked labels.
class Trial {
 public:
  Decoder decoder;
  Tokens tokens;
  std::vector<Weight> parameters;
  Pass pass{.training = true};

  explicit Trial(const Shape& shape) {
    at::manual_seed(1);
    Weights weights(0.2);
    decoder = {.token_embedding = weights.embedding("tokens", shape.vocabulary, shape.width),
               .heads = shape.key_value_heads * shape.group,
               .key_value_heads = shape.key_value_heads,
               .head_size = shape.head_size,
               .activation = shape.activation};
    if (shape.is_llama) {
      decoder.rope = read_rope({Json::object(), ""}, shape.head_size, shape.length);
      decoder.padding_id = 1;
    } else {
      decoder.position_embedding = weights.embedding("positions", shape.length, shape.width);
    }
    for (const char* name : {"first.", "second."})
      decoder.blocks.push_back(block(weights, name, shape));
    decoder.final_norm = norm(weights, "norm", shape);
    decoder.head = weights.head(decoder.token_embedding, shape.is_tied);
    weights.initialize();
    parameters = weights.list();
    for (const Weight& each : parameters)
      each.tensor.detach().add_(at::randn_like(each.tensor), 0.1);

    tokens.ids = at::randint(shape.vocabulary, {shape.rows, shape.length}, at::kLong);
    const at::Tensor padding =
        at::arange(shape.length) > at::randint(shape.length, {shape.rows, 1});
    padding[0].zero_();
    tokens.targets = at::randint_like(tokens.ids, shape.vocabulary)
                         .masked_fill(padding | (at::rand(padding.sizes()) < 0.2), ignored_label);
  }

  Result plain() {
    start();
    const at::Tensor loss = at::cross_entropy_loss(decoder.logits(tokens.ids, true).flatten(0, 1),
                                                   tokens.targets.flatten(), {}, at::Reduction::Sum,
                                                   ignored_label, pass.label_smoothing);
    (loss * scale).backward();
    return finish(loss.item<double>());
  }

  Result tuned() {
    start();
    std::vector<std::pair<at::Tensor, at::Tensor>> reported;
    const double loss =
        tuned::train(decoder, tokens, pass, scale, [&](const at::Tensor& parameter) {
          reported.emplace_back(parameter, parameter.grad().clone());
        });
    for (const Weight& each : parameters) {
      const auto is_complete = [&](const auto& report) {
        return report.first.is_same(each.tensor) && report.second.equal(each.tensor.grad());
      };
      EXPECT_EQ(std::ranges::count_if(reported, is_complete), each.tensor.requires_grad())
          << each.name;
    }
    return finish(loss);
  }

  void expect_agreement() {
    const Result expected = plain(), actual = tuned();
    EXPECT_NEAR(actual.loss, expected.loss, 1e-5 * expected.loss + 1e-5);
    EXPECT_EQ(tuned::evaluate(decoder, tokens, pass.label_smoothing), actual.loss);
    for (size_t i = 0; i < parameters.size(); ++i) {
      const auto error = (actual.gradients[i] - expected.gradients[i]).norm().item<double>();
      EXPECT_LE(error, 1e-4 * expected.gradients[i].norm().item<double>() + 1e-5)
          << parameters[i].name;
    }
  }

  static constexpr double scale = 0.25;

 private:
  static constexpr double earlier_gradient = 1.0 / 64;

  static Norm norm(Weights& weights, const std::string& name, const Shape& shape) {
    return shape.is_llama ? weights.rms_norm(name, shape.width, 1e-3)
                          : weights.layer_norm(name, shape.width, 1e-3);
  }

  static Block block(Weights& weights, const std::string& name, const Shape& shape) {
    const int64_t width = shape.width, keys = shape.key_value_heads * shape.head_size;
    const int64_t queries = keys * shape.group;
    Block made{.attention_norm = norm(weights, name + "norm1", shape),
               .mlp_norm = norm(weights, name + "norm2", shape),
               .attention_scale = 0.2,
               .window = shape.window};
    if (shape.is_llama) {
      made.attention_in = {weights.linear(name + "q", width, queries, true),
                           weights.linear(name + "k", width, keys, true),
                           weights.linear(name + "v", width, keys, false)};
      made.attention_out = weights.linear(name + "o", queries, width, false);
      made.mlp_in = {weights.linear(name + "gate", width, shape.inner, false),
                     weights.linear(name + "up", width, shape.inner, true)};
      made.mlp_out = weights.linear(name + "down", shape.inner, width, false);
    } else {
      made.attention_in = {weights.conv1d(name + "qkv", width, 3 * keys)};
      made.attention_out = weights.conv1d(name + "o", keys, width);
      made.mlp_in = {weights.conv1d(name + "up", width, shape.inner)};
      made.mlp_out = weights.conv1d(name + "down", shape.inner, width);
    }
    return made;
  }

  void start() {
    at::manual_seed(2);
    for (const Weight& each : parameters)
      each.tensor.mutable_grad() = at::full_like(each.tensor, earlier_gradient);
  }

  [[nodiscard]] Result finish(double loss) const {
    Result result{loss};
    for (const Weight& each : parameters)
      result.gradients.push_back(each.tensor.grad() - earlier_gradient);
    return result;
  }
};

constexpr DropoutRates heavy_dropout{.embedding = 0.1, .attention = 0.3, .residual = 0.2};
constexpr Shape gpt2{};
constexpr Shape llama{.is_llama = true, .group = 2, .window = 9, .activation = Activation::silu};

RC_GTEST_PROP(TunedPass, AgreesWithAutogradOnAnyShape,
              (bool is_llama, bool is_tied, bool recomputes)) {
  const auto from = [](int64_t least, int64_t most) { return *rc::gen::inRange(least, most + 1); };
  Trial trial({.is_llama = is_llama,
               .is_tied = is_tied,
               .vocabulary = from(2, 99),
               .width = from(8, 50),
               .inner = from(1, 70),
               .key_value_heads = from(1, 3),
               .group = is_llama ? from(1, 3) : 1,
               .head_size = 2 * from(1, 10),
               .window = from(0, 1) * from(1, 80),
               .rows = from(1, 3),
               .length = from(1, 90),
               .activation = *rc::gen::element(Activation::gelu_tanh, Activation::silu)});
  trial.decoder.recomputes = recomputes;
  trial.pass.label_smoothing = *rc::gen::element(0.0, 0.1);
  trial.expect_agreement();
}

TEST(TunedPass, AgreesOverSeveralChunksOfLogitsAndBlocksOfQueries) {
  Trial({.rows = 2, .length = 450}).expect_agreement();
  Trial({.is_llama = true, .group = 2, .window = 100, .rows = 2, .length = 450}).expect_agreement();
}

TEST(TunedPass, AgreesWithRelu) { Trial({.activation = Activation::relu}).expect_agreement(); }

TEST(TunedPass, AgreesWhateverIsFrozen) {
  for (const Shape& shape : {gpt2, llama}) {
    Trial trial(shape);
    for (const Weight& each : std::span(trial.parameters).first(trial.parameters.size() - 1)) {
      each.tensor.set_requires_grad(false);
      trial.decoder.recomputes = !trial.decoder.recomputes;
      trial.expect_agreement();
    }
  }
}

TEST(TunedPass, TakesABatchWithoutTargets) {
  for (const Shape& shape : {gpt2, llama}) {
    Trial trial(shape);
    trial.tokens.targets.fill_(ignored_label);
    trial.expect_agreement();
  }
}

// Autograd draws other masks, so the gradient is checked against differences of the loss.
TEST(TunedPass, DropoutHasTheGradientOfItsLoss) {
  for (const Shape& shape : {gpt2, llama}) {
    Trial trial(shape);
    trial.decoder.padding_id = -1;
    trial.decoder.dropout = heavy_dropout;
    const Result result = trial.tuned();
    for (size_t i = 0; i < trial.parameters.size(); ++i) {
      const auto slope = result.gradients[i].norm().item<double>();
      constexpr double distance = 0.005;
      const at::Tensor step = result.gradients[i] * (distance / slope);
      const at::Tensor values = trial.parameters[i].tensor.detach();
      values.add_(step);
      const double above = trial.tuned().loss;
      values.sub_(step, 2);
      const double below = trial.tuned().loss;
      values.add_(step);
      EXPECT_NEAR(Trial::scale * (above - below) / (2 * distance), slope, 0.01 * slope)
          << trial.parameters[i].name;
    }
  }
}

TEST(TunedPass, EachDropoutActsInTrainingOnlyAndDrawsAnew) {
  Trial trial(gpt2);
  const double without = trial.tuned().loss;
  for (const DropoutRates& rates :
       {DropoutRates{.embedding = 0.2}, {.attention = 0.2}, {.residual = 0.2}}) {
    trial.decoder.dropout = rates;
    const double first = trial.tuned().loss;
    EXPECT_NE(first, without);
    EXPECT_NE(tuned::train(trial.decoder, trial.tokens, trial.pass, 1, [](const at::Tensor&) {}),
              first);
    EXPECT_EQ(tuned::evaluate(trial.decoder, trial.tokens, 0), without);
  }
}

TEST(TunedPass, GivesTheSameBitsOnAnyNumberOfThreads) {
  Trial trial({.vocabulary = 500, .width = 96, .inner = 200, .rows = 4, .length = 100});
  trial.decoder.dropout = heavy_dropout;
  const int before = at::get_num_threads();
  at::set_num_threads(1);
  const Result alone = trial.tuned();
  for (const int threads : {2, 3, 4}) {
    at::set_num_threads(threads);
    EXPECT_TRUE(trial.tuned().has_bits_of(alone)) << threads;
  }
  at::set_num_threads(before);
}

TEST(GradientCheckpointing, ChangesNeitherGradientsNorLaterRandomNumbers) {
  for (const auto path : {&Trial::plain, &Trial::tuned}) {
    Trial trial(gpt2);
    trial.decoder.dropout = heavy_dropout;
    const Result kept = (trial.*path)();
    const at::Tensor next = at::rand({4});
    trial.decoder.recomputes = true;
    EXPECT_TRUE((trial.*path)().has_bits_of(kept));
    EXPECT_TRUE(at::rand({4}).equal(next));
  }
}

}  // namespace
}  // namespace trainhost

#include "lib/nn/rope.hpp"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trainhost::nn {
namespace {

constexpr double turn = 2 * std::numbers::pi;

struct Settings {
  ModelConfig scaling;
  double theta;
  int64_t head_size;
  int64_t max_positions;
  int64_t original_positions;  ///< the context before it was stretched

  [[nodiscard]] double factor_or_ratio() const {
    return scaling.positive(
        "factor", static_cast<double>(max_positions) / static_cast<double>(original_positions));
  }
};

at::Tensor unscaled(double theta, int64_t head_size) {
  return at::pow(theta, at::arange(0, head_size, 2, at::kFloat) / head_size).reciprocal();
}

Rope fixed(const at::Tensor& frequencies, double amplitude = 1) {
  return {[frequencies](int64_t /*length*/) { return frequencies; }, amplitude};
}

/// Raises theta for batches that are longer than the model's context.
Rope dynamic(const Settings& settings) {
  const double factor = settings.scaling.positive("factor");
  return {[=](int64_t length) {
    const auto size = static_cast<double>(settings.head_size);
    const double excess =
        std::max(1.0, static_cast<double>(length) / static_cast<double>(settings.max_positions));
    const double growth = std::pow(factor * (excess - 1) + 1, size / (size - 2));
    return unscaled(settings.theta * growth, settings.head_size);
  }};
}

/// Slows the pairs that make few turns in the original context, and leaves those that make many.
Rope llama3(const Settings& settings) {
  const double few = settings.scaling.positive("low_freq_factor");
  const double many = settings.scaling.positive("high_freq_factor");
  if (many <= few) settings.scaling.refuse("high_freq_factor", "it must exceed low_freq_factor");
  const at::Tensor base = unscaled(settings.theta, settings.head_size);
  const at::Tensor turns = base * (static_cast<double>(settings.original_positions) / turn);
  const at::Tensor kept = ((turns - few) / (many - few)).clamp(0, 1);
  return fixed(at::lerp(base / settings.scaling.positive("factor"), base, kept));
}

double yarn_amplitude(const ModelConfig& scaling, double factor) {
  const auto gain = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  const double above = scaling.non_negative("mscale", 0);
  const double below = scaling.non_negative("mscale_all_dim", 0);
  return scaling.positive("attention_factor",
                          above > 0 && below > 0 ? gain(above) / gain(below) : gain(1));
}

/// Like llama3, but it blends by the index of the pair, and sharpens attention.
Rope yarn(const Settings& settings) {
  const ModelConfig& scaling = settings.scaling;
  const auto size = static_cast<double>(settings.head_size);
  const auto pair_making = [&](double turns) {
    const double period = static_cast<double>(settings.original_positions) / (turns * turn);
    return size / 2 * std::log(period) / std::log(settings.theta);
  };
  double first = pair_making(scaling.positive("beta_fast", 32));
  double last = pair_making(scaling.positive("beta_slow", 1));
  if (scaling.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, size - 1);
  const double span = last == first ? 0.001 : last - first;

  const double factor = settings.factor_or_ratio();
  const at::Tensor base = unscaled(settings.theta, settings.head_size);
  const at::Tensor slowed = ((at::arange(base.numel(), at::kFloat) - first) / span).clamp(0, 1);
  return fixed(at::lerp(base, base / factor, slowed), yarn_amplitude(scaling, factor));
}

/// A listed factor for each pair: one list within the original context, another beyond it.
Rope longrope(const Settings& settings) {
  const at::Tensor base = unscaled(settings.theta, settings.head_size);
  const auto divided_by = [&](const std::string& key) {
    return base / at::tensor(settings.scaling.positives(key, base.numel())).to(at::kFloat);
  };
  const int64_t original = settings.original_positions;
  const double stretch = std::log(std::max(settings.factor_or_ratio(), 1.0)) / std::log(original);
  return {[original, within = divided_by("short_factor"), beyond = divided_by("long_factor")](
              int64_t length) { return length > original ? beyond : within; },
          settings.scaling.positive("attention_factor", std::sqrt(1 + stretch))};
}

Settings read_settings(const ModelConfig& config, int64_t head_size, int64_t max_positions) {
  const bool is_old = !config.section("rope_scaling").values().empty();
  const ModelConfig scaling = config.section(is_old ? "rope_scaling" : "rope_parameters");
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    scaling.forbid(layer_type, "RoPE settings that differ by layer");
  }
  config.forbid("rope_interleaved", "interleaved RoPE");
  for (const ModelConfig* place : {&config, &scaling}) {
    if (place->positive("partial_rotary_factor", 1) != 1) {
      place->forbid("partial_rotary_factor", "RoPE on part of a head");
    }
  }
  const std::string original = "original_max_position_embeddings";
  return {.scaling = scaling,
          .theta = scaling.positive("rope_theta", config.positive("rope_theta", 10000)),
          .head_size = head_size,
          .max_positions = max_positions,
          .original_positions = config.size(original, scaling.size(original, max_positions))};
}

}  // namespace

Rotation Rope::rotation(int64_t first, int64_t count, at::Device device) const {
  if (latest.cos.defined() && latest.first == first && latest.cos.size(0) == count &&
      latest.cos.device() == device)
    return latest;
  const int64_t length = first + count;
  const at::Tensor positions = at::arange(first, length, at::dtype(at::kFloat).device(device));
  const at::Tensor angles = positions.unsqueeze(1) * frequencies(length).to(device);
  latest = {angles.cos() * amplitude, angles.sin() * amplitude, first};
  return latest;
}

Rope read_rope(const ModelConfig& config, int64_t head_size, int64_t max_positions) {
  const Settings settings = read_settings(config, head_size, max_positions);
  const std::string kind =
      settings.scaling.choice(settings.scaling.has("rope_type") ? "rope_type" : "type", "default",
                              {"default", "linear", "dynamic", "llama3", "yarn", "longrope"});
  if (kind == "dynamic") return dynamic(settings);
  if (kind == "llama3") return llama3(settings);
  if (kind == "yarn") return yarn(settings);
  if (kind == "longrope") return longrope(settings);
  const double factor = kind == "linear" ? settings.scaling.positive("factor") : 1;
  return fixed(unscaled(settings.theta, head_size) / factor);
}

}  // namespace trainhost::nn

// A stack of blocks, from token ids or images to features. It knows no task: a head and a loss go
// on top.
#pragma once

#include <ATen/autocast_mode.h>

#include <functional>
#include <optional>
#include <ranges>

#include "base/interfaces/bundled_model.hpp"
#include "lib/nn/block.hpp"
#include "lib/nn/embedding.hpp"
#include "lib/nn/patches.hpp"
#include "lib/nn/recompute.hpp"

namespace trainhost::nn {

/// Called on each trainable parameter once its gradient is complete.
using GradientDone = std::function<void(const at::Tensor& parameter)>;

struct Transformer {
  Embedding embedding;
  std::vector<Block> blocks;
  std::optional<Norm> final_norm;
  bool recomputes = false;                  ///< keep only each block's input for the backward pass
  std::optional<Patches> patches;           ///< in place of the embedding
  std::function<void(size_t)> enter_stage;  ///< empty unless the model is sharded

  struct Saved {
    std::vector<Block::Saved> blocks;  ///< from the lowest that gradients must reach
    Buffer final_norm_input;
  };

  /// Null if there are kernels for this device, processor, precision and these layers.
  [[nodiscard]] const char* why_not_tuned() const {
    if (!(patches ? patches->bias : embedding.tokens).is_cpu()) return "it runs on a GPU";
    if (best_kernels() == nullptr) return "this CPU has no AVX2";
    if (at::autocast::is_autocast_enabled(at::kCPU)) {
      if (at::autocast::get_autocast_dtype(at::kCPU) != at::kBFloat16)
        return "fp16 has no tuned form";
      if (kernels::has_amx()) return "only that uses this CPU's AMX units for bf16";
    }
    if (!std::ranges::all_of(blocks, &Block::has_tuned_form))
      return "its activation has no tuned form";
    return nullptr;
  }
  [[nodiscard]] bool can_run_tuned() const { return why_not_tuned() == nullptr; }

  /// As LayeredModel::stages. The layers are the embedding, the blocks, and the head.
  [[nodiscard]] std::vector<LayeredModel::Stage> stages(const auto& head) const {
    const auto all_of = [](const auto& layer) { return Trainable::of(layer, true); };
    std::vector<LayeredModel::Stage> list{{patches ? all_of(*patches) : all_of(embedding)}};
    for (const Block& block : blocks) list.push_back({all_of(block)});
    std::vector<at::Tensor> last = all_of(head);
    if (final_norm) std::ranges::copy(all_of(*final_norm), std::back_inserter(last));
    list.push_back({last, last});
    for (size_t layer = blocks.size() + 1; layer-- > 0;)
      list.push_back({list[layer].reads, list[layer].reads});
    // The gradient of a lookup does not depend on its table.
    if (!patches) list.back().reads = all_of(embedding.norm);
    return list;
  }

  /// Ids of [rows, length], or images, to [rows, length, width].
  [[nodiscard]] at::Tensor forward(const at::Tensor& input, const PlainPass& pass) const {
    at::Tensor x = patches ? patches->forward(input, pass) : embedding.forward(input, pass);
    size_t layer = 0;
    const auto next_layer = [&] {
      if (enter_stage && x.requires_grad())
        x.register_hook([this, layer](const at::Tensor& /*gradient*/) { enter_backward(layer); });
      enter(++layer);
    };
    for (const Block& block : blocks) {
      next_layer();
      const auto run = [&block, pass](const at::Tensor& in) { return block.forward(in, pass); };
      x = recomputes && pass.training ? recompute(run, x, Trainable::of(block)) : run(x);
    }
    next_layer();
    return final_norm ? final_norm->forward(x) : x;
  }

  /// A row for each wanted token. `saved` is null if no backward pass follows.
  [[nodiscard]] Buffer tuned_forward(Saved* saved, TunedPass& pass) const {
    pass.blocks = std::ssize(blocks);
    pass.block = 0;
    const int64_t first_saved = saved != nullptr ? frozen_blocks() : pass.blocks;
    Buffer x = patches ? patches->tuned_forward(pass) : embedding.tuned_forward(pass);
    for (; pass.block < pass.blocks; ++pass.block) {
      enter(pass.block + 1);
      pass.keeps = pass.block >= first_saved && !recomputes;
      Block::Saved block = blocks[pass.block].tuned_start(std::move(x), pass);
      x = blocks[pass.block].tuned_finish(block, pass);
      if (recomputes) block = {.attention = {.input = std::move(block.attention.input)}};
      if (pass.block >= first_saved) saved->blocks.push_back(std::move(block));
    }
    pass.keeps = false;
    enter(pass.blocks + 1);
    if (!final_norm) return x;
    Buffer features = final_norm->tuned_forward(x);
    if (saved != nullptr) saved->final_norm_input = std::move(x);
    return features;
  }

  /// `gradient` is that of the features.
  void tuned_backward(Buffer gradient, Saved saved, TunedPass& pass,
                      const GradientDone& done) const {
    const auto report = [&](const auto& layer) {
      const std::vector<at::Tensor> parameters = Trainable::of(layer);
      std::ranges::for_each(parameters | std::views::reverse, std::cref(done));
    };
    if (final_norm) {
      const Buffer input = std::move(saved.final_norm_input);
      const Buffer d_features = std::exchange(gradient, Buffer::zeros_like(input));
      final_norm->tuned_backward(gradient, d_features, input);
      report(*final_norm);
    }
    pass.keeps = true;
    for (pass.block = pass.blocks - 1; !saved.blocks.empty(); --pass.block) {
      enter_backward(pass.block + 1);
      const Block& block = blocks[pass.block];
      Block::Saved& last = saved.blocks.back();
      if (recomputes) last = block.tuned_start(std::move(last.attention.input), pass);
      block.tuned_backward(gradient, last, pass);
      report(block);
      saved.blocks.pop_back();
    }
    pass.block = 0;
    enter_backward(0);
    patches ? patches->tuned_backward(gradient, pass) : embedding.tuned_backward(gradient, pass);
    patches ? report(*patches) : report(embedding);
  }

 private:
  void enter(size_t stage) const {
    if (enter_stage) enter_stage(stage);
  }
  void enter_backward(size_t layer) const { enter(2 * (blocks.size() + 1) - layer); }

  /// How many blocks at the bottom have nothing trainable in or below them.
  [[nodiscard]] int64_t frozen_blocks() const {
    const auto is_frozen = [](const auto& layer) { return Trainable::of(layer).empty(); };
    return (patches ? is_frozen(*patches) : is_frozen(embedding))
               ? std::ranges::find_if_not(blocks, is_frozen) - blocks.begin()
               : 0;
  }
};

}  // namespace trainhost::nn

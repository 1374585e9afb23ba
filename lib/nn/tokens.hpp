// A batch as a language model sees it.
#pragma once

#include <trainhost/torch/model.hpp>

#include "lib/nn/decoder.hpp"

namespace trainhost {

/// Both int64 [rows, length] and contiguous.
struct Tokens {
  at::Tensor ids;
  at::Tensor targets;  ///< what each position predicts: the next one's label, or ignored_label
};

/// A batch without labels is labelled with its own ids, except where attention_mask is 0.
/// Throws an InputError if the decoder cannot take it. Values are checked only on the CPU.
Tokens read_tokens(const Batch& batch, const Decoder& decoder);

}  // namespace trainhost

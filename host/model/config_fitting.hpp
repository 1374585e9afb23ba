// Where a transformers config disagrees with its weights or its tokenizer, transformers and
// run_clm.py go by those. So do we.
#pragma once

#include "host/model/model_source.hpp"

namespace trainhost {

/// Unties a head that differs from the embedding, makes room for added tokens, and finds the
/// tokenizer's special ids. A run that goes on keeps the shape that it began with.
void fit_config(ModelSource& source);

/// A config or a generation config with the tokenizer's ids. No end token that it lists is dropped,
/// nor with `keeps_single_end` one that stands alone.
Json with_special_ids(Json config, const Json& ids, bool keeps_single_end = false);

}  // namespace trainhost

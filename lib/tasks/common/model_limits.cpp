#include "lib/tasks/common/model_limits.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace trainhost::tasks {

ModelLimits ModelLimits::of(const Host& host) {
  const Value config = host.model_config();
  const auto number = [&](const char* key) {
    return config[key].type() == TRAINHOST_TYPE_INT ? std::max<int64_t>(config[key].integer(), 0)
                                                    : 0;
  };
  int64_t stated = number("max_position_embeddings");
  if (stated == 0) stated = number("n_positions");
  double stretch = 1;
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const Value factor = config[key]["factor"];
    if (factor.type() == TRAINHOST_TYPE_INT || factor.type() == TRAINHOST_TYPE_FLOAT) {
      stretch = std::max(stretch, factor.number());
    }
  }
  return {number("vocab_size"), number("type_vocab_size"),
          static_cast<int64_t>(std::min(stated * stretch, 0x1p62)), stated};
}

void ModelLimits::check_token(int64_t id) const {
  if (id < 0) throw InputError(fmt::format("the token id {} is negative. Ids start at 0", id));
  if (vocabulary > 0 && id >= vocabulary) {
    throw InputError(
        fmt::format("the token id {} is past the model's vocabulary of {}. Use the "
                    "tokenizer that belongs to the model",
                    id, vocabulary));
  }
}

}  // namespace trainhost::tasks

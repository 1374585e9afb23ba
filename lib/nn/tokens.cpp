#include "lib/nn/tokens.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

namespace trainhost {
namespace {

at::Tensor read_ids(const Batch& batch, std::string_view name) {
  const at::Tensor& column = batch.at(name);
  if (column.dim() != 2 || column.size(1) == 0 || column.is_floating_point()) {
    throw InputError(fmt::format(
        "a language model needs a row of whole numbers as each sample's {}, but a batch of them is "
        "{} of shape {}. Train it on text or token ids",
        name, c10::toString(column.scalar_type()), column.sizes().vec()));
  }
  return column.to(at::kLong).contiguous();
}

void check_same_shape(const at::Tensor& column, std::string_view name, const at::Tensor& ids) {
  if (column.sizes() == ids.sizes()) return;
  throw InputError(fmt::format(
      "a batch's {} have the shape {} and its input_ids {}. Give one value for each token", name,
      column.sizes().vec(), ids.sizes().vec()));
}

void check_vocabulary(const at::Tensor& column, std::string_view name, int64_t vocabulary) {
  const bool may_ignore = name == "labels";
  for (const int64_t id : std::span(column.const_data_ptr<int64_t>(), column.numel())) {
    if ((id >= 0 && id < vocabulary) || (may_ignore && id == ignored_label)) continue;
    throw InputError(
        fmt::format("{} holds {}, and the model's vocab_size allows 0 to {}. Tokenize the data "
                    "with this model's tokenizer",
                    name, id, vocabulary - 1));
  }
}

/// We apply no mask, which is right as long as no prediction comes at or after a hidden token.
void check_padding(const at::Tensor& is_hidden, const at::Tensor& targets) {
  if ((is_hidden.cumsum(1).gt(0) & targets.ne(ignored_label)).any().item<bool>()) {
    throw InputError(
        "attention_mask hides a token that comes before a labelled one. Pad rows on the right, and "
        "give the padding the label -100");
  }
}

}  // namespace

Tokens read_tokens(const Batch& batch, const Decoder& decoder) {
  const at::Tensor ids = read_ids(batch, "input_ids");
  const int64_t length = ids.size(1);
  if (decoder.position_embedding.defined() && length > decoder.position_embedding.size(0)) {
    throw InputError(fmt::format(
        "a row has {} tokens, and the model's n_positions is {}. Shorten the rows or block_size",
        length, decoder.position_embedding.size(0)));
  }
  const bool has_labels = batch.find("labels") != nullptr;
  at::Tensor labels = has_labels ? read_ids(batch, "labels") : ids;
  check_same_shape(labels, "labels", ids);
  const at::Tensor* mask = batch.find("attention_mask");
  if (mask != nullptr) {
    check_same_shape(*mask, "attention_mask values", ids);
    if (!has_labels) labels = labels.masked_fill(mask->eq(0), ignored_label);
  }
  const at::Tensor targets = at::full_like(ids, ignored_label);
  targets.narrow(1, 0, length - 1).copy_(labels.narrow(1, 1, length - 1));

  if (ids.is_cpu()) {
    check_vocabulary(ids, "input_ids", decoder.vocabulary());
    check_vocabulary(targets, "labels", decoder.vocabulary());
    if (mask != nullptr) check_padding(mask->eq(0), targets);
  }
  return {ids, targets};
}

}  // namespace trainhost

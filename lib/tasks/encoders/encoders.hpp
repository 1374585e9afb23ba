// The encoder of each task. It checks a file's rows and turns them into a data set.
#pragma once

#include <functional>
#include <memory>
#include <trainhost/data.hpp>

#include "lib/rows/row_source.hpp"
#include "lib/rows/store.hpp"
#include "lib/tasks/common/named_columns.hpp"
#include "lib/tasks/fields/layout.hpp"

namespace trainhost::tasks {

/// What an encoder works on.
struct Input {
  const Request& request;
  rows::PeekedSource& source;
  /// Converts the source's rows to this layout, or finds them in the cache.
  std::function<std::shared_ptr<rows::Store>(const Layout&)> store;
};

/// Text in packed blocks, prompts with their completions, or token ids.
std::unique_ptr<Dataset> encode_causal_lm(const Input& input);
/// Conversations, prompts with completions, text or token ids, as TRL's SFTTrainer reads them.
std::unique_ptr<Dataset> encode_sft(const Input& input);
/// The tokens of each row's text or pair of texts, with its labels, for a bundled encoder.
std::unique_ptr<Dataset> encode_text_classification(const Input& input);
/// The same for a model of the user's own.
std::unique_ptr<Dataset> encode_labelled_text(const Input& input);
/// Words with a tag for each.
std::unique_ptr<Dataset> encode_token_classification(const Input& input);
/// Text in blocks or lines, with some of its tokens hidden.
std::unique_ptr<Dataset> encode_masked_lm(const Input& input);
/// Images, as paths or as bytes, with their labels.
std::unique_ptr<Dataset> encode_image_classification(const Input& input);
/// Token ids and other lists of numbers, each under its own name, for a model of the user's own.
std::unique_ptr<Dataset> encode_lists(const Input& input);
/// Numbers, categories and dates as the column "inputs", with their labels.
std::unique_ptr<Dataset> encode_table(const Input& input);

/// Whether the rows have a list of words, as token classification needs.
bool has_words(const Request& request, const NamedColumns& columns);

// Steps that the encoders share.

/// The fields "input_ids" and, if the file has one, "attention_mask".
Layout token_id_layout(NamedColumns& columns);
/// Records the columns that `layout` leaves out, refuses options that it has no use for, and adds
/// the line numbers of a test file.
void finish_layout(Layout& layout, const NamedColumns& columns, const Input& input);
/// finish_layout, then the stored rows as padded batches. They must fit the training data's
/// columns.
std::unique_ptr<Dataset> store_and_serve(Layout layout, const NamedColumns& columns,
                                         const Input& input);

}  // namespace trainhost::tasks

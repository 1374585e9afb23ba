// Rows for a model that predicts the next token.
#include "base/text.hpp"
#include "lib/tasks/encoders/blocks.hpp"
#include "lib/tasks/encoders/encoders.hpp"

namespace trainhost::tasks {
namespace {

using Type = Field::Type;

Layout token_rows(const Request& request, NamedColumns& columns) {
  Layout layout = token_id_layout(columns);
  // A language model learns the tokens and not their class, as in run_clm.py.
  if (request.label_columns.empty() && columns.has("label") && !columns.example("label").is_array())
    layout.other_keys.push_back(columns.take("label"));
  const std::string target = columns.take_target();
  layout.fields.push_back({"labels", target.empty() ? "labels" : target, Type::token_labels});
  return layout;
}

Layout completions(const Request& request, NamedColumns& columns) {
  return {.kind = Kind::completions,
          .text_key = columns.take("prompt"),
          .completion_key = columns.take("completion"),
          .fields = {{"input_ids", "", Type::token_ids}, {"labels", "", Type::token_labels}},
          .cut_at = request.block_size};
}

std::string take_text(const Input& input, NamedColumns& columns) {
  const Request& request = input.request;
  if (!request.text_column.empty()) return columns.require(request.text_column, "data.text_column");
  const bool is_number = input.source.info().has_types && columns.example("text").is_number();
  if (columns.has("text") && !is_number) return columns.take("text");
  if (columns.has("messages") || columns.has("conversations")) {
    columns.refuse(
        "rows of chat messages need the model's chat template. Run them with trainhost sft");
  }
  const std::vector<std::string> texts = columns.remaining_texts();
  if (texts.size() == 1 && to_lower(texts[0]) != "prompt" && to_lower(texts[0]) != "completion")
    return columns.take(texts[0]);
  columns.refuse(fmt::format(
      "a language model needs \"text\", \"prompt\" and \"completion\", or \"input_ids\", and the "
      "columns are {}. Rename them, or name the one to train on in data.text_column",
      columns.listed()));
}

}  // namespace

std::unique_ptr<Dataset> encode_causal_lm(const Input& input) {
  const Request& request = input.request;
  NamedColumns columns(request, input.source);
  if (request.text_column.empty()) {
    if (columns.has("input_ids"))
      return store_and_serve(token_rows(request, columns), columns, input);
    if (columns.has("prompt") && columns.has("completion"))
      return store_and_serve(completions(request, columns), columns, input);
  }
  Layout layout{.kind = Kind::packed_text,
                .text_key = take_text(input, columns),
                .fields = {{"input_ids", "", Type::token_ids}}};
  finish_layout(layout, columns, input);
  // Its errors should not wait for tokenizing.
  const int64_t block_size = choose_block_size(request);
  return pack_texts(request, input.store(layout), block_size);
}

}  // namespace trainhost::tasks

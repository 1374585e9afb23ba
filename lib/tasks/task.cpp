#include "lib/tasks/task.hpp"

#include <algorithm>

namespace trainhost::tasks {
namespace {

// Every task. A new one needs an encoder, a line here and a rule in choose_task.
constexpr Task causal_lm{"causal_lm", encode_causal_lm};
constexpr Task sft{"sft", encode_sft};
constexpr Task text_classification{"text_classification", encode_text_classification};
constexpr Task lists{"lists", encode_lists};
constexpr Task table{"table", encode_table};

bool can_take_text(const Request& request) {
  return request.limits.is_language_model() || !request.tokenizer_dir.empty();
}

/// Whether a file without types has text to tokenize. Its columns could also be a table's features
/// or classes that happen to have these names.
bool cells_hold_text(const Request& request, NamedColumns columns) {
  if (!request.trained.feature_names.empty()) return false;
  for (const std::string& name : request.label_columns) columns.take(name);
  columns.take("label");
  if (columns.has("text") || (columns.has("prompt") && columns.has("completion"))) {
    return can_take_text(request) || columns.example("text").is_string() ||
           columns.example("prompt").is_string();
  }
  return request.limits.is_language_model() && !columns.remaining_texts().empty();
}

}  // namespace

const Task& choose_task(const Request& request, const rows::PeekedSource& source) {
  if (request.sft_setting) return sft;
  const NamedColumns columns(request, source);
  const bool is_language_model = request.limits.is_language_model();
  // A language model learns a text and not its label, as in run_clm.py.
  const bool is_labelled =
      columns.expects_row_label() || columns.has("label") || columns.has("labels");
  const Task& for_text = is_labelled && !is_language_model ? text_classification : causal_lm;

  if (!request.text_column.empty()) return for_text;
  const bool has_types = source.info().has_types;
  if (!has_types && !cells_hold_text(request, columns)) return table;
  if (is_language_model) return causal_lm;
  if (columns.has("input_ids")) return lists;
  if (columns.has("prompt") && columns.has("completion")) return causal_lm;
  // To a model that was trained on a table, "text" is one more column to leave out.
  const bool is_number = has_types && columns.example("text").is_number();
  if (columns.has("text") && !is_number && request.trained.feature_names.empty()) return for_text;
  const auto is_list = [&](const std::string& key) { return source.first_row()[key].is_array(); };
  return std::ranges::any_of(columns.remaining(), is_list) ? lists : table;
}

rows::HeaderHints header_hints(const Request& request) {
  rows::HeaderHints hints{request.trained, request.label_columns, usual_label_names()};
  if (!request.text_column.empty()) {
    hints.sole_columns = {request.text_column};
  } else if (can_take_text(request)) {
    hints.sole_columns = {"text"};
  }
  return hints;
}

}  // namespace trainhost::tasks

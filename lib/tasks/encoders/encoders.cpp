#include "lib/tasks/encoders/encoders.hpp"

namespace trainhost::tasks {

Layout token_id_layout(NamedColumns& columns) {
  Layout layout{.fields = {{"input_ids", columns.take("input_ids"), Field::Type::token_ids}}};
  if (const std::string mask = columns.take("attention_mask"); !mask.empty())
    layout.fields.push_back({"attention_mask", mask, Field::Type::token_mask});
  return layout;
}

void finish_layout(Layout& layout, const NamedColumns& columns, const Input& input) {
  const Request& request = input.request;
  columns.check_ignored();
  layout.limits = request.limits;
  layout.unused = columns.remaining();
  std::vector<std::string>& others = layout.other_keys;
  others.insert(others.begin(), columns.ignored().begin(), columns.ignored().end());
  others.insert(others.end(), layout.unused.begin(), layout.unused.end());

  if (request.split == "train") {
    if (!request.classes.empty() && layout.find(Field::Type::row_label) < 0)
      columns.refuse("data.classes is set, and the rows have no single label each. Leave it out");
    const bool has_lists = layout.kind == Kind::columns && !request.limits.is_language_model();
    if (!request.padded_columns.empty() && !has_lists)
      columns.refuse("data.padded_columns is set, and no such lists are read. Leave it out");
  }
  if (request.split == "test" && input.source.info().numbers_lines &&
      layout.kind != Kind::packed_text)
    layout.fields.push_back({TRAINHOST_LINE_COLUMN, "", Field::Type::line});
}

}  // namespace trainhost::tasks

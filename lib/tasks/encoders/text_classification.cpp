// A text with a class, a number or a list of numbers.
#include "lib/tasks/encoders/encoders.hpp"

namespace trainhost::tasks {

std::unique_ptr<Dataset> encode_text_classification(const Input& input) {
  const Request& request = input.request;
  NamedColumns columns(request, input.source);
  const std::string text = request.text_column.empty() ? "text" : request.text_column;
  Layout layout{.kind = Kind::labelled_text,
                .text_key = columns.require(text, "data.text_column"),
                .fields = {{"input_ids", "", Field::Type::token_ids}},
                .cut_at = request.block_size};
  layout.add_target(columns.take_target(), input.source.first_row());
  return store_and_serve(std::move(layout), columns, input);
}

}  // namespace trainhost::tasks

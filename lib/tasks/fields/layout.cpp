#include "lib/tasks/fields/layout.hpp"

#include <algorithm>

namespace trainhost::tasks {

int Layout::find(Field::Type type) const {
  const auto field = std::ranges::find(fields, type, &Field::type);
  return field == fields.end() ? -1 : static_cast<int>(field - fields.begin());
}

void Layout::add_numbers(const std::string& name, const std::string& key, const Json& example,
                         bool is_padded) {
  Field field{name, key, Field::Type::numbers};
  for (const Json* level = &example; level->is_array(); level = &level->front()) {
    field.shape.push_back(std::ssize(*level));
    if (level->empty()) break;
  }
  if (is_padded && !field.shape.empty()) field.shape[0] = -1;
  fields.push_back(std::move(field));
}

void Layout::add_target(const std::string& key, const Json& first_row) {
  if (key.empty()) return;
  if (first_row[key].is_array()) {
    add_numbers("labels", key, first_row[key], find(Field::Type::token_ids) >= 0);
  } else {
    fields.push_back({"labels", key, Field::Type::row_label});
  }
}

Json Layout::identity() const {
  Json all = {{"kind", kind},
              {"text", text_key},
              {"completion", completion_key},
              {"others", other_keys},
              {"vocabulary", limits.vocabulary},
              {"positions", kind == Kind::packed_text ? 0 : limits.positions},
              {"cut_at", cut_at}};
  if (kind == Kind::examples) all["encoder"] = encoder_identity;
  for (const Field& field : fields) {
    all["fields"].push_back({field.name, field.key, field.type, field.shape});
  }
  return all;
}

}  // namespace trainhost::tasks

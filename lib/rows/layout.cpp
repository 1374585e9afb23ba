#include "lib/rows/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace trainhost::rows {
namespace {

using Type = Field::Type;

constexpr size_t most_columns_with_lists = 256;

std::vector<int64_t> shape_of(const Json& value) {
  std::vector<int64_t> shape;
  for (const Json* level = &value; level->is_array(); level = &level->front()) {
    shape.push_back(std::ssize(*level));
    if (level->empty()) break;
  }
  return shape;
}

bool holds_numbers(const Json& value) {
  if (value.is_array()) return value.empty() || holds_numbers(value.front());
  return value.is_number() || value.is_boolean() || value.is_null();
}

class Chooser {
 public:
  Chooser(const Host& host, const trainhost_data_request& request, const Json& row,
          std::vector<std::string> keys)
      : host_(host),
        row_(row),
        all_keys_(keys),
        keys_(std::move(keys)),
        is_first_split_(*request.training_schema == '\0'),
        is_test_(std::string_view(request.split) == "test"),
        trained_(is_first_split_ ? Json::object() : Json::parse(request.training_schema)) {
    layout_.limits = ModelLimits::of(host);
  }

  Layout choose() {
    for (const Value& name : host_.option("ignore_columns").items()) {
      const std::string key =
          is_first_split_ ? require(name.text(), "data.ignore_columns") : take(name.text());
      layout_.other_keys.push_back(key.empty() ? name.text() : key);
    }
    if (const Value named = host_.option("text_column"); named.is_set()) {
      choose_text(require(named.text(), "data.text_column"));
    } else if (const std::string ids = take("input_ids"); !ids.empty()) {
      choose_token_rows(ids);
    } else if (has("prompt") && has("completion")) {
      choose_completions();
    } else if (has("text") && !row_[find("text")].is_number()) {
      choose_text(take("text"));
    } else if (layout_.limits.is_language_model()) {
      choose_text(only_text_key());
    } else if (std::ranges::any_of(keys_, [&](auto& key) { return row_[key].is_array(); })) {
      add_target();
      add_number_columns(false);
    } else {
      layout_.kind = Kind::table;
      return layout_;
    }
    layout_.unused = keys_;
    layout_.other_keys.insert(layout_.other_keys.end(), keys_.begin(), keys_.end());
    return layout_;
  }

 private:
  /// The key with this name, in whatever letter case, or "".
  [[nodiscard]] std::string find(const std::string& name) const {
    if (std::ranges::count(keys_, name) > 0) return name;
    const auto key = std::ranges::find(
        keys_, to_lower(name), [](const std::string& each) { return to_lower(trim(each)); });
    return key == keys_.end() ? "" : *key;
  }
  [[nodiscard]] bool has(const std::string& name) const { return !find(name).empty(); }

  std::string take(const std::string& name) {
    std::string key = find(name);
    std::erase(keys_, key);
    return key;
  }

  std::string require(const std::string& name, const char* setting) {
    if (has(name)) return take(name);
    throw InputError(fmt::format("{} names \"{}\", and the columns are {:.300}{}", setting, name,
                                 join(all_keys_), suggest(name, all_keys_)));
  }

  std::string only_text_key() {
    if (has("messages") || has("conversations")) {
      throw InputError(
          "rows of chat messages need a chat template, which is not supported. Apply "
          "it first, and write rows of \"prompt\" and \"completion\"");
    }
    std::vector<std::string> texts = keys_;
    std::erase_if(texts, [&](const std::string& key) { return !row_[key].is_string(); });
    if (texts.size() == 1 && to_lower(texts[0]) != "prompt" && to_lower(texts[0]) != "completion") {
      return take(texts[0]);
    }
    throw InputError(fmt::format(
        "a language model needs \"text\", \"prompt\" and \"completion\", or \"input_ids\", and the "
        "columns are {:.300}. Rename them, or name the one to train on in data.text_column",
        all_keys_.empty() ? "none" : join(all_keys_)));
  }

  /// Whether the rows should have a label each, which test rows may lack.
  bool wants_row_label() {
    return host_.argument("label_column").is_set() ||
           trained_.value("task", "causal_lm") != "causal_lm" ||
           trained_.contains(Json::json_pointer("/columns/labels"));
  }

  std::string take_target() {
    const Value named = host_.argument("label_column");
    if (named.is_set())
      return is_test_ ? take(named.text()) : require(named.text(), "label_column");
    return take(has("labels") ? "labels" : "label");
  }

  void add_target(const std::string& key) {
    if (key.empty()) return;
    if (row_[key].is_array()) {
      add_numbers("labels", key, layout_.find(Type::token_ids) >= 0);
    } else {
      layout_.fields.push_back({"labels", key, Type::row_label});
    }
  }
  void add_target() { add_target(take_target()); }

  void choose_text(const std::string& key) {
    layout_.text_key = key;
    layout_.fields.push_back({"input_ids", "", Type::token_ids});
    // A language model learns the text and not its label, as in run_clm.py.
    const bool is_labelled =
        !layout_.limits.is_language_model() && (wants_row_label() || has("label") || has("labels"));
    layout_.kind = is_labelled ? Kind::labelled_text : Kind::packed_text;
    if (!is_labelled) return;
    read_block_size();
    add_target();
  }

  void choose_completions() {
    layout_.kind = Kind::completions;
    layout_.text_key = take("prompt");
    layout_.completion_key = take("completion");
    layout_.fields = {{"input_ids", "", Type::token_ids}, {"labels", "", Type::token_labels}};
    read_block_size();
  }

  void read_block_size() {
    if (const Value size = host_.argument("block_size"); size.is_set()) {
      layout_.cut_at = size.integer();
    }
  }

  void choose_token_rows(const std::string& ids) {
    layout_.fields.push_back({"input_ids", ids, Type::token_ids});
    if (const std::string mask = take("attention_mask"); !mask.empty()) {
      layout_.fields.push_back({"attention_mask", mask, Type::token_mask});
    }
    const bool is_language_model = layout_.limits.is_language_model();
    if (is_language_model && !host_.argument("label_column").is_set() && has("label") &&
        !row_[find("label")].is_array()) {
      layout_.other_keys.push_back(take("label"));
    }
    const std::string target = take_target();
    const auto has_one_for_each_token = [&](const Json& labels) {
      return labels.is_array() && labels.size() == row_[ids].size() &&
             std::ranges::all_of(labels, &Json::is_number_integer);
    };
    if (is_language_model ||
        (target.empty() ? !wants_row_label() : has_one_for_each_token(row_[target]))) {
      layout_.fields.push_back({"labels", target.empty() ? "labels" : target, Type::token_labels});
    } else {
      add_target(target);
    }
    if (!is_language_model) add_number_columns(true);
  }

  void add_numbers(const std::string& name, const std::string& key, bool is_padded) {
    Field field{name, key, Type::numbers, shape_of(row_[key])};
    if (is_padded && !field.shape.empty()) field.shape[0] = -1;
    layout_.fields.push_back(std::move(field));
  }

  /// Lists beside input_ids are padded as it is; elsewhere a short list is more likely a mistake.
  void add_number_columns(bool pads_all) {
    for (const Value& name : host_.option("padded_columns").items()) {
      if (name.text() == "labels" && !has("labels")) {
        for (Field& field : layout_.fields) {
          if (field.name == "labels" && !field.shape.empty()) field.shape[0] = -1;
        }
        continue;
      }
      const std::string key = require(name.text(), "data.padded_columns");
      add_numbers(key, key, true);
    }
    for (const std::string& key : std::vector(keys_)) {
      if (holds_numbers(row_[key])) add_numbers(key, take(key), pads_all);
    }
    if (layout_.fields.empty()) {
      throw InputError(fmt::format("none of the columns {:.300} holds numbers", join(all_keys_)));
    }
    if (layout_.fields.size() > most_columns_with_lists) {
      throw InputError(
          fmt::format("rows with lists may have {} columns at most. Join the single "
                      "numbers into one list",
                      most_columns_with_lists));
    }
  }

  Host host_;
  const Json& row_;
  std::vector<std::string> all_keys_;
  std::vector<std::string> keys_;  ///< those not yet given a part
  bool is_first_split_;
  bool is_test_;
  Json trained_;  ///< the training data's schema, once it is known
  Layout layout_;
};

}  // namespace

int Layout::find(Field::Type type) const {
  const auto field = std::ranges::find(fields, type, &Field::type);
  return field == fields.end() ? -1 : static_cast<int>(field - fields.begin());
}

Json Layout::identity() const {
  Json all = {{"kind", kind},
              {"text", text_key},
              {"completion", completion_key},
              {"others", other_keys},
              {"vocabulary", limits.vocabulary},
              {"positions", kind == Kind::packed_text ? 0 : limits.positions},
              {"cut_at", cut_at}};
  for (const Field& field : fields) {
    all["fields"].push_back({field.name, field.key, field.type, field.shape});
  }
  return all;
}

Layout choose_layout(const Host& host, const trainhost_data_request& request, const Json& first_row,
                     std::vector<std::string> keys) {
  return Chooser(host, request, first_row, std::move(keys)).choose();
}

std::vector<trainhost_option> layout_options() {
  return {option("text_column", TRAINHOST_TYPE_STRING, nullptr,
                 "The column to tokenize, if it is not \"text\""),
          option("ignore_columns", TRAINHOST_TYPE_LIST, nullptr, "Columns to leave out"),
          option("padded_columns", TRAINHOST_TYPE_LIST, nullptr,
                 "Columns of lists that differ in length, in rows without input_ids")};
}

}  // namespace trainhost::rows

// What a file's rows are, as its first row and the run's settings show, and what is kept of them.
#pragma once

#include <cstdint>
#include <string>
#include <trainhost/data.hpp>
#include <vector>

#include "base/json.hpp"
#include "lib/tables/model_limits.hpp"

namespace trainhost::rows {

inline constexpr int32_t ignored_label = -100;

enum class Kind : uint8_t {
  packed_text,    ///< text, to be cut into blocks
  completions,    ///< a prompt and its completion
  labelled_text,  ///< text with a class or a number
  columns,        ///< input_ids or other lists, with whatever accompanies them
  table           ///< single numbers only
};

/// One stored column.
struct Field {
  enum class Type : uint8_t {
    token_ids,     ///< int32
    token_labels,  ///< int32; none in a row whose labels are its ids
    token_mask,    ///< int32
    numbers,       ///< float64, which holds whole numbers too
    row_label,     ///< the place as int64, then the label as JSON
    line           ///< int64
  };

  std::string name;  ///< in a batch
  std::string key;   ///< in the file; "" if it is not taken from there
  Type type = Type::numbers;
  std::vector<int64_t>
      shape;  ///< of numbers: as in the first row, with -1 for a length that varies

  [[nodiscard]] bool is_padded() const { return !shape.empty() && shape[0] < 0; }
};

struct Layout {
  Kind kind = Kind::columns;
  std::string text_key;  ///< of the text, or the prompt
  std::string completion_key;
  std::vector<Field> fields;            ///< input_ids is the first, where there is one
  std::vector<std::string> other_keys;  ///< which rows may have, and which are not read
  std::vector<std::string> unused;      ///< those of them that the user should hear about
  ModelLimits limits;
  int64_t cut_at = 0;  ///< the block_size of rows that are tokenized and not packed

  [[nodiscard]] bool tokenizes() const { return !text_key.empty(); }
  /// The field's index, or -1.
  [[nodiscard]] int find(Field::Type type) const;
  /// All that decides what is stored.
  [[nodiscard]] Json identity() const;
};

/// `keys` are those of `first_row`, in the file's order. Throws an InputError with the cause alone.
Layout choose_layout(const Host& host, const trainhost_data_request& request, const Json& first_row,
                     std::vector<std::string> keys);

/// The options that choose_layout reads.
std::vector<trainhost_option> layout_options();

}  // namespace trainhost::rows

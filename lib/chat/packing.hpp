// Which examples share a row, as TRL's pack_dataset decides it.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace trainhost::chat {

/// Some tokens of one example.
struct Piece {
  int64_t example = 0;
  int64_t first = 0, count = 0;
};

using Bin = std::vector<Piece>;

/// The examples that are packed together, which is the batch size of datasets' map().
inline constexpr size_t examples_in_a_group = 1000;

/// `strategy` is bfd, bfd_split or wrapped, and each piece is a whole example.
std::vector<Bin> pack(std::span<const Piece> examples, int64_t max_length,
                      std::string_view strategy);

}  // namespace trainhost::chat

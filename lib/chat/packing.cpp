#include "lib/chat/packing.hpp"

#include <algorithm>
#include <map>

namespace trainhost::chat {
namespace {

/// From the longest down, each goes where it leaves the least room.
std::vector<Bin> best_fit_decreasing(std::vector<Piece> pieces, int64_t max_length) {
  std::ranges::stable_sort(pieces, std::greater(), &Piece::count);
  std::vector<Bin> bins;
  std::multimap<int64_t, size_t> by_room;  // equal ones in the order in which they came
  for (const Piece& piece : pieces) {
    auto fit = by_room.lower_bound(piece.count);
    if (fit == by_room.end()) {
      fit = by_room.emplace(max_length, bins.size());
      bins.emplace_back();
    }
    const auto [room, bin] = *fit;
    by_room.erase(fit);
    bins[bin].push_back(piece);
    by_room.emplace(room - piece.count, bin);
  }
  return bins;
}

std::vector<Bin> wrapped(std::span<const Piece> examples, int64_t max_length) {
  std::vector<Bin> bins;
  int64_t room = 0;
  for (const Piece& example : examples) {
    for (int64_t first = 0, count = 0; first < example.count; first += count, room -= count) {
      if (room == 0) {
        bins.emplace_back();
        room = max_length;
      }
      count = std::min(room, example.count - first);
      bins.back().push_back({example.example, first, count});
    }
  }
  return bins;
}

}  // namespace

std::vector<Bin> pack(std::span<const Piece> examples, int64_t max_length,
                      std::string_view strategy) {
  if (strategy == "wrapped") return wrapped(examples, max_length);
  std::vector<Piece> pieces;
  for (const Piece& example : examples) {
    const int64_t end =
        strategy == "bfd_split" ? example.count : std::min(example.count, max_length);
    for (int64_t first = 0; first < end; first += max_length)
      pieces.push_back({example.example, first, std::min(max_length, end - first)});
  }
  return best_fit_decreasing(std::move(pieces), max_length);
}

}  // namespace trainhost::chat

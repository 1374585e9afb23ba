#include "lib/rows/lines.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::rows {

LineReader::LineReader(const std::string& path, bool takes_zeros)
    : path_(path), takes_zeros_(takes_zeros), file_(path) {
  read_more();
  utf16_ = Utf16Decoder::for_start(pending_, path_);
  if (utf16_) pending_ = utf16_->decode(pending_);
  if (pending_.starts_with(byte_order_mark)) pending_.erase(0, byte_order_mark.size());
}

std::optional<Lines> LineReader::next() {
  size_t cut = 0;
  for (size_t searched = 0; cut == 0;) {
    // A \r at the very end may be half of a \r\n.
    const size_t settled = pending_.size() - (pending_.ends_with('\r') ? 1 : 0);
    const size_t last =
        std::string_view(pending_).substr(searched, settled - searched).find_last_of("\r\n");
    if (last != std::string::npos) {
      cut = searched + last + 1;
    } else if (searched = settled; !read_more()) {
      if (pending_.empty()) return std::nullopt;
      cut = pending_.size();
    }
  }
  Lines lines{std::exchange(pending_, pending_.substr(cut)), line_number_};
  lines.text.resize(cut);
  unify_line_ends(lines.text);
  check(lines);
  line_number_ += std::ranges::count(lines.text, '\n');
  return lines;
}

void LineReader::refuse_long_line(int64_t number) const {
  throw input_error("{}, line {}: a line may have 1 GiB at most. Save it with line breaks", path_,
                    number);
}

void LineReader::refuse_if_too_long() const {
  int64_t number = 1;
  size_t length = 0;  // of the pieces in a row that have no line end
  ByteReader ahead(path_);
  for (std::string piece; ahead.append_to(piece); piece.clear()) {
    const bool ends_a_line = piece.find('\n') != piece.npos || piece.find('\r') != piece.npos;
    if (ends_a_line) number += std::ranges::count(piece, '\n');
    length = ends_a_line ? 0 : length + piece.size();
    if (length > max_line_bytes) refuse_long_line(std::max(number, line_number_));
  }
}

bool LineReader::read_more() {
  const size_t before = pending_.size();
  if (before > max_unmeasured_bytes && !std::exchange(is_measured_, true)) refuse_if_too_long();
  if (before > max_line_bytes) refuse_long_line(line_number_);
  if (!utf16_) return file_.append_to(pending_);
  std::string piece;
  if (!file_.append_to(piece)) utf16_->finish();
  pending_ += utf16_->decode(piece);
  return !piece.empty();
}

void LineReader::check(const Lines& lines) const {
  const size_t at = std::min(find_invalid_utf8(lines.text),
                             takes_zeros_ ? std::string::npos : lines.text.find('\0'));
  if (at == std::string::npos) return;
  const auto breaks = std::ranges::count(std::string_view(lines.text).substr(0, at), '\n');
  throw input_error("{}, line {}: the byte 0x{:02X} is not UTF-8 text. Save the file as UTF-8",
                    path_, lines.first_number + breaks, static_cast<uint8_t>(lines.text[at]));
}

}  // namespace trainhost::rows

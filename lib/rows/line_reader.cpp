#include "lib/rows/line_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <trainhost/cpp/error.hpp>
#include <utility>

#include "base/text.hpp"

namespace trainhost::rows {

void unify_line_ends(std::string& text) {
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

LineReader::LineReader(const std::string& path) : path_(path), file_(path) {
  read_more();
  decode_start();
}

void LineReader::refuse_long_line(int64_t number) const {
  throw InputError(fmt::format(
      "{}, line {}: a line, or a whole file in UTF-16, may have 1 GiB at most. Save it as UTF-8 "
      "with line breaks",
      path_, number));
}

void LineReader::refuse_if_too_long() const {
  if (is_utf16_) {
    if (unpacked_size(path_, max_line_bytes + 1) > max_line_bytes) refuse_long_line(1);
    return;
  }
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
  if (decoded_offset_ < decoded_.size()) {
    pending_.append(decoded_, decoded_offset_, read_piece_bytes);
    decoded_offset_ += read_piece_bytes;
    return true;
  }
  return file_.append_to(pending_);
}

void LineReader::decode_start() {
  if (pending_.starts_with("\xEF\xBB\xBF")) pending_.erase(0, 3);
  is_utf16_ = pending_.starts_with("\xFF\xFE") || pending_.starts_with("\xFE\xFF") ||
              (pending_.size() >= 2 && (pending_[0] == '\0') != (pending_[1] == '\0'));
  if (!is_utf16_) return;
  while (read_more()) {
  }
  decoded_ = decode_text(std::exchange(pending_, {}), path_);
}

void LineReader::check(const Lines& lines) const {
  const size_t at = std::min(find_invalid_utf8(lines.text), lines.text.find('\0'));
  if (at == std::string::npos) return;
  const auto breaks = std::ranges::count(std::string_view(lines.text).substr(0, at), '\n');
  throw InputError(
      fmt::format("{}, line {}: the byte 0x{:02X} is not UTF-8 text. Save the file as "
                  "UTF-8",
                  path_, lines.first_number + breaks, static_cast<uint8_t>(lines.text[at])));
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

}  // namespace trainhost::rows

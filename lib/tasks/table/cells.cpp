#include "lib/tasks/table/cells.hpp"

#include <array>
#include <cstring>
#include <unordered_map>

#include "lib/tasks/common/cell_lists.hpp"

namespace trainhost::tasks {
namespace {

constexpr size_t block_cells = 1 << 18, least_block_rows = 64;
/// For all columns together. Names and ids, which do not recur, must not fill the memory.
constexpr size_t most_shared_texts = 1 << 17;

/// As a spreadsheet saves a cell that is formatted as money or as a share.
std::string_view without_unit(std::string_view text) {
  for (const std::string_view unit : {"$", "€", "£", "¥", "%"}) {
    if (text.starts_with(unit)) return rows::without_padding(text.substr(unit.size()));
    if (text.ends_with(unit))
      return rows::without_padding(text.substr(0, text.size() - unit.size()));
  }
  return {};
}

}  // namespace

Cells::Cells(const Request& request, const rows::FileInfo& file, std::vector<size_t> positions,
             rows::NumberReader& numbers)
    : file_(file),
      positions_(std::move(positions)),
      numbers_(numbers),
      takes_units_(request.trained.table_format >= 3),
      block_rows_(std::max(least_block_rows, block_cells / columns())),
      blocks_(request.cache_folder(), table_bytes_in_memory),
      texts_(blocks_),
      offsets_(columns()) {
  Json gaps = request.setting("data.missing_values");
  if (gaps.is_null()) gaps = request.trained.extra.value("missing_values", Json());
  for (const Json& gap : gaps) {
    gap_texts_.insert(as_text(gap));
    if (const auto number = rows::parse_number<double>(as_text(gap));
        number && !std::isnan(*number))
      gap_numbers_.insert(*number);
  }
}

void Cells::add(std::string_view text, int64_t row) {
  text = rows::without_padding(text);
  const rows::Spot spot{row, positions_[next_column()]};
  if (const std::optional<double> value = numbers_.read(text, spot)) return add_number(*value, row);
  if (const std::optional<bool> flag = rows::read_flag(text)) return add_number(*flag ? 1 : 0, row);
  if (const std::string_view amount = takes_units_ ? without_unit(text) : ""; !amount.empty()) {
    if (const std::optional<double> value = numbers_.read(amount, spot))
      return add_number(text.ends_with('%') ? *value / 100 : *value, row);
    if (rows::looks_like_number(amount)) text = amount;  // so that the error names its groups
  }
  add_text(text, row);
}

void Cells::add_value(const Json& value, int64_t row) {
  if (value.is_string()) return add(value.get_ref<const std::string&>(), row);
  if (value.is_boolean()) return add_number(value.get<bool>() ? 1 : 0, row);
  if (value.is_number() && std::isfinite(value.get<float>())) return add_number(value, row);
  if (value.is_null() || value.is_number())
    return add_text(value.is_null() ? "" : as_text(value), row);
  const size_t column = next_column();
  file_.refuse({row, positions_[column]},
               "{} has {:.40} where a single value should be. Correct it, or name the column in "
               "data.ignore_columns",
               quote(name(column)), dump_json(value));
}

void Cells::add_number(double value, int64_t row) {
  if (!gap_numbers_.empty() && gap_numbers_.contains(value)) return add_text("", row);
  add_cell({value});
}

void Cells::add_text(std::string_view text, int64_t row) {
  TextMap<size_t>& offsets = offsets_[next_column()];
  if (const auto known = offsets.find(text); known != offsets.end())
    return add_cell(Cell::of_text(known->second));
  if (offsets.size() <= most_shared_texts / columns()) offsets.emplace(text, texts_.size());
  add_cell(Cell::of_text(texts_.size()));
  const TextHead head{row, text.size()};
  texts_.append({reinterpret_cast<const char*>(&head), sizeof head});
  texts_.append(text);
}

void Cells::add_cell(Cell cell) {
  block_.push_back(cell);
  if (block_.size() == block_rows_ * columns()) store_block();
}

void Cells::store_block() {
  std::vector<Cell> part(block_.size() / columns());
  for (size_t column = 0; column < columns(); ++column) {
    for (size_t row = 0; row < part.size(); ++row) part[row] = block_[row * columns() + column];
    blocks_.append({reinterpret_cast<const char*>(part.data()), part.size() * sizeof(Cell)});
  }
  block_.clear();
}

CellText Cells::read_text(size_t offset) const {
  // Most texts are short, and then one call to the system reads all.
  std::array<char, 128> start{};
  texts_.read(offset, std::span(start).first(std::min(start.size(), texts_.size() - offset)));
  TextHead head{};
  std::memcpy(&head, start.data(), sizeof head);
  const size_t known = std::min(head.size, start.size() - sizeof head);
  CellText found{std::string(&start[sizeof head], known), head.row};
  found.text.resize(head.size);
  texts_.read(offset + start.size(), std::span(found.text).subspan(known));
  found.is_gap = rows::is_missing(found.text) || gap_texts_.contains(found.text);
  return found;
}

CellColumn Cells::column(size_t index, size_t first_row, size_t count) const {
  CellColumn part{file_, positions_[index], std::vector<Cell>(count)};
  for (size_t done = 0, length = 0; done < count; done += length) {
    const size_t within = (first_row + done) % block_rows_, start = first_row + done - within;
    const size_t height = std::min(block_rows_, rows() - start);
    length = std::min(height - within, count - done);
    blocks_.read((start * columns() + index * height + within) * sizeof(Cell),
                 {reinterpret_cast<char*>(&part.cells[done]), length * sizeof(Cell)});
  }
  TextMap<size_t> by_text;
  std::unordered_map<size_t, size_t> by_offset;
  for (Cell& cell : part.cells) {
    if (cell.is_number()) continue;
    if (const auto known = by_offset.find(cell.text_index()); known != by_offset.end()) {
      cell = Cell::of_text(known->second);
      continue;
    }
    CellText text = read_text(cell.text_index());
    if (offsets_[index].contains(text.text)) by_offset[cell.text_index()] = part.texts.size();
    const auto [entry, is_new] = by_text.try_emplace(text.text, part.texts.size());
    if (is_new) part.texts.push_back(std::move(text));
    cell = Cell::of_text(entry->second);
  }
  return part;
}

}  // namespace trainhost::tasks

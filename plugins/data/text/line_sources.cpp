#include "plugins/data/text/line_sources.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.hpp"
#include "lib/rows/compressed.hpp"
#include "lib/rows/lines.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::rows {
namespace {

/// `visit` gets each line with its \n, and its number.
template <class Visit>
void for_each_line(const Lines& lines, const Visit& visit) {
  int64_t number = lines.first_number;
  for (std::string_view rest = lines.text; !rest.empty(); ++number) {
    const size_t size = std::min(rest.find('\n'), rest.size() - 1) + 1;
    visit(rest.substr(0, size), number);
    rest.remove_prefix(size);
  }
}

class TextLines : public RowSource {
 public:
  TextLines(const std::string& path, bool keep_linebreaks)
      : reader_(path), keep_linebreaks_(keep_linebreaks) {
    info_ = {.path = path, .columns = {"text"}};
  }

  Chunk next() override {
    std::optional<Lines> read = reader_.next();
    if (!read) return {};
    return [lines = std::move(*read), keep = keep_linebreaks_](const RowVisitor& visit) {
      Json row = {{"text", ""}};
      auto& text = row["text"].get_ref<std::string&>();
      for_each_line(lines, [&](std::string_view line, int64_t number) {
        text = keep || !line.ends_with('\n') ? line : line.substr(0, line.size() - 1);
        visit({number, &row});
      });
    };
  }
  [[nodiscard]] uint64_t bytes_read() const override { return reader_.bytes_read(); }

 private:
  LineReader reader_;
  bool keep_linebreaks_;
};

/// A parsed object sorts its keys, so their order is taken from the text.
std::vector<std::string> first_keys(std::string_view text, int depth_of_keys) {
  std::vector<std::string> keys;
  bool is_first = true;
  const auto note = [&](int depth, Json::parse_event_t event, const Json& part) {
    if (is_first && event == Json::parse_event_t::key && depth == depth_of_keys) {
      keys.push_back(part.get<std::string>());
    }
    if (event == Json::parse_event_t::object_end && depth == depth_of_keys - 1) is_first = false;
    return is_first && depth <= depth_of_keys;
  };
  const Json discarded = Json::parse(text, note, false);
  return keys;
}

void require_object(const Json& row, const std::string& path, const char* unit, int64_t place) {
  if (row.is_object()) return;
  throw input_error(R"({}, {} {}: {:.40} is not an object. Write each row like )"
                    R"({{"text": "..."}} or {{"input_ids": [1, 2, 3]}})",
                    path, unit, place, dump_json(row));
}

Json parse_line(std::string_view line, const std::string& path, int64_t number) {
  try {
    Json row = parse_json(line.substr(0, line.find('\n')), path, number);
    require_object(row, path, "line", number);
    return row;
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    if (trim(line) == "{") {
      throw input_error(
          "{}, line {}: the row goes on past its line. Write each row on one line, as `jq -c .` "
          "does",
          path, number);
    }
    const bool has_nan = line.find("NaN") != line.npos || line.find("Infinity") != line.npos;
    if (has_nan && message.find("invalid literal") != message.npos) {
      throw input_error("{}; nor NaN or Infinity, which Python writes", message);
    }
    if (message.starts_with(path + ", line")) throw;
    throw input_error("{}, line {}{}", path, number, message.substr(path.size()));
  }
}

class JsonRows : public RowSource {
 public:
  explicit JsonRows(const std::string& path) : reader_(path) { info_.path = path; }

  Chunk next() override {
    std::optional<Lines> read = reader_.next();
    if (!read) return {};
    if (const std::string_view start = trim(read->text); !has_begun_ && !start.empty()) {
      has_begun_ = true;
      const std::string_view after = trim(start.substr(1));
      if (start[0] == '[' && (after.empty() || after[0] == '{' || after[0] == ']')) {
        return whole_list(std::move(*read));
      }
      info_.columns = first_keys(start.substr(0, start.find('\n')), 1);
    }
    return [lines = std::move(*read), path = info_.path](const RowVisitor& visit) {
      for_each_line(lines, [&](std::string_view line, int64_t number) {
        if (trim(line).empty()) return;
        const Json row = parse_line(line, path, number);
        visit({number, &row, {}, [line] { return nlohmann::ordered_json::parse(line); }});
      });
    };
  }
  [[nodiscard]] uint64_t bytes_read() const override { return reader_.bytes_read(); }

 private:
  Chunk whole_list(Lines all) {
    bool is_measured = false;
    while (const std::optional<Lines> more = reader_.next()) {
      all.text += more->text;
      const bool measures =
          all.text.size() > max_unmeasured_bytes && !std::exchange(is_measured, true);
      if (all.text.size() > max_json_file_bytes ||
          (measures && unpacked_size(info_.path, max_json_file_bytes + 1) > max_json_file_bytes)) {
        throw input_error("{} is one JSON list of more than 1 GiB. Write it as JSON Lines instead",
                          info_.path);
      }
    }
    info_.unit = "row";
    info_.numbers_lines = false;
    const auto list =
        std::make_shared<const Json>(parse_json(all.text, info_.path, all.first_number));
    info_.columns = first_keys(all.text, 2);
    const auto text = std::make_shared<const std::string>(std::move(all.text));
    return [list, text, path = info_.path](const RowVisitor& visit) {
      int64_t number = 0;
      nlohmann::ordered_json ordered;
      const auto in_order = [&] {
        if (ordered.is_null()) ordered = nlohmann::ordered_json::parse(*text);
        return ordered[number - 1];
      };
      for (const Json& row : *list) {
        require_object(row, path, "row", ++number);
        visit({number, &row, {}, std::cref(in_order)});
      }
    };
  }

  LineReader reader_;
  bool has_begun_ = false;
};

}  // namespace

std::unique_ptr<RowSource> open_text_lines(const std::string& path, bool keep_linebreaks) {
  return std::make_unique<TextLines>(path, keep_linebreaks);
}

std::unique_ptr<RowSource> open_json_rows(const std::string& path) {
  return std::make_unique<JsonRows>(path);
}

}  // namespace trainhost::rows

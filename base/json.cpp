#include "base/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <trainhost/cpp/error.hpp>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"

namespace trainhost {
namespace {

/// Builds the document as the library's own parser would, but sees depth and repeated keys. The
/// library's parser callback would too, but takes quadratic time on a long list of objects.
class Builder {
 public:
  Builder(std::string_view text, std::string_view origin, size_t first_line)
      : text_(text), origin_(origin), first_line_(first_line) {}

  Json take() { return std::move(root_); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& value) { return add(std::move(value)); }
  bool start_object(size_t /*size*/) { return open(Json::object()); }
  bool start_array(size_t /*size*/) { return open(Json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const auto [member, is_new] = open_.back()->emplace(name, nullptr);
    if (!is_new) {
      refuse(text_.rfind('"' + name + '"'),
             fmt::format("the key \"{}\" is given twice. Keep one of them", name));
    }
    member_ = &*member;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) {
    std::string cause = error.what();
    cause.erase(0, cause.find("] ") + 2);
    if (const size_t dash = cause.find(" - "); dash != std::string::npos) cause.erase(0, dash + 3);
    // The quoted input could be part of a secret.
    cause = cause.substr(0, cause.find("; last read"));
    refuse(position == 0 ? 0 : position - 1,
           fmt::format("not valid JSON: {}. JSON takes double quotes, and no comments or trailing "
                       "commas",
                       cause));
  }

 private:
  [[noreturn]] void refuse(size_t offset, std::string_view cause) const {
    if (offset == std::string_view::npos) throw InputError(fmt::format("{}: {}", origin_, cause));
    const std::string_view before = text_.substr(0, offset);
    throw InputError(fmt::format("{}, line {}, column {}: {}", origin_,
                                 first_line_ + std::ranges::count(before, '\n'),
                                 before.size() - before.rfind('\n'), cause));
  }

  Json* place(Json value) {
    if (open_.empty()) return &(root_ = std::move(value));
    if (open_.back()->is_array()) return &open_.back()->emplace_back(std::move(value));
    return &(*member_ = std::move(value));
  }
  bool add(Json value) { return place(std::move(value)) != nullptr; }
  bool open(Json container) {
    if (open_.size() == max_json_depth) {
      refuse(std::string_view::npos,
             fmt::format("it is nested more than {} levels deep. Flatten it", max_json_depth));
    }
    open_.push_back(place(std::move(container)));
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  std::string_view origin_;
  size_t first_line_;
  Json root_;
  std::vector<Json*> open_;
  Json* member_ = nullptr;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view origin, size_t first_line) {
  Builder builder(text, origin, first_line);
  Json::sax_parse(text.begin(), text.end(), &builder);
  return builder.take();
}

Json read_json_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  if (file.bytes().size() > max_json_file_bytes) {
    throw InputError(
        fmt::format("{} is larger than the 1 GiB that a JSON document may have. Check "
                    "that it is the right file",
                    path.string()));
  }
  return parse_json(decode_text(file.bytes(), path.string()), path.string());
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json json_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

double number_from_json(const Json& value) {
  if (value == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (value == "Infinity") return std::numeric_limits<double>::infinity();
  if (value == "-Infinity") return -std::numeric_limits<double>::infinity();
  return value.get<double>();
}

}  // namespace trainhost

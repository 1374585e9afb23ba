// The host's side of ext/media.h.
#pragma once

#include <trainhost/ext/media.h>

#include <deque>
#include <string>
#include <vector>

namespace trainhost {

/// A checked copy of a plugin's text, image or table.
class Media {
 public:
  Media(const trainhost_media& given, const void* author);
  Media(const Media&) = delete;
  Media& operator=(const Media&) = delete;

  [[nodiscard]] const trainhost_media& view() const { return view_; }
  [[nodiscard]] std::string_view name() const { return view_.name; }
  /// The instance that added it.
  [[nodiscard]] const void* author() const { return author_; }

 private:
  void count(double bytes);
  const char* copy(const char* text);
  void copy(const trainhost_image& image);
  void copy(const trainhost_table& table);

  const void* author_;
  double bytes_ = 0;  ///< a double, so that no product of sizes overflows
  trainhost_media view_{};
  trainhost_image image_{};
  trainhost_table table_{};
  std::deque<std::string> texts_;
  std::vector<uint8_t> pixels_;
  std::vector<const char*> column_names_, cells_;
  std::vector<double> numbers_;
};

extern const trainhost_media_ext media_table;

}  // namespace trainhost

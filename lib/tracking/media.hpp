// Text, images and tables in the forms that the loggers store.
#pragma once

#include <trainhost/ext/media.h>

#include <optional>
#include <string>
#include <string_view>
#include <trainhost/plugin.hpp>
#include <vector>

#include "lib/tracking/metrics.hpp"

namespace trainhost {

/// A logger's way to the media of its log events.
class MediaReader {
 public:
  explicit MediaReader(Host host) : host_(host) {}

  /// Those of known kinds, valid until the handler returns. None on a host without the extension.
  std::vector<const trainhost_media*> items();

 private:
  Host host_;
  std::optional<const trainhost_media_ext*> table_;  ///< looked up once
};

/// Whether the event has a number beside those that the host adds to every record.
bool has_own_numbers(const Event& event);

std::string encode_png(const trainhost_image& image);

/// {"columns": [...], "data": [[...], ...]}, which W&B and MLflow both read. A number is as
/// json_number gives it, and a whole one has no fraction.
OrderedJson table_json(const trainhost_table& table);

/// Text as the content of an HTML element.
std::string escape_html(std::string_view text);

/// A name as part of a file's name: ASCII letters, digits, "-" and "_", and no more than 100. Two
/// names may give the same.
std::string file_stem(std::string_view name);

/// Eight hex digits that tell contents or names apart in a file's name.
std::string short_hash(std::string_view bytes);

}  // namespace trainhost

#include "lib/tracking/media.hpp"

#include <crc32c/crc32c.h>
#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

namespace trainhost {

std::vector<const trainhost_media*> MediaReader::items() {
  if (!table_) table_ = host_.find_extension<trainhost_media_ext>(TRAINHOST_EXT_MEDIA);
  std::vector<const trainhost_media*> items;
  if (*table_ == nullptr) return items;
  for (uint64_t i = 0; const trainhost_media* item = (*table_)->item(host_.raw(), i); ++i) {
    if (item->kind <= TRAINHOST_MEDIA_TABLE) items.push_back(item);
  }
  return items;
}

bool has_own_numbers(const Event& event) {
  return std::ranges::any_of(event.metrics(), [](const trainhost_metric* metric) {
    const std::string_view name = metric->name;
    return metric->kind < TRAINHOST_METRIC_HISTOGRAM && name != "epoch" &&
           name != "num_input_tokens_seen";
  });
}

std::string encode_png(const trainhost_image& image) {
  png_image png{.version = PNG_IMAGE_VERSION, .width = image.width, .height = image.height};
  png.format = image.channels == 1   ? PNG_FORMAT_GRAY
               : image.channels == 3 ? PNG_FORMAT_RGB
                                     : PNG_FORMAT_RGBA;
  png.flags = PNG_IMAGE_FLAG_FAST;  // training waits for this
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels, 0, nullptr) == 0) {
    throw Error(fmt::format("an image of {} by {} pixels cannot be written as PNG: {}", image.width,
                            image.height, png.message));
  }
  bytes.resize(size);
  return bytes;
}

OrderedJson table_json(const trainhost_table& table) {
  OrderedJson rows = OrderedJson::array();
  for (uint64_t i = 0; i < table.row_count * table.column_count; ++i) {
    if (i % table.column_count == 0) rows.push_back(OrderedJson::array());
    rows.back().push_back(table.texts[i] != nullptr ? OrderedJson(table.texts[i])
                                                    : plain_number(table.numbers[i]));
  }
  const std::vector<std::string> columns(table.column_names,
                                         table.column_names + table.column_count);
  return {{"columns", columns}, {"data", std::move(rows)}};
}

std::string escape_html(std::string_view text) {
  std::string html(text);
  boost::replace_all(html, "&", "&amp;");
  boost::replace_all(html, "<", "&lt;");
  boost::replace_all(html, ">", "&gt;");
  return html;
}

std::string file_stem(std::string_view name) {
  std::string stem(name.substr(0, 100));
  std::ranges::replace_if(
      stem,
      [](unsigned char byte) { return byte >= 0x80 || (std::isalnum(byte) == 0 && byte != '-'); },
      '_');
  return stem;
}

std::string short_hash(std::string_view bytes) {
  return fmt::format("{:08x}", crc32c::Crc32c(bytes.data(), bytes.size()));
}

}  // namespace trainhost

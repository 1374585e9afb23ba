#include "host/plugins/media.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/text.hpp"
#include "host/plugins/host_table.hpp"

namespace trainhost {

Media::Media(const trainhost_media& given, const void* author) : author_(author) {
  if (!TRAINHOST_HAS(trainhost_media, &given, table)) throw Error("set struct_size first");
  view_ = {TRAINHOST_MEDIA_STRUCT_SIZE, given.kind,
           texts_.emplace_back(required(given.name)).c_str(), ""};
  switch (given.kind) {
    case TRAINHOST_MEDIA_TEXT: view_.text = copy(given.text); break;
    case TRAINHOST_MEDIA_IMAGE: copy(*required(given.image)); break;
    case TRAINHOST_MEDIA_TABLE: copy(*required(given.table)); break;
    default: throw Error(fmt::format("{} is no kind of media", given.kind));
  }
}

void Media::count(double bytes) {
  bytes_ += bytes;
  if (bytes_ <= TRAINHOST_MEDIA_MAX_BYTES) return;
  throw Error(fmt::format("{} is larger than {} MiB. Log less of it", name(),
                          TRAINHOST_MEDIA_MAX_BYTES >> 20));
}

const char* Media::copy(const char* text) {
  count(std::strlen(required(text)));
  if (const size_t place = find_invalid_utf8(text); place != std::string::npos)
    throw Error(fmt::format("{} has a text that is not UTF-8 at byte {}", name(), place));
  return texts_.emplace_back(text).c_str();
}

void Media::copy(const trainhost_image& image) {
  if (!TRAINHOST_HAS(trainhost_image, &image, pixels) || image.width == 0 || image.height == 0 ||
      (image.channels != 1 && image.channels != 3 && image.channels != 4)) {
    throw Error("an image needs its struct_size, a width and a height, and 1, 3 or 4 channels");
  }
  count(static_cast<double>(image.width) * image.height * image.channels);
  pixels_.assign(required(image.pixels), image.pixels + static_cast<size_t>(bytes_));
  image_ = {TRAINHOST_IMAGE_STRUCT_SIZE, image.channels, image.width, image.height, pixels_.data()};
  view_.image = &image_;
}

void Media::copy(const trainhost_table& table) {
  if (!TRAINHOST_HAS(trainhost_table, &table, numbers) || table.column_count == 0)
    throw Error("a table needs its struct_size and a column");
  count((static_cast<double>(table.row_count) + 1) * table.column_count * sizeof(double));
  for (uint32_t i = 0; i < table.column_count; ++i)
    column_names_.push_back(copy(required(table.column_names)[i]));
  for (uint64_t i = 0; i < table.row_count * table.column_count; ++i) {
    const bool is_text = table.texts != nullptr && table.texts[i] != nullptr;
    cells_.push_back(is_text ? copy(table.texts[i]) : nullptr);
    numbers_.push_back(is_text ? NAN : required(table.numbers)[i]);
  }
  table_ = {TRAINHOST_TABLE_STRUCT_SIZE, table.column_count, table.row_count,
            column_names_.data(),        cells_.data(),      numbers_.data()};
  view_.table = &table_;
}

const trainhost_media_ext media_table{
    .struct_size = TRAINHOST_MEDIA_EXT_STRUCT_SIZE,
    .add =
        [](const trainhost_host* host, const trainhost_media* media) noexcept {
          return serve(host, "adding media", [&](Instance& caller) {
            auto copy = std::make_shared<const Media>(*required(media), &caller);
            check_may_log(caller, copy->name(), true);
            caller.context().metrics.added.add(std::move(copy));
          });
        },
    .item =
        [](const trainhost_host* host, uint64_t index) noexcept {
          const trainhost_media* item = nullptr;
          serve(host, "reading media", [&](Instance& caller) {
            const HostContext& context = caller.context();
            if (context.event == TRAINHOST_EVENT_LOG && index < context.metrics.logged_media.size())
              item = &context.metrics.logged_media[index]->view();
          });
          return item;
        }};

}  // namespace trainhost

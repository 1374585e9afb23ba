// A media record as W&B's client stores it: a file of the run, and an entry in a history row.
#pragma once

#include <fmt/format.h>

#include <string>

#include "lib/http/digest.hpp"
#include "lib/tracking/media.hpp"
#include "lib/tracking/record.hpp"

namespace trainhost::wandb {

struct MediaFile {
  explicit MediaFile(const Record& record) : bytes(record.media.bytes) {
    const Json& fields = record.media.fields;
    const char* folder = "html";
    const char* extension = "html";
    if (record.media.type == MediaContent::Type::image) {
      folder = "images";
      extension = "png";
      entry = {{"_type", "image-file"}, {"format", "png"}};
      entry.update(fields);
    } else if (record.media.type == MediaContent::Type::table) {
      folder = "table";
      extension = "table.json";
      entry = {{"_type", "table-file"},
               {"ncols", fields.at("columns").size()},
               {"nrows", fields.at("data").size()},
               {"log_mode", "IMMUTABLE"}};
    } else {  // W&B has no panel for plain text
      // A browser drops the line break that follows <pre>, and so keeps the text's own.
      bytes = "<meta charset=\"utf-8\"><pre style=\"white-space: pre-wrap\">\n" +
              escape_html(bytes) + "</pre>";
      entry = {{"_type", "html-file"}};
    }
    const std::string sha256 = http::hex(http::digest("SHA256", bytes));
    path = fmt::format("media/{}/{}_{}_{:.20}.{}", folder, file_stem(record.name), record.step,
                       sha256, extension);
    entry.update({{"path", path}, {"sha256", sha256}, {"size", bytes.size()}});
  }

  std::string bytes;
  std::string path;  ///< among the run's files
  Json entry;
};

}  // namespace trainhost::wandb

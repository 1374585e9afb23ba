// A media record as the upload of Comet's log_text, log_image, log_table or log_histogram_3d.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "lib/http/digest.hpp"
#include "lib/tracking/media.hpp"
#include "lib/tracking/record.hpp"

namespace trainhost::comet {

inline std::string csv(const Json& table) {
  std::string text;
  const auto add_row = [&](const Json& row) {
    std::vector<std::string> cells;
    for (const Json& cell : row) {
      cells.push_back(cell.is_string()
                          ? '"' + boost::replace_all_copy(cell.get<std::string>(), "\"", "\"\"") +
                                '"'
                          : dump_json(cell));
    }
    text += join(cells, ",") + "\r\n";
  };
  add_row(table.at("columns"));
  for (const Json& row : table.at("data")) add_row(row);
  return text;
}

/// Comet's bins are fixed, and grow by a tenth from 1e-12 to 1e20 on each side of zero. Each of our
/// buckets is counted at its middle.
inline std::string in_comets_bins(const Json& histogram) {
  constexpr double start = 1e-12;
  constexpr double growth = 1.1;
  constexpr int zero_bin = 775;
  const Json& counts = histogram.at("counts");
  std::map<int, int64_t> bins;
  for (size_t i = 0; i < counts.size(); ++i) {
    const double middle =
        std::lerp(number_from_json(histogram.at("min")), number_from_json(histogram.at("max")),
                  (i + 0.5) / counts.size());
    const double count = std::round(number_from_json(counts[i]));
    if (std::isnan(middle) || !std::isfinite(count) || count < 1) continue;
    const double steps = std::ceil(std::log(std::abs(middle) / start) / std::log(growth));
    const int distance = static_cast<int>(std::clamp(steps, 0.0, zero_bin - 1.0));
    bins[middle < 0 ? zero_bin - 1 - distance : zero_bin + distance] +=
        static_cast<int64_t>(std::min(count, 1e14));
  }
  return dump_json({{"version", 2},
                    {"index_values", bins},
                    {"values", nullptr},
                    {"offset", 0},
                    {"start", start},
                    {"stop", 1e20},
                    {"step", growth}});
}

struct Asset {
  Asset(const Record& record, const std::string& experiment_key) {
    const MediaContent& media = record.media;
    // The same for a repeat, and for a step that is redone.
    const std::string identity =
        fmt::format("{} {} {} {}", experiment_key, record.step, record.name, media.bytes);
    const std::string id = http::hex(http::digest("SHA256", identity)).substr(0, 32);
    const bool is_image = media.type == MediaContent::Type::image;
    route = is_image ? "visualizations" : "asset";
    query = {{is_image ? "imageId" : "assetId", id},
             {"step", std::to_string(record.step)},
             {"overwrite", "False"}};
    const std::string epoch = fmt::format("{:.0f}", std::floor(record.epoch));
    if (is_image) {
      query.insert(query.end(), {{"figName", record.name}, {"figCounter", "0"}});
      add_file(media.bytes);
    } else if (media.type == MediaContent::Type::text) {
      query.insert(query.end(), {{"type", "text-sample"},
                                 {"fileName", "auto-generated-in-the-backend"},
                                 {"epoch", epoch}});
      add_file(media.bytes);
      add_part(R"(name="metadata")", dump_json({{"name", record.name}}));
    } else if (media.type == MediaContent::Type::table) {
      query.insert(query.end(),
                   {{"fileName", file_stem(record.name) + ".csv"}, {"extension", "csv"}});
      add_file(csv(media.fields));
    } else {
      query.insert(query.end(),
                   {{"type", "histogram3d"}, {"fileName", record.name}, {"epoch", epoch}});
      add_file(in_comets_bins(media.fields));
    }
    body += fmt::format("--{}--\r\n", boundary);
  }

  std::string route;
  std::vector<std::pair<std::string, std::string>> query;
  std::string boundary = random_hex(32);
  std::string content_type = "multipart/form-data; boundary=" + boundary;
  std::string body;

 private:
  void add_file(std::string_view bytes) { add_part(R"(name="file"; filename="file")", bytes); }
  void add_part(std::string_view names, std::string_view bytes) {
    body += fmt::format("--{}\r\nContent-Disposition: form-data; {}\r\n\r\n{}\r\n", boundary, names,
                        bytes);
  }
};

}  // namespace trainhost::comet

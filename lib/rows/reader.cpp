#include "lib/rows/reader.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <utility>

#include "lib/cache/cache.hpp"
#include "lib/rows/blocks.hpp"
#include "lib/rows/convert.hpp"
#include "lib/rows/flat_table.hpp"
#include "lib/rows/store_cache.hpp"
#include "lib/rows/stored_rows.hpp"
#include "lib/tables/request.hpp"

namespace trainhost::rows {
namespace {

/// A source whose first row has been looked at, and that still yields every row.
class PeekedSource {
 public:
  PeekedSource(RowSource& source, const char* path) : source_(source) {
    while (first_place == 0) {
      first_chunk_ = source.next();
      if (!first_chunk_) throw InputError(fmt::format("{} has no rows. Check the file", path));
      first_chunk_([&](const Json& row, int64_t number) {
        if (first_place != 0) return;
        first_row = row;
        first_place = number;
      });
    }
    place = fmt::format("{}, {}", path, source.unit());
  }

  Chunk next() { return first_chunk_ ? std::exchange(first_chunk_, {}) : source_.next(); }
  [[nodiscard]] uint64_t bytes_read() const { return source_.bytes_read(); }

  Json first_row;
  int64_t first_place = 0;
  std::string place;

 private:
  RowSource& source_;
  Chunk first_chunk_;
};

int thread_count(const Host& host) {
  if (const Value workers = host.argument("preprocessing_num_workers"); workers.is_set()) {
    return static_cast<int>(std::clamp<int64_t>(workers.integer(), 1, 256));
  }
  // The cores that this job was given, not all that the machine has.
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), 16) : 1;
}

Json tokenizer_mark(const trainhost_data_request& request) {
  const fs::path folder = request.tokenizer_dir;
  if (folder.empty() || !fs::exists(folder / "tokenizer.json")) {
    throw InputError(
        fmt::format("{} holds text, and the model has no tokenizer.json. Set "
                    "tokenizer_name to a folder or a Hub id that has one",
                    request.path));
  }
  return {content_mark(folder / "tokenizer.json"),
          read_tokenizer_config(folder).value("eos_token", Json()),
          content_mark(folder / "tokenizer_config.json")};
}

std::unique_ptr<Store> convert(const Host& host, const trainhost_data_request& request,
                               const DataFile& file, const Layout& layout, PeekedSource& source,
                               const Json& settings) {
  const int threads = thread_count(host);
  return cached_store(host, file, settings, [&](const auto& folder, const Json& key) {
    std::optional<Tokenizer> tokenizer;
    if (layout.tokenizes()) tokenizer = load_tokenizer(request.tokenizer_dir);
    if (layout.kind == Kind::completions && !tokenizer->end_of_text) {
      host.warn("the tokenizer names no eos_token, so nothing marks the end of a completion");
    }
    ProgressBar bar(host, file.path().filename(), file.bytes().size());
    const auto next = [&] {
      bar.show(source.bytes_read());
      return source.next();
    };
    StoreWriter writer(layout.fields.size(), folder);
    const Conversion conversion{layout, tokenizer ? &*tokenizer : nullptr, source.place, threads};
    return writer.finish(key, conversion.run(next, writer));
  });
}

void refuse_idle_options(const Host& host, const Layout& layout) {
  const bool has_classes = layout.kind == Kind::table || layout.find(Field::Type::row_label) >= 0;
  if (!has_classes && host.option("classes").is_set()) {
    throw InputError("data.classes is set, and the rows have no single label each. Leave it out");
  }
  const bool has_lists = layout.kind == Kind::columns && !layout.limits.is_language_model();
  if (!has_lists && host.option("padded_columns").is_set()) {
    throw InputError("data.padded_columns is set, and no such lists are read. Leave it out");
  }
}

void report(const Host& host, const trainhost_data_request& request, const Layout& layout,
            const Store& store) {
  const Facts facts = store.facts();
  if (!layout.unused.empty()) {
    host.info(fmt::format("{}: columns left out: {}", request.path, tables::quote(layout.unused)));
  }
  if (facts.rows_cut > 0) {
    host.warn(fmt::format("{}: {} of {} rows were cut to block_size, {} tokens", request.path,
                          facts.rows_cut, store.rows(), layout.cut_at));
  }
  if (facts.rows_without_targets == 0 || !layout.limits.is_language_model() ||
      std::string_view(request.split) == "test") {
    return;
  }
  if (facts.rows_without_targets == store.rows()) {
    throw InputError(fmt::format(
        "{}: no row has a token to predict. {}", request.path,
        facts.rows_cut > 0 ? "Raise block_size" : "Give a label to a token after the first"));
  }
  host.warn(fmt::format("{}: {} of {} rows have no token to predict", request.path,
                        facts.rows_without_targets, store.rows()));
}

}  // namespace

std::unique_ptr<Dataset> Reader::open(
    const trainhost_data_request& request,
    const std::function<std::unique_ptr<RowSource>()>& open_source, const Json& source_settings) {
  return open_watched([&](DataFiles& files) {
    // Before the source opens, so that one file's rows are never cached under its successor's key.
    const std::shared_ptr<DataFile> file = files.map(request.path);
    std::unique_ptr<Dataset> rows = read(request, *file, *open_source(), source_settings);
    if (latest_) std::ranges::copy(latest_->files(), std::back_inserter(files.all));
    return rows;
  });
}

std::unique_ptr<Dataset> Reader::read(const trainhost_data_request& request, const DataFile& file,
                                      RowSource& source, const Json& source_settings) {
  PeekedSource rows(source, request.path);
  Layout layout;
  try {
    layout = choose_layout(host_, request, rows.first_row, source.keys());
    if (std::string_view(request.split) == "train") refuse_idle_options(host_, layout);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} {}: {}", rows.place, rows.first_place, error.what()));
  }
  const bool is_packed = layout.kind == Kind::packed_text;
  const bool adds_lines = std::string_view(request.split) == "test" && !is_packed &&
                          std::string_view(source.unit()) == "line";
  if (layout.kind == Kind::table) {
    return read_flat_table(
        host_, request, source.keys(), [&] { return rows.next(); }, rows.place, adds_lines);
  }
  if (adds_lines) layout.fields.push_back({TRAINHOST_LINE_COLUMN, "", Field::Type::line});

  const Json settings = {source_settings, layout.identity(),
                         layout.tokenizes() ? tokenizer_mark(request) : Json()};
  const int64_t block_size = is_packed ? choose_block_size(host_, request) : 0;
  if (Json key = {request.path, settings}; key != latest_key_) {
    latest_ = convert(host_, request, file, layout, rows, settings);
    latest_key_ = std::move(key);
    report(host_, request, layout, *latest_);
  }
  return is_packed ? pack_texts(host_, request, latest_, block_size)
                   : serve_rows(host_, request, std::move(layout), latest_, rows.place);
}

std::vector<trainhost_option> Reader::options() {
  std::vector<trainhost_option> options = layout_options();
  options.push_back(tables::classes_option);
  return options;
}

}  // namespace trainhost::rows

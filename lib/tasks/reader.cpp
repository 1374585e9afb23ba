#include "lib/tasks/reader.hpp"

#include <algorithm>
#include <utility>

#include "lib/cache/cache.hpp"
#include "lib/tasks/fields/convert.hpp"
#include "lib/tasks/task.hpp"
#include "lib/tokenizer/tokenizer.hpp"

namespace trainhost::tasks {
namespace {

/// A file's size and CRC-32C; null if there is no such file.
Json content_mark(const fs::path& file) {
  if (!fs::exists(file)) return nullptr;
  const DataFile data(file);
  return {data.bytes().size(), data.checksum()};
}

Json tokenizer_identity(const Request& request) {
  const fs::path folder = request.tokenizer_dir;
  if (folder.empty() || !fs::exists(folder / "tokenizer.json")) {
    throw input_error(
        "{} holds text, and the model has no tokenizer.json. Set tokenizer_name to a folder or a "
        "Hub id that has one",
        request.path);
  }
  return {content_mark(folder / "tokenizer.json"),
          read_tokenizer_config(folder).value("eos_token", Json()),
          content_mark(folder / "tokenizer_config.json")};
}

void report(const Request& request, const Layout& layout, const rows::Store& store) {
  const Totals totals = store.facts();
  if (!layout.unused.empty()) {
    request.inform(fmt::format("{}: columns left out: {}", request.path, quote(layout.unused)));
  }
  if (totals.rows_cut > 0) {
    request.warn(fmt::format("{}: {} of {} rows were cut to block_size, {} tokens", request.path,
                             totals.rows_cut, store.rows(), layout.cut_at));
  }
  if (totals.rows_without_targets == 0 || !layout.limits.is_language_model() ||
      !request.needs_labels())
    return;
  if (totals.rows_without_targets == store.rows()) {
    throw input_error(
        "{}: no row has a token to predict. {}", request.path,
        totals.rows_cut > 0 ? "Raise block_size" : "Give a label to a token after the first");
  }
  request.warn(fmt::format("{}: {} of {} rows have no token to predict", request.path,
                           totals.rows_without_targets, store.rows()));
}

}  // namespace

std::unique_ptr<Dataset> Reader::open(const trainhost_data_request& raw,
                                      const OpenSource& open_source, const Json& source_settings) {
  Request request = make_request(host_, raw);
  for (const Value& other : host_.argument("dataset_files")[request.path].items())
    request.also_reads.push_back(other.text());
  if (!request.also_reads.empty() && !request.sft_setting) {
    throw input_error(
        "{} is one of {} files of its split, and only trainhost sft reads several. Join them, and "
        "name the result in train_file",
        request.path, request.also_reads.size() + 1);
  }
  return open_watched([&](DataFiles& files) {
    // A file is mapped before its source opens, so that its rows are never cached under the key of
    // a file that replaced it.
    const auto store_of = [&](const DataFile& file, rows::RowSource& rows, const Layout& layout) {
      const Json settings = {source_settings, layout.identity(),
                             layout.tokenizes() ? tokenizer_identity(request) : Json()};
      const auto convert = [&](const std::optional<fs::path>& folder, const Json& key) {
        ProgressBar bar(host_, file.path().filename(), file.bytes().size());
        rows::StoreWriter writer(layout.fields.size(), folder);
        const auto show = [&] { bar.show(rows.bytes_read()); };
        return writer.finish(key, convert_rows(request, layout, rows, writer, show));
      };
      if (Json key = {file.path().string(), settings}; key != latest_key_) {
        latest_ = rows::cached_store(host_, file, settings, convert);
        latest_key_ = std::move(key);
        report(request, layout, *latest_);
      }
      std::ranges::copy(latest_->files(), std::back_inserter(files.all));
      return latest_;
    };
    const std::shared_ptr<DataFile> file = files.map(request.path);
    const std::unique_ptr<rows::RowSource> opened = open_source(*file, header_hints(request));
    rows::PeekedSource source(*opened);
    const auto store = [&](const Layout& layout) { return store_of(*file, source, layout); };
    const auto other_stores = [&](const Layout& layout) {
      std::vector<std::shared_ptr<rows::Store>> stores;
      for (const std::string& path : request.also_reads) {
        const std::shared_ptr<DataFile> other = files.map(path);
        const std::unique_ptr<rows::RowSource> rows = open_source(*other, header_hints(request));
        rows::PeekedSource peeked(*rows);
        stores.push_back(store_of(*other, peeked, layout));
      }
      return stores;
    };
    const Task& task = choose_task(request, source);
    host_.debug(fmt::format("{}: the task is {}", request.path, task.name));
    return task.encode({request, source, store, other_stores});
  });
}

std::vector<trainhost_option> Reader::options(std::vector<trainhost_option> own) {
  own.insert(own.end(),
             {option("text_column", TRAINHOST_TYPE_STRING, nullptr,
                     "The column to tokenize, if it is not \"text\""),
              option("ignore_columns", TRAINHOST_TYPE_LIST, nullptr,
                     "Columns to leave out, by name or by position from 0"),
              option("padded_columns", TRAINHOST_TYPE_LIST, nullptr,
                     "Columns of lists that differ in length, in rows without input_ids"),
              classes_option});
  return own;
}

}  // namespace trainhost::tasks

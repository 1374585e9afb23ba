// The data plugin for CSV and TSV files.
#include "lib/rows/data_file.hpp"
#include "lib/tasks/reader.hpp"
#include "plugins/data/csv/source.hpp"

namespace trainhost::csv {
namespace {

char read_delimiter(const Value& option) {
  if (!option.is_set()) return 0;
  const std::string text = option.text();
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1 || text.find_first_of("\"\r\n") == 0) {
    throw input_error("delimiter must be \"tab\" or one character other than a quote, not {}",
                      option.json());
  }
  return text[0];
}

Options read_options(Host host) {
  const auto mark = [&](const char* name) { return host.option(name).text_or("")[0]; };
  Options options{.delimiter = read_delimiter(host.option("delimiter")),
                  .numbers = {mark("decimal"), mark("thousands")},
                  .inform = [host](const std::string& text) { host.info(text); }};
  if (host.option("header").is_set()) options.header = host.option("header").boolean();
  const int64_t skip_rows = host.option("skip_rows").integer();
  if (skip_rows < 0) throw input_error("skip_rows must be 0 or more, not {}", skip_rows);
  options.skip_rows = skip_rows;
  if (options.numbers.decimal != 0 && options.numbers.decimal == options.numbers.thousands) {
    throw InputError("decimal and thousands are the same mark. Change one of them");
  }
  return options;
}

rows::LineReader open_lines(const DataFile& file) {
  const std::string path = file.path();
  if (file.bytes().starts_with("PK\x03\x04") || file.bytes().starts_with("\xD0\xCF\x11\xE0")) {
    throw input_error("{} is a workbook or a zip archive, not text. Save the table as CSV", path);
  }
  if (file.bytes().starts_with("version https://git-lfs")) {
    throw input_error("{} is a Git LFS pointer. Fetch the data with git lfs pull", path);
  }
  return rows::LineReader(path, /*takes_zeros=*/true);  // SQL Server writes one for an empty text
}

struct CsvPlugin {
  Host host;
  Options options = read_options(host);
  tasks::Reader reader{host};

  std::unique_ptr<Dataset> open(const trainhost_data_request& request) {
    const auto open_source = [&](const DataFile& file, const rows::HeaderHints& hints) {
      return open_rows("", file.path(), options, hints, open_lines(file));
    };
    const Json settings = {options.delimiter, host.option("header").json(), options.skip_rows};
    return reader.open(request, open_source, settings);
  }

  static const void* extension(std::string_view id) { return data_extension<CsvPlugin>(id); }
};

}  // namespace
}  // namespace trainhost::csv

TRAINHOST_PLUGIN(
    trainhost::csv::CsvPlugin,
    {.id = "csv",
     .version = TRAINHOST_VERSION,
     .description = "Reads tables and text from CSV and TSV files",
     .provides = "data:*.csv data:*.tsv data:*.data "
                 "data:*.csv.gz data:*.tsv.gz data:*.data.gz "
                 "data:*.csv.zst data:*.tsv.zst data:*.data.zst "
                 "data:*.csv.bz2 data:*.tsv.bz2 data:*.data.bz2",
     .options = trainhost::tasks::Reader::options({
         trainhost::option("delimiter", TRAINHOST_TYPE_STRING, nullptr,
                           "One character, or \"tab\". Unset: a comma, tab, semicolon or bar"),
         trainhost::option("header", TRAINHOST_TYPE_BOOL, nullptr,
                           "Whether the first row names the columns. Unset: judged from the file"),
         trainhost::option("skip_rows", TRAINHOST_TYPE_INT, "0",
                           "Lines to pass over at the top of each file"),
         trainhost::choice("decimal", ".|,", nullptr,
                           "The decimal mark, a point or a comma. Unset: the file's"),
         trainhost::choice("thousands", ",|.|'| ", nullptr,
                           "What divides groups of digits: a comma, point, apostrophe or space"),
     })})

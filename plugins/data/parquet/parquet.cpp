// Parquet files, whose rows mean what they would in JSON Lines.
#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/util/float16.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <set>

#include "lib/tasks/reader.hpp"

namespace trainhost::rows {
namespace {

constexpr int64_t chunk_bytes = int64_t{256} << 10;

/// A value that JSON could not hold, such as a date, becomes a description of its type, so that it
/// matters only in a column that is used.
Json cell(const arrow::Array& column, int64_t row);

template <class Array>
Json value_in(const arrow::Array& column, int64_t row) {
  return static_cast<const Array&>(column).GetView(row);
}

template <class Array>
Json list_in(const arrow::Array& column, int64_t row) {
  const auto& lists = static_cast<const Array&>(column);
  Json::array_t items(lists.value_length(row));
  for (int64_t at = lists.value_offset(row); Json& item : items) item = cell(*lists.values(), at++);
  return items;
}

Json cell(const arrow::Array& column, int64_t row) {
  using arrow::Type;
  if (column.IsNull(row)) return nullptr;
  switch (column.type_id()) {
    case Type::BOOL: return value_in<arrow::BooleanArray>(column, row);
    case Type::INT8: return value_in<arrow::Int8Array>(column, row);
    case Type::INT16: return value_in<arrow::Int16Array>(column, row);
    case Type::INT32: return value_in<arrow::Int32Array>(column, row);
    case Type::INT64: return value_in<arrow::Int64Array>(column, row);
    case Type::UINT8: return value_in<arrow::UInt8Array>(column, row);
    case Type::UINT16: return value_in<arrow::UInt16Array>(column, row);
    case Type::UINT32: return value_in<arrow::UInt32Array>(column, row);
    case Type::UINT64: return value_in<arrow::UInt64Array>(column, row);
    case Type::FLOAT: return value_in<arrow::FloatArray>(column, row);
    case Type::DOUBLE: return value_in<arrow::DoubleArray>(column, row);
    case Type::STRING: return value_in<arrow::StringArray>(column, row);
    case Type::LARGE_STRING: return value_in<arrow::LargeStringArray>(column, row);
    case Type::STRING_VIEW: return value_in<arrow::StringViewArray>(column, row);
    case Type::LIST: return list_in<arrow::ListArray>(column, row);
    case Type::LARGE_LIST: return list_in<arrow::LargeListArray>(column, row);
    case Type::FIXED_SIZE_LIST: return list_in<arrow::FixedSizeListArray>(column, row);
    case Type::HALF_FLOAT: {
      const uint16_t bits = static_cast<const arrow::HalfFloatArray&>(column).Value(row);
      return arrow::util::Float16::FromBits(bits).ToDouble();
    }
    case Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(column);
      return cell(*coded.dictionary(), coded.GetValueIndex(row));
    }
    case Type::EXTENSION:
      return cell(*static_cast<const arrow::ExtensionArray&>(column).storage(), row);
    default: return {{"type", column.type()->name()}};
  }
}

template <class Array>
nlohmann::ordered_json ordered_list(const arrow::Array& column, int64_t row);

/// The same with structs, whose null members are those that the row's JSON lacked.
nlohmann::ordered_json ordered_cell(const arrow::Array& column, int64_t row) {
  if (column.IsNull(row)) return nullptr;
  if (column.type_id() == arrow::Type::LIST) return ordered_list<arrow::ListArray>(column, row);
  if (column.type_id() == arrow::Type::LARGE_LIST)
    return ordered_list<arrow::LargeListArray>(column, row);
  if (column.type_id() == arrow::Type::EXTENSION) {
    const auto& extended = static_cast<const arrow::ExtensionArray&>(column);
    nlohmann::ordered_json stored = ordered_cell(*extended.storage(), row);
    if (extended.extension_type()->extension_name() != "arrow.json" || !stored.is_string())
      return stored;
    parse_json(stored.get<std::string>(), "a cell");  // for its limits and its messages
    return nlohmann::ordered_json::parse(stored.get<std::string>());
  }
  if (column.type_id() != arrow::Type::STRUCT) return cell(column, row);
  const auto& members = static_cast<const arrow::StructArray&>(column);
  nlohmann::ordered_json object = nlohmann::ordered_json::object();
  for (int i = 0; i < members.num_fields(); ++i) {
    if (!members.field(i)->IsNull(row))
      object[column.type()->field(i)->name()] = ordered_cell(*members.field(i), row);
  }
  return object;
}

template <class Array>
nlohmann::ordered_json ordered_list(const arrow::Array& column, int64_t row) {
  const auto& lists = static_cast<const Array&>(column);
  nlohmann::ordered_json items = nlohmann::ordered_json::array();
  for (int64_t at = lists.value_offset(row); at < lists.value_offset(row + 1); ++at)
    items.push_back(ordered_cell(*lists.values(), at));
  return items;
}

class ParquetRows : public RowSource {
 public:
  ParquetRows(const std::string& path, uint64_t file_bytes) : file_bytes_(file_bytes) {
    info_ = {.path = path, .unit = "row", .numbers_lines = false};

    // Buffered reading holds a page of each column at a time, however large the row groups are.
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_pre_buffer(false);
    arrays.set_arrow_extensions_enabled(true);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(checked(arrow::io::ReadableFile::Open(path)), pages));
    file_ = checked(builder.properties(arrays)->Build());

    total_rows_ = std::max<int64_t>(file_->parquet_reader()->metadata()->num_rows(), 1);
    const auto row_bytes = static_cast<int64_t>(file_bytes_ / total_rows_) + 1;
    file_->set_batch_size(std::clamp<int64_t>(chunk_bytes / row_bytes, 1, 1024));
    batches_ = checked(file_->GetRecordBatchReader());
    choose_columns(*batches_->schema());
  }

  Chunk next() override {
    const std::shared_ptr<arrow::RecordBatch> batch = checked(batches_->Next());
    if (!batch) return {};
    check(batch->ValidateFull());  // offsets, dictionary codes and UTF-8
    const int64_t first = rows_read_ + 1;
    rows_read_ += batch->num_rows();
    return [batch, first, keys = info_.columns](const RowVisitor& visit) {
      Json row = Json::object();
      std::vector<std::pair<Json*, std::shared_ptr<arrow::Array>>> slots;
      slots.reserve(keys.size());
      for (const std::string& key : keys)
        slots.emplace_back(&row[key], batch->GetColumnByName(key));
      for (int64_t at = 0; at < batch->num_rows(); ++at) {
        for (const auto& [value, column] : slots) *value = cell(*column, at);
        const auto in_order = [&] {
          nlohmann::ordered_json ordered;
          for (size_t i = 0; i < keys.size(); ++i)
            ordered[keys[i]] = ordered_cell(*slots[i].second, at);
          return ordered;
        };
        visit({first + at, &row, {}, std::cref(in_order)});
      }
    };
  }

  [[nodiscard]] uint64_t bytes_read() const override {
    return static_cast<uint64_t>(static_cast<double>(rows_read_) / total_rows_ * file_bytes_);
  }

 private:
  void choose_columns(const arrow::Schema& schema) {
    std::set<std::string> seen;
    for (const std::string& name : schema.field_names()) {
      if (!seen.insert(name).second) {
        throw input_error("{} has two columns called {:?}. Rename one", info_.path, name);
      }
      const bool is_pandas_index = name.starts_with("__index_level_");
      if (!is_pandas_index) info_.columns.push_back(name);
    }
  }

  void check(const arrow::Status& status) const {
    if (status.ok()) return;
    const std::string& cause = status.message();
    throw input_error(
        "{} cannot be read as Parquet after {} rows ({:.300}). Copy or download it again",
        info_.path, rows_read_, cause.substr(0, cause.find('\n')));
  }

  template <class Value>
  Value checked(arrow::Result<Value> result) const {
    check(result.status());
    return result.MoveValueUnsafe();
  }

  uint64_t file_bytes_;
  int64_t total_rows_ = 1;
  int64_t rows_read_ = 0;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

struct Parquet {
  Host host;
  tasks::Reader reader{host};

  std::unique_ptr<Dataset> open(const trainhost_data_request& request) {
    try {
      return reader.open(request, [&](const DataFile& file, const HeaderHints& /*hints*/) {
        return std::make_unique<ParquetRows>(file.path(), file.bytes().size());
      });
    } catch (const parquet::ParquetException& error) {  // most come back as a Status, not all
      throw input_error("{} cannot be read as Parquet ({:.300}). Copy or download it again",
                        request.path, error.what());
    }
  }

  static const void* extension(std::string_view id) { return data_extension<Parquet>(id); }
};

}  // namespace
}  // namespace trainhost::rows

TRAINHOST_PLUGIN(trainhost::rows::Parquet,
                 {.id = "parquet",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads numbers, lists and text from Parquet files",
                  .provides = "data:*.parquet",
                  .options = trainhost::tasks::Reader::options()})

#include "host/data/run_data.hpp"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>
#include <trainhost/ext/data.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/files.hpp"
#include "base/text.hpp"
#include "host/checkpoint/run_record.hpp"
#include "host/data/held_out.hpp"
#include "host/runtime/device.hpp"
#include "host/runtime/tensor_types.hpp"

namespace trainhost {

/// One data set of a data plugin, from open to close.
class OpenFile {
 public:
  OpenFile(Instance& reader, const trainhost_data_request& request)
      : path(request.path),
        reader_(&reader),
        table_(&reader.require<trainhost_data_ext>(
            TRAINHOST_EXT_DATA, TRAINHOST_SIZE_THROUGH(trainhost_data_ext, describe))) {
    if (table_->open == nullptr || table_->size == nullptr || table_->read == nullptr) {
      reader.refuse_lack("open, size or read in its " TRAINHOST_EXT_DATA);
    }
    const char* description = nullptr;
    reader.call("open", [&] {
      const trainhost_status status = table_->open(reader.self(), &request, &handle_);
      if (status != TRAINHOST_OK) return status;
      size = table_->size(handle_);
      if (table_->describe != nullptr) description = table_->describe(handle_);
      return status;
    });
    if (description != nullptr)
      schema = parse_json(description, reader.name() + "'s description of " + path);
    if (!schema.is_object()) schema = Json::object();
    for (const Json& other : schema.value("also_reads", Json()))
      if (other.is_string()) also_reads.push_back(file_identity(other.get<std::string>()));
    schema.erase("also_reads");
  }
  ~OpenFile() {
    if (table_->close == nullptr) return;
    reader_->attempt("close", [&] {
      table_->close(handle_);
      return TRAINHOST_OK;
    });
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  [[nodiscard]] Batch read(std::span<const int64_t> indices) const {
    Filling filling{reader_, static_cast<int64_t>(indices.size())};
    const trainhost_batch batch{TRAINHOST_BATCH_STRUCT_SIZE, 0, &filling, add_column};
    reader_->call("read",
                  [&] { return table_->read(handle_, indices.data(), indices.size(), &batch); });
    if (filling.batch.columns.empty())
      throw Error(reader_->name() + ": it gave a batch with no column");
    return std::move(filling.batch);
  }

  std::string path;
  int64_t size = 0;
  Json schema;
  Json identity;
  Json also_reads = Json::array();

 private:
  struct Filling {
    Instance* reader;
    int64_t rows;
    Batch batch;
  };

  static void* add_column(const trainhost_batch* batch, const char* name, uint32_t code,
                          uint32_t bits, uint32_t ndim, const int64_t* shape) noexcept {
    auto& filling = *static_cast<Filling*>(batch->host_data);
    try {
      if (name == nullptr || ndim == 0 || shape == nullptr || shape[0] != filling.rows ||
          filling.batch.find(name) != nullptr) {
        throw Error("a column needs a name of its own, and the number of rows as its first size");
      }
      const ElementType& type = find_element_type(
          [&](const ElementType& each) { return each.code == code && each.bits == bits; });
      const at::Tensor& column =
          filling.batch.columns.emplace_back(name, at::empty({shape, ndim}, type.torch)).tensor;
      return column.numel() == 0 ? &filling : column.data_ptr();  // null would mean failure
    } catch (const std::exception& error) {
      filling.reader->fail(TRAINHOST_ERROR, "add_column: " + message_of(error));
      return nullptr;
    }
  }

  Instance* reader_;
  const trainhost_data_ext* table_;
  void* handle_ = nullptr;
};

namespace {

class Opener {
 public:
  Opener(const Settings& settings, Roster& roster, PluginSet& plugins, std::string tokenizer_dir,
         RunData& data)
      : settings_(&settings),
        roster_(&roster),
        plugins_(&plugins),
        tokenizer_dir_(std::move(tokenizer_dir)),
        data_(&data) {}

  std::shared_ptr<OpenFile> open(const std::string& key, const char* split,
                                 double validation_percentage = 0, const Json& identity = nullptr) {
    const std::string path = settings_->text(key);
    const std::string schema = data_->schema.is_null() ? "" : dump_json(data_->schema);
    auto file = std::make_shared<OpenFile>(
        reader_for(key),
        trainhost_data_request{TRAINHOST_DATA_REQUEST_STRUCT_SIZE, 0, path.c_str(), split,
                               tokenizer_dir_.c_str(), schema.c_str(), validation_percentage});
    if (file->size <= 0)
      settings_->refuse(
          key, fmt::format("{} has no rows for the {} split. Give it more data", path, split));
    file->identity = identity.is_null() ? file_identity(path) : identity;
    return file;
  }

 private:
  Instance& reader_for(const std::string& key) {
    InstanceSpec spec = pick_reader(key);
    for (Instance* reader : readers_) {
      if (&reader->library() == spec.library) return *reader;
    }
    if (readers_.empty()) {
      data_->reader_options = spec.public_options();
      data_->reader_options["type"] = spec.library->id();
    }
    return *readers_.emplace_back(&plugins_->add(std::move(spec)));
  }

  InstanceSpec pick_reader(const std::string& key) {
    Json options = (*settings_)["data"];
    const std::string blamed = options.is_null() ? key : "data";
    if (options.contains("type")) {
      const Json type = options["type"];
      options.erase("type");
      if (!type.is_string()) settings_->refuse("data", "must have a plugin's name as its type");
      return roster_->named_provider(type, blamed, options);
    }
    const fs::path path = settings_->text(key);
    if (!fs::exists(path)) {
      settings_->refuse(
          key,
          fmt::format(
              "{} does not exist, beside the run file or in the working directory. Check the path",
              path.string()));
    }
    std::optional<InstanceSpec> spec =
        roster_->find_provider("data", path.filename(), blamed, options);
    if (!spec) {
      settings_->refuse(
          key,
          fmt::format(
              "{} has a name that no reader takes ({}). Rename it, or name a reader in data.type",
              path.string(), join(roster_->patterns("data"), " ")));
    }
    return std::move(*spec);
  }

  const Settings* settings_;
  Roster* roster_;
  PluginSet* plugins_;
  std::string tokenizer_dir_;
  RunData* data_;
  std::vector<Instance*> readers_;
};

/// Text gives up its first rows, as in run_clm.py. A table may be sorted by class, so it gives up a
/// seeded sample.
void hold_out(const Settings& settings, const HeldOut& held_out, DataSplit& train,
              DataSplit& validation) {
  const int64_t size = train.size();
  const auto count = static_cast<int64_t>(std::nearbyint(size * held_out.percentage / 100));
  if (count == 0 || count == size) {
    settings.refuse(
        "validation_split_percentage",
        fmt::format(
            "leaves {} of the {} rows of {} for validation. Change it, or set validation_file",
            count, size, train.path()));
  }
  std::vector<int64_t> rows(size);
  std::iota(rows.begin(), rows.end(), 0);
  if (train.schema().value("task", Json()) != "causal_lm")
    ShuffledOrder(size, held_out.seed).copy_to(0, rows);
  std::sort(rows.begin(), rows.begin() + count);
  std::sort(rows.begin() + count, rows.end());
  validation.keep_rows({rows.begin(), rows.begin() + count});
  train.keep_rows({rows.begin() + count, rows.end()});
}

}  // namespace

DataSplit::DataSplit(std::string name, std::shared_ptr<OpenFile> file)
    : name_(std::move(name)), file_(std::move(file)), size_(file_->size) {}

const std::string& DataSplit::path() const { return file_->path; }
const Json& DataSplit::schema() const { return file_->schema; }
const Json& DataSplit::identity() const { return file_->identity; }
const Json& DataSplit::also_reads() const { return file_->also_reads; }

void DataSplit::keep_rows(std::vector<int64_t> rows) {
  rows_ = std::move(rows);
  size_ = std::ssize(rows_);
}

Batch DataSplit::read(std::span<const int64_t> indices) const {
  Batch batch = read_with_lines(indices);
  take_lines(batch);
  return batch;
}

Batch DataSplit::read_with_lines(std::span<const int64_t> indices) const {
  if (rows_.empty()) return file_->read(indices);
  std::vector<int64_t> in_file(indices.size());
  std::ranges::transform(indices, in_file.begin(), [&](int64_t index) { return rows_.at(index); });
  return file_->read(in_file);
}

at::Tensor take_lines(Batch& batch) {
  const auto column = std::ranges::find(batch.columns, TRAINHOST_LINE_COLUMN, &NamedTensor::name);
  if (column == batch.columns.end()) return {};
  at::Tensor lines = std::move(column->tensor);
  batch.columns.erase(column);
  return lines;
}

Split DataSplit::view() const {
  return {name_, path(), dump_json(schema()), size_,
          [this](std::span<const int64_t> indices) { return read(indices); }};
}

RunData RunData::open(const Settings& settings, Roster& roster, PluginSet& plugins,
                      const std::string& tokenizer_dir, const Json& saved_schema, bool goes_on) {
  RunData data;
  data.schema = saved_schema;
  Json held_out_before;
  if (data.schema.contains("held_out")) {
    held_out_before = data.schema["held_out"];
    data.schema.erase("held_out");
  }
  Opener opener(settings, roster, plugins, tokenizer_dir, data);
  const bool has_validation_file = settings.is_set("validation_file");
  const bool validates = validates_on_train_file(settings);

  if (settings.flag("do_train") || validates) {
    const Json identity = file_identity(settings.text("train_file"));
    const HeldOut held_out = HeldOut::decide(settings, held_out_before, goes_on, identity);
    data.held_out = held_out.to_json(identity);
    const auto open = [&](const char* split) {
      return opener.open("train_file", split, held_out.percentage, identity);
    };
    const std::shared_ptr<OpenFile> file = open("train");
    data.train.emplace("train", file);
    data.schema = file->schema;
    if (file->schema.value("is_split", Json()) == true) {
      if (validates) data.validation.emplace("validation", open("validation"));
    } else if (held_out.percentage > 0) {
      hold_out(settings, held_out, *data.train, data.validation.emplace("validation", file));
      if (!validates) data.validation.reset();
    }
  }
  // Opened without an eval_strategy too, since a plugin may ask for an evaluation.
  if (has_validation_file && (settings.flag("do_train") || settings.flag("do_eval"))) {
    data.validation.emplace("validation", opener.open("validation_file", "validation"));
  }
  if (settings.flag("do_predict")) data.test.emplace("test", opener.open("test_file", "test"));

  if (data.train && settings.is_set("max_train_samples"))
    data.train->keep_first(settings.integer("max_train_samples"));
  if (data.validation && settings.is_set("max_eval_samples"))
    data.validation->keep_first(settings.integer("max_eval_samples"));
  const int64_t eval_batch_size = settings.integer("per_device_eval_batch_size");
  if (data.validation && settings.flag("dataloader_drop_last")) {
    if (data.validation->size() < eval_batch_size) {
      settings.refuse(
          "dataloader_drop_last",
          fmt::format("leaves no batch of the {} validation rows. Lower per_device_eval_batch_size",
                      data.validation->size()));
    }
    data.validation->keep_first(data.validation->size() / eval_batch_size * eval_batch_size);
  }
  return data;
}

ShuffledOrder::ShuffledOrder(int64_t count, uint64_t seed)
    : order_(at::randperm(count, at::detail::createCPUGenerator(seed),
                          count <= INT32_MAX ? at::kInt : at::kLong)) {}

void ShuffledOrder::copy_to(int64_t first, std::span<int64_t> rows) const {
  if (order_.scalar_type() == at::kInt) {
    std::copy_n(order_.const_data_ptr<int32_t>() + first, rows.size(), rows.begin());
  } else {
    std::copy_n(order_.const_data_ptr<int64_t>() + first, rows.size(), rows.begin());
  }
}

uint64_t data_seed(const Settings& settings) {
  return settings.integer(settings.is_set("data_seed") ? "data_seed" : "seed");
}

}  // namespace trainhost

#include "host/data/run_data.hpp"

#include "base/text.hpp"
#include "host/data/data_loader.hpp"
#include "host/data/file_identity.hpp"
#include "host/data/held_out.hpp"

namespace trainhost {
namespace {

InstanceSpec pick_reader(const ObjectSetting& data, const TextSetting& file,
                         PluginRegistry& registry) {
  Json options = data();
  const Setting& asked_by = options.is_null() ? static_cast<const Setting&>(file) : data;
  if (options.contains("type")) {
    const Json type = options["type"];
    options.erase("type");
    if (!type.is_string()) data.refuse("must have a plugin's name as its type");
    return registry.named_provider(type, asked_by, options);
  }
  if (!fs::exists(file())) {
    file.refuse(
        "{} does not exist, beside the run file or in the working directory. Check the path",
        file());
  }
  if (auto spec = registry.find_provider("data", fs::path(file()).filename(), asked_by, options))
    return *spec;
  file.refuse("{} has a name that no reader takes ({}). Rename it, or name a reader in data.type",
              file(), join(registry.patterns("data"), " "));
}

/// A file may be sorted by its labels, so a seeded sample is held out unless the schema says
/// otherwise.
void hold_out(const FloatSetting& share, const HeldOut& held_out, DataSplit& train,
              DataSplit& validation) {
  const int64_t size = train.size();
  const auto count = static_cast<int64_t>(std::nearbyint(size * held_out.percentage / 100));
  if (count == 0 || count == size) {
    share.refuse("leaves {} of the {} rows of {} for validation. Change it, or set validation_file",
                 count, size, train.dataset().path);
  }
  const at::Tensor order = train.dataset().schema.holds_out_first_rows()
                               ? at::arange(size)
                               : shuffled_order(size, held_out.seed).to(at::kLong);
  int64_t* rows = order.data_ptr<int64_t>();
  std::sort(rows, rows + count);
  std::sort(rows + count, rows + size);
  validation.keep_rows({rows, rows + count});
  train.keep_rows({rows + count, rows + size});
}

void apply_limits(const Settings& settings, RunData& data) {
  const DataSettings& limits = settings.data;
  if (data.train && limits.max_train_samples.is_set())
    data.train->keep_first(limits.max_train_samples());
  if (!data.validation) return;
  if (limits.max_eval_samples.is_set()) data.validation->keep_first(limits.max_eval_samples());
  if (!limits.dataloader_drop_last()) return;
  const int64_t rows = data.validation->size();
  const int64_t batch_size = settings.evaluation.per_device_eval_batch_size();
  if (rows < batch_size) {
    limits.dataloader_drop_last.refuse(
        "leaves no batch of the {} validation rows. Lower per_device_eval_batch_size", rows);
  }
  data.validation->keep_first(rows - rows % batch_size);
}

}  // namespace

RunData::RunData(const Settings& settings, PluginRegistry& registry, PluginSet& plugins,
                 const fs::path& tokenizer_dir, Json saved_schema, bool is_own) {
  const DataSettings& files = settings.data;
  Json held_out_before;
  if (saved_schema.is_object()) {
    held_out_before = saved_schema["held_out"];
    saved_schema.erase("held_out");
    schema_ = Schema::from_json(saved_schema);
  }
  std::map<const Library*, Instance*> readers;
  const auto open = [&](const TextSetting& file, const char* split, double share = 0,
                        const Json& identity = nullptr) {
    InstanceSpec spec = pick_reader(files.options, file, registry);
    if (readers.empty()) {
      reader_options = spec.public_options();
      reader_options["type"] = spec.library->id();
    }
    Instance*& reader = readers[spec.library];
    if (reader == nullptr) reader = &plugins.add(std::move(spec));
    const std::string schema = schema_ ? dump_json(schema_->to_json()) : "";
    auto dataset = std::make_shared<Dataset>(
        *reader, trainhost_data_request{TRAINHOST_DATA_REQUEST_STRUCT_SIZE, 0, file().c_str(),
                                        split, tokenizer_dir.c_str(), schema.c_str(), share});
    if (dataset->size <= 0)
      file.refuse("{} has no rows for the {} split. Give it more data", file(), split);
    dataset->identity = identity.is_null() ? file_identity(file()) : identity;
    return dataset;
  };

  const bool validates_on_train_file = settings.evaluates() && !files.validation_file.is_set();
  if (settings.run.do_train() || validates_on_train_file) {
    const Json identity = file_identity(files.train_file());
    const HeldOut held_out = HeldOut::decide(settings, held_out_before, is_own, identity);
    held_out_ = held_out.to_json(identity);
    const auto dataset = open(files.train_file, "train", held_out.percentage, identity);
    train.emplace("train", dataset);
    schema_ = dataset->schema;
    if (schema_->is_split && validates_on_train_file) {
      validation.emplace("validation",
                         open(files.train_file, "validation", held_out.percentage, identity));
    } else if (!schema_->is_split && held_out.percentage > 0) {
      hold_out(files.validation_split_percentage, held_out, *train,
               validation.emplace("validation", dataset));
      if (!validates_on_train_file) validation.reset();
    }
  }
  // Opened without an eval_strategy too, since a plugin may ask for an evaluation.
  if (files.validation_file.is_set() && (settings.run.do_train() || settings.run.do_eval()))
    validation.emplace("validation", open(files.validation_file, "validation"));
  if (settings.run.do_predict()) test.emplace("test", open(files.test_file, "test"));
  apply_limits(settings, *this);
}

std::vector<Split> RunData::views() const {
  std::vector<Split> views;
  for (const auto* split : {&train, &validation, &test}) {
    if (*split) views.push_back((*split)->view());
  }
  return views;
}

Json RunData::schema_to_save() const {
  Json schema = schema_ ? schema_->to_json() : Json();
  if (!held_out_.is_null()) schema["held_out"] = held_out_;
  return schema;
}

}  // namespace trainhost

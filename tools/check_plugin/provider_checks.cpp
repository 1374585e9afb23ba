// The checks of optimizers and data readers.
#include <fmt/format.h>
#include <trainhost/ext/data.h>

#include <map>
#include <numeric>

#include "base/files.hpp"
#include "base/text.hpp"
#include "tools/check_plugin/checks.hpp"
#include "tools/check_plugin/mock_run.hpp"

namespace trainhost {
namespace {

double sum_of_squares(const MockRun::Parameter& parameter) {
  const auto& weights = parameter.weights;
  return std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
}

/// One instance of a data plugin, and one file as its train_file.
class Reader {
 public:
  Reader(const PluginUnderTest& tested, const trainhost_data_ext& table, fs::path path)
      : run_(tested, "out"),
        table_(table),
        path_(std::move(path)),
        tokenizer_(tested.arguments()["tokenizer_name"]) {
    trainhost_test_set_model_config(run_.get(), "null");
    trainhost_test_set_argument(run_.get(), "train_file", dump_json(path_.string()).c_str());
    run_.create();
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    if (is_open_ && table_.close != nullptr) table_.close(dataset_);
  }

  /// Returns why the plugin refused the file, or "".
  std::string open() {
    fmt::print(stderr, "opening {}\n", path_.filename().string());  // the last line before a crash
    const std::string tokenizer = tokenizer_.is_string() ? tokenizer_.get<std::string>() : "";
    const trainhost_data_request request{.struct_size = TRAINHOST_DATA_REQUEST_STRUCT_SIZE,
                                         .path = path_.c_str(),
                                         .split = "train",
                                         .tokenizer_dir = tokenizer.c_str(),
                                         .training_schema = ""};
    is_open_ = table_.open(run_->self, &request, &dataset_) == TRAINHOST_OK;
    if (is_open_) return "";
    if (*run_->message == '\0') throw Error("open failed without calling set_error");
    return run_->message;
  }

  [[nodiscard]] int64_t size() const { return table_.size(dataset_); }
  [[nodiscard]] std::string describe() const {
    const char* schema = table_.describe == nullptr ? "{}" : table_.describe(dataset_);
    return schema == nullptr ? "" : schema;
  }

  /// Each column's bytes, from memory that was first filled with `filler`.
  std::map<std::string, std::string> read(const std::vector<int64_t>& indices, char filler) {
    Columns columns{std::ssize(indices), filler};
    const trainhost_batch batch{TRAINHOST_BATCH_STRUCT_SIZE, 0, &columns, add_column};
    const trainhost_status status = table_.read(dataset_, indices.data(), indices.size(), &batch);
    if (columns.has_bad_shape) throw Error("a column's shape[0] is not the number of rows");
    run_.check_status("read", status);
    if (columns.bytes.empty()) throw Error("read added no column");
    std::map<std::string, std::string> copies;
    for (const auto& [name, bytes] : columns.bytes) copies[name].assign(bytes.begin(), bytes.end());
    return copies;
  }

 private:
  struct Columns {
    int64_t rows;
    char filler;
    std::map<std::string, std::vector<char>> bytes;
    bool has_bad_shape = false;
  };

  static void* add_column(const trainhost_batch* batch, const char* name, uint32_t /*code*/,
                          uint32_t bits, uint32_t ndim, const int64_t* shape) {
    auto& columns = *static_cast<Columns*>(batch->host_data);
    columns.has_bad_shape |= ndim == 0 || shape[0] != columns.rows;
    if (columns.has_bad_shape) return nullptr;
    std::vector<char>& bytes = columns.bytes[name];
    bytes.reserve(1);  // an empty column still needs an address
    bytes.assign(std::accumulate(shape, shape + ndim, int64_t{bits / 8}, std::multiplies()),
                 columns.filler);
    return bytes.data();
  }

  MockRun run_;
  const trainhost_data_ext& table_;
  fs::path path_;
  Json tokenizer_;
  void* dataset_ = nullptr;
  bool is_open_ = false;
};

void check_bad_files(const PluginUnderTest& tested, const trainhost_data_ext& table,
                     const std::string& pattern) {
  const auto named = [&](const std::string& stem) {
    std::string name = pattern;
    std::erase_if(name, [](char letter) { return letter == '*' || letter == '/'; });
    return fs::absolute(stem + name);
  };
  if (Reader(tested, table, named("missing")).open().empty()) {
    throw Error("it opens a file that does not exist");
  }
  std::string noise;
  for (int i = 1; i <= 4096; ++i) noise += static_cast<char>(i * i * 73 >> 3);
  FileWriter(named("empty")).write("");
  FileWriter(named("noise")).write(noise);
  for (const char* stem : {"empty", "noise"}) Reader(tested, table, named(stem)).open();
}

void check_batches(const PluginUnderTest& tested, const trainhost_data_ext& table) {
  Reader reader(tested, table, tested.request.data_file);
  if (const std::string error = reader.open(); !error.empty()) {
    throw Error("open: " + error);
  }
  if (reader.size() < 1) throw Error("it finds no rows in " + tested.request.data_file);
  if (!Json::parse(reader.describe(), nullptr, false).is_object()) {
    throw Error("describe must return a JSON object");
  }
  const std::vector<int64_t> indices = {reader.size() - 1, 0, reader.size() / 2};
  const auto first = reader.read(indices, '\x55');
  reader.read({0}, 0);
  if (reader.read(indices, '\x2a') != first) {
    throw Error("the same indices gave two different batches, or part of a column was not filled");
  }
}

void check_group_rates(const PluginUnderTest& tested) {
  MockRun run(tested, "groups");
  run->group_scales[TRAINHOST_GROUP_NO_DECAY] = 0;
  const MockRun::Parameter& bias = run.parameters[1];
  const auto before = bias.weights;
  run.start();
  run.train();
  if (bias.weights != before) {
    throw Error(
        "it has the flag READS_GROUP_RATES, but changed a parameter whose learning_rate was 0");
  }
}

}  // namespace

void check_optimizer(const PluginUnderTest& tested) {
  MockRun run(tested, "out");
  const trainhost_optimizer_ext* optimizer = run.optimizer();

  const auto before = run.parameters;
  run.start();
  run.train();
  for (const auto hook : {optimizer->before_evaluation, optimizer->after_evaluation,
                          optimizer->before_save, optimizer->after_save}) {
    if (hook != nullptr) run.check_status("a before_ or after_ function", hook(run->self));
  }
  for (size_t i = 0; i < before.size(); ++i) {
    const MockRun::Parameter& after = run.parameters[i];
    if (!after.has_gradient && after.weights != before[i].weights) {
      throw Error("it changed a parameter whose has_gradient was 0");
    }
    if (after.has_gradient && !(sum_of_squares(after) < sum_of_squares(before[i]))) {
      throw Error(fmt::format("{} steps on a sum of squares took it from {:.6g} to {:.6g}",
                              MockRun::steps, sum_of_squares(before[i]), sum_of_squares(after)));
    }
  }
  run.finish();
  if (tested.library().has_flag(TRAINHOST_PLUGIN_READS_GROUP_RATES)) check_group_rates(tested);
}

void check_data(const PluginUnderTest& tested) {
  const auto* table = tested.library().extension<trainhost_data_ext>(TRAINHOST_EXT_DATA, 0);

  for (const std::string& entry : split(tested.library().plugin.provides, " ")) {
    if (entry.starts_with("data:")) check_bad_files(tested, *table, entry.substr(5));
  }
  if (tested.request.data_file.empty()) {
    throw NotApplicable("it survives bad files; --data FILE checks its batches too");
  }
  check_batches(tested, *table);
}

}  // namespace trainhost

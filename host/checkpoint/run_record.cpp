#include "host/checkpoint/run_record.hpp"

#include <set>

#include "base/safetensors.hpp"
#include "host/checkpoint/run_folder.hpp"

namespace trainhost {
namespace {

/// Format 1 picked the rows by the run's seed, and held out text even if it never evaluated.
Json held_out_in_format_1(const RunRecord& record) {
  const Json& settings = record.settings;
  const bool evaluated = settings.at("do_eval") == true || settings.at("eval_strategy") != "no" ||
                         settings.at("eval_on_start") == true;
  const bool holds_out = settings.at("validation_file").is_null() &&
                         (evaluated || record.config["data_schema"].contains("is_split"));
  return {{"percentage", holds_out ? settings.at("validation_split_percentage") : Json(0)},
          {"seed", settings.at(settings.at("data_seed").is_null() ? "seed" : "data_seed")},
          {"sampled_file", record.data.at("train_file")}};
}

/// Hidden files and runs' own folders come and go without changing the data.
std::set<fs::path> files_under(const fs::path& folder) {
  std::set<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.') ||
        (entry->is_directory() && fs::exists(entry->path() / ".lock"))) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      files.insert(entry->path());
    }
  }
  return files;
}

bool is_model_of_its_folder(const fs::path& file) {
  if (file.filename() == weights_name || file.filename() == best_weights_name) return true;
  const fs::path model = file.parent_path() / weights_name;
  return fs::is_regular_file(file) && fs::is_regular_file(model) &&
         Fingerprint::of_file(file) == Fingerprint::of_file(model);
}

Json to_json(const Fingerprint& print) { return {{"size", print.size}, {"crc32c", print.crc32c}}; }

}  // namespace

RunRecord RunRecord::read(const fs::path& weights) {
  const fs::path folder =
      is_model_of_its_folder(weights) ? fs::absolute(weights).parent_path() : weights;
  if (!fs::is_directory(folder) || !fs::exists(folder / "config.json")) return {};
  RunRecord record{folder, read_json_file(folder / "config.json")};
  if (!record.config.contains("data_schema")) return {};
  if (fs::exists(folder / "resume.json")) {
    const Json resume = read_json_file(folder / "resume.json");
    record.settings = resume.at("settings");
    record.data = resume.at("data");
  } else if (const Json ending = read_ending(folder); !ending.is_null()) {
    const Json& inputs = ending.at("inputs");
    record.settings = inputs.at("settings");
    record.data =
        inputs.contains("data") ? inputs["data"] : Json({{"train_file", inputs.at("train_file")}});
  }
  return record;
}

Json RunRecord::schema() const {
  Json schema = config.at("data_schema");
  if (has_format_1()) schema["held_out"] = held_out_in_format_1(*this);
  if (!schema.contains("held_out")) schema["held_out"] = {{"followed_seed", true}};
  return schema;
}

std::map<std::string, std::string> schema_as_metadata(const Json& config) {
  constexpr size_t most_bytes = 10'000'000;  // a tenth of what a header may have
  Json schema = config.value("data_schema", Json());
  if (!schema.contains("feature_names") && !schema.contains("label_names")) return {};
  schema.erase("held_out");  // equal weights make equal files, whatever form the data had
  const std::string text = dump_json(schema);
  if (text.size() > most_bytes) return {};
  return {{"data_schema", text}};
}

Json schema_in_metadata(const fs::path& weights) {
  if (!fs::is_regular_file(weights)) return nullptr;
  const std::string text =
      safetensors_metadata(MappedFile(weights).bytes(), weights.string(), "data_schema");
  return text.empty() ? Json() : parse_json(text, weights.string() + " (data_schema)");
}

Json file_identity(const fs::path& path) {
  std::error_code unreadable;
  if (fs::is_regular_file(path, unreadable)) return to_json(Fingerprint::of_file(path));
  if (!fs::is_directory(path, unreadable)) return nullptr;
  Fingerprint print;
  for (const fs::path& file : files_under(path))
    print.extend(
        dump_json({file.lexically_relative(path).string(), to_json(Fingerprint::of_file(file))}));
  return to_json(print);
}

Json sampled_identity(const fs::path& path) {
  constexpr size_t sample = 1 << 20;
  constexpr size_t samples = 64;
  if (!fs::is_regular_file(path)) return nullptr;
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  Fingerprint print;
  for (size_t first = 0; first < bytes.size(); first += std::max(sample, bytes.size() / samples)) {
    print.extend(bytes.substr(first, sample));
    file.evict(bytes.substr(first, sample));
  }
  return to_json({bytes.size(), print.crc32c});
}

}  // namespace trainhost

#include "host/app/merge.hpp"

#include "base/console.hpp"
#include "base/logging.hpp"
#include "base/wording.hpp"
#include "host/app/stored_model.hpp"
#include "host/config/load_settings.hpp"

namespace trainhost {
namespace {

constexpr const char* merge_usage =
    "trainhost merge ADAPTER --output_dir DIR [--dtype float32|bfloat16|float16] [--cache_dir DIR]";

CommandLine parse_merge_flags(const std::vector<std::string>& args, const Settings& settings) {
  CommandLine line = parse_command_line(args, settings, "").value_or(CommandLine());
  const auto applies = [](const auto& flag) {
    return flag.first == "output_dir" || flag.first == "dtype" || flag.first == "cache_dir";
  };
  if (line.run_file.empty() || !line.keys.contains("output_dir") || line.dry_run ||
      !std::ranges::all_of(line.keys, applies))
    throw input_error("the command is: {}", merge_usage);
  line.keys["model_name_or_path"] = std::exchange(line.run_file, "");
  line.keys["use_cpu"] = "true";
  line.reads_default_run_file = false;
  return line;
}

}  // namespace

int merge(const std::vector<std::string>& args) {
  if (std::ranges::count(args, "--help") + std::ranges::count(args, "-h") > 0) {
    console::print(
        fmt::format("usage: {}\n\nWrites a whole model that does what the adapter does on its "
                    "base. Its weights "
                    "have the base's type, unless --dtype names another.",
                    merge_usage));
    return 0;
  }
  Settings settings;
  const CommandLine line = parse_merge_flags(args, settings);
  read_settings(line, settings);
  const fs::path folder = settings.run.output_dir();
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    settings.run.output_dir.refuse("{} is not empty. Name a new folder", folder.string());
  // The base is read as it is stored, and only the result is converted.
  const Json dtype = settings.find("dtype")->json();
  settings.find("dtype")->set(nullptr);
  std::optional<at::ScalarType> type;
  if (dtype.is_string() && dtype != "auto")
    type = dtype == "float32" ? at::kFloat : dtype == "float16" ? at::kHalf : at::kBFloat16;

  const StoredModel model(settings, line);
  if (!model.source.has_adapter()) {
    throw input_error("{} is no adapter. Name the output_dir of a run with use_peft",
                      settings.model.model_name_or_path());
  }
  model.load_weights();
  fs::create_directories(folder);
  for (const OutputFile& file : model.files.export_merged(type)) file.write_into(folder);
  logging::info("The merged model is in " + short_path(folder));
  return 0;
}

}  // namespace trainhost

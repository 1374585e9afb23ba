#include "host/checkpoint/run_record.hpp"

#include "host/checkpoint/run_folder.hpp"

namespace trainhost {
namespace {

/// Format 1 picked the rows by the run's seed, and held out data that its reader splits even if it
/// never evaluated.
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

bool is_model_of_its_folder(const fs::path& file) {
  const fs::path model = weights_file(file.parent_path());
  if (file.filename() == model.filename() || file.filename() == best_weights_name) return true;
  return fs::is_regular_file(file) && fs::is_regular_file(model) &&
         Fingerprint::of_file(file) == Fingerprint::of_file(model);
}

}  // namespace

RunRecord RunRecord::read(const fs::path& weights) {
  const fs::path folder =
      is_model_of_its_folder(weights) ? fs::absolute(weights).parent_path() : weights;
  if (!fs::is_directory(folder) || !fs::exists(config_file(folder))) return {};
  RunRecord record{{folder, read_json_file(config_file(folder))}};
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
  record.schema = record.config["data_schema"];
  if (record.has_format_1()) record.schema["held_out"] = held_out_in_format_1(record);
  if (!record.schema.contains("held_out")) record.schema["held_out"] = {{"followed_seed", true}};
  return record;
}

}  // namespace trainhost

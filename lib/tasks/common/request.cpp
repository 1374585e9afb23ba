#include "lib/tasks/common/request.hpp"

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "lib/cache/cache.hpp"

namespace trainhost::tasks {
namespace {

ModelLimits read_limits(const Value& config) {
  const auto number = [&](const char* key) {
    return config[key].type() == TRAINHOST_TYPE_INT ? std::max<int64_t>(config[key].integer(), 0)
                                                    : 0;
  };
  int64_t stated = number("max_position_embeddings");
  if (stated == 0) stated = number("n_positions");
  double stretch = 1;
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const Value factor = config[key]["factor"];
    if (factor.type() == TRAINHOST_TYPE_INT || factor.type() == TRAINHOST_TYPE_FLOAT) {
      stretch = std::max(stretch, factor.number());
    }
  }
  return {number("vocab_size"), number("type_vocab_size"),
          static_cast<int64_t>(std::min(stated * stretch, 0x1p62)), stated};
}

/// The model is built after the data is opened, so it cannot be asked. "" for a model file.
std::string model_type(Host host) {
  Value type = host.argument("model")["type"];
  if (!type.is_set()) {
    // A model file is the model, whichever config lies beside its weights.
    std::error_code absent;
    if (std::filesystem::is_regular_file(host.argument("model_name_or_path").text_or(""), absent))
      return "";
    type = host.model_config()["model_type"];
  }
  return type.type() == TRAINHOST_TYPE_STRING ? type.text() : "";
}

void add_encoder_limits(const std::string& type, const Value& config, ModelLimits& limits) {
  const bool is_roberta = type == "roberta" || type == "xlm-roberta";
  limits.is_encoder = is_roberta || type == "bert" || type == "distilbert" || type == "modernbert";
  if (!limits.is_encoder) return;
  const Value padding = config["pad_token_id"];
  const int64_t id = padding.type() == TRAINHOST_TYPE_INT ? padding.integer() : int64_t{is_roberta};
  if (id >= 0 && id < limits.vocabulary) limits.padding_id = static_cast<int32_t>(id);
  if (limits.positions == 0) limits.positions = type == "modernbert" ? 8192 : 512;
  if (is_roberta) limits.positions -= limits.padding_id + 1;  // its positions start after that id
}

Schema parse_training_schema(std::string_view json) {
  constexpr const char* origin = "the data_schema in the model's config.json";
  Schema schema = Schema::from_json(parse_json(json, origin));
  if (schema.table_format > current_table_format) {
    throw input_error("{} is from a newer trainhost. Use that version", origin);
  }
  for (const char* key :
       {"task", "num_labels", "label_names", "feature_names", "label_columns", "columns",
        "table_format", "headerless", "large_inputs", "large_targets", "indicators"}) {
    const Json left = schema.extra.value(key, Json());
    if (left.is_null() || left == Json(left.type())) continue;  // absent, or empty
    throw input_error("{} has a value of the wrong type. Restore the file", origin);
  }
  schema.table_format = std::max<int64_t>(schema.table_format, 1);
  return schema;
}

/// A setting that is a name, a number or a list of them.
std::vector<std::string> names_in(const Value& setting) {
  if (!setting.is_set()) return {};
  std::vector<std::string> names;
  for (const Value& item :
       setting.type() == TRAINHOST_TYPE_LIST ? setting.items() : std::vector{setting}) {
    const bool is_literal = item.type() == TRAINHOST_TYPE_INT ||
                            item.type() == TRAINHOST_TYPE_FLOAT ||
                            item.type() == TRAINHOST_TYPE_BOOL;
    names.push_back(is_literal ? item.json() : item.text());
  }
  return names;
}

int64_t integer_or_zero(const Value& setting) { return setting.is_set() ? setting.integer() : 0; }

}  // namespace

void ModelLimits::check_token(int64_t id) const {
  if (id < 0) throw input_error("the token id {} is negative. Ids start at 0", id);
  if (vocabulary > 0 && id >= vocabulary) {
    throw input_error(
        "the token id {} is past the model's vocabulary of {}. Use the tokenizer that belongs to "
        "the model",
        id, vocabulary);
  }
}

Schema Request::table_schema() const {
  return {.task = trained.task,
          .num_labels = trained.num_labels,
          .label_names = trained.label_names,
          .feature_names = trained.feature_names,
          .label_columns = trained.label_columns,
          .table_format = trained.table_format,
          .headerless = trained.headerless,
          .large_inputs = trained.large_inputs,
          .large_targets = trained.large_targets,
          .indicators = trained.indicators};
}

std::vector<std::string> Request::names(const char* key) const {
  const Json value = setting(key);
  std::vector<std::string> found;
  for (const Json& item : value) {
    const std::string text = item.is_string() ? item.get<std::string>() : dump_json(item);
    for (const std::string& name :
         value.size() == 1 ? trainhost::split(text, ",") : std::vector{text})
      found.emplace_back(trim(name));
  }
  return found;
}

uint64_t Request::data_seed() const {
  const Json own = setting("data_seed"), seed = own.is_null() ? setting("seed") : own;
  return seed.is_null() ? 0 : seed.get<uint64_t>();
}

Request make_request(Host host, const trainhost_data_request& raw) {
  const auto optional = [&](const char* name) {
    return Value(host.raw()->option(host.raw(), name), name);
  };
  const Value config = host.model_config();
  const std::string type = model_type(host);
  Request request{.path = raw.path,
                  .split = raw.split,
                  .validation_percentage = raw.validation_percentage,
                  .is_trained = *raw.training_schema != '\0',
                  .limits = read_limits(config),
                  .model_labels = config["num_labels"].is_set()
                                      ? config["num_labels"].integer()
                                      : std::ssize(config["id2label"].items()),
                  .model_scales = type == "mlp" || type == "cnn",
                  .tokenizer_dir = raw.tokenizer_dir,
                  .cache_folder = [host] { return cache_folder(host); },
                  .loss = host.argument("loss").text_or(""),
                  .label_columns = names_in(host.argument("label_column")),
                  .ignored_columns = names_in(optional("ignore_columns")),
                  .padded_columns = names_in(optional("padded_columns")),
                  .text_column = optional("text_column").text_or(""),
                  .classes = names_in(optional(classes_option.name)),
                  .block_size = integer_or_zero(host.argument("block_size")),
                  .workers = integer_or_zero(host.argument("preprocessing_num_workers")),
                  .inform = [host](const std::string& text) { host.info(text); },
                  .warn = [host](const std::string& text) { host.warn(text); }};
  request.setting = [host](const char* key) {
    constexpr std::string_view of_reader = "data.";
    const bool is_option = std::string_view(key).starts_with(of_reader);
    return Json::parse((is_option
                            ? Value(host.raw()->option(host.raw(), key + of_reader.size()), key)
                            : host.argument(key))
                           .json());
  };
  add_encoder_limits(type, config, request.limits);
  if (request.limits.is_encoder || type == "vit" || type == "resnet") {
    if (config.is_set()) request.model_config = Json::parse(config.json());
    request.model_config["model_type"] = type;
  }
  if (config["image_processor"].is_set())
    request.model_config["image_processor"] = Json::parse(config["image_processor"].json());
  if (request.setting("do_regression") == true) request.loss = "mse";
  if (raw.struct_size >= TRAINHOST_SIZE_THROUGH(trainhost_data_request, more_path_count)) {
    request.validation_seed = raw.validation_seed;
    request.more_paths.assign(raw.more_paths, raw.more_paths + raw.more_path_count);
  }
  if (request.is_trained) request.trained = parse_training_schema(raw.training_schema);
  return request;
}

std::vector<std::string> usual_label_names() { return {"label", "labels", "target", "class"}; }

}  // namespace trainhost::tasks

#include "host/loop/predictions.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

namespace trainhost {
namespace {

/// Nested lists, as Tensor.tolist gives.
Json to_list(const at::Tensor& values) {
  if (values.dim() == 0 && !values.is_floating_point()) return values.item<int64_t>();
  if (values.dim() == 0 && values.scalar_type() == at::kDouble)
    return json_number(values.item<double>());
  // By way of its shortest spelling, so that 0.1f is not written as 0.10000000149011612.
  if (values.dim() == 0)
    return json_number(std::strtod(fmt::format("{}", values.item<float>()).c_str(), nullptr));
  Json list = Json::array();
  for (const at::Tensor& part : values.unbind()) list.push_back(to_list(part));
  return list;
}

}  // namespace

at::Tensor predicted_classes(const at::Tensor& logits, bool are_independent) {
  const bool is_single = logits.dim() == 1 || logits.size(-1) == 1;
  if (!are_independent && !is_single) return logits.argmax(-1);
  return (logits.dim() > 1 ? logits.squeeze(-1) : logits).gt(0).to(at::kLong);
}

PredictionLines::PredictionLines(Task task, const Json& config)
    : task_(task), are_independent_(config.value("loss", Json()) == "bce") {
  const Json::json_pointer names("/data_schema/label_names");
  if (config.contains(names) && config[names].is_array()) label_names_ = config[names];
}

std::string PredictionLines::next(const Batch& outputs) {
  if (outputs.find("predictions") == nullptr) {
    throw InputError(
        "do_predict: the model returns only its loss. Export it so that it returns logits too");
  }
  const at::Tensor* exact = outputs.find("exact_predictions");
  const at::Tensor& values = exact != nullptr ? *exact : outputs.at("predictions");
  const at::Tensor* mask = outputs.find("attention_mask");
  const bool has_classes = task_ == Task::classification || task_ == Task::causal_lm;
  const at::Tensor predictions = has_classes ? predicted_classes(values, are_independent_) : values;
  std::string lines;
  for (int64_t i = 0; i < values.size(0); ++i) {
    at::Tensor prediction = predictions[i];
    if (task_ == Task::causal_lm && mask != nullptr)
      prediction = prediction.masked_select((*mask)[i].ne(0));
    if (task_ == Task::regression && prediction.numel() == 1) prediction = prediction.squeeze();
    Json line = {{"index", row_++}, {"prediction", to_list(prediction)}};
    if (const at::Tensor* lines_in_file = outputs.find("line"))
      line["line"] = to_list((*lines_in_file)[i]);
    if (task_ == Task::classification) {
      line["logits"] = to_list(values[i]);
      const Json& number = line["prediction"];
      if (number.is_number() && number < label_names_.size())
        line["label"] = label_names_[number.get<size_t>()];
    }
    lines += dump_json(line) + "\n";
  }
  return lines;
}

}  // namespace trainhost

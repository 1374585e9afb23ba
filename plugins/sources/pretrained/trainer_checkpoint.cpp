#include "plugins/sources/pretrained/trainer_checkpoint.hpp"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import_read.h>

#include "base/errors.hpp"
#include "base/manifest.hpp"
#include "lib/pretrained/folder.hpp"

namespace trainhost {
namespace {

constexpr const char* new_run =
    "or name the checkpoint in model_name_or_path to start a new run from its weights";

c10::impl::GenericDict read_pickle(const fs::path& file) {
  if (!fs::exists(file))
    throw input_error("{} is missing, as under save_only_model. Name another checkpoint, {}",
                      file.string(), new_run);
  caffe2::serialize::PyTorchStreamReader archive(file.string());
  return torch::jit::readArchiveAndTensors("data", "", "", std::nullopt, std::nullopt,
                                           at::Device(at::kCPU), archive)
      .toGenericDict();
}

/// In transformers, a block of Llama's family lists its norms last.
void order_as_in_transformers(std::vector<Weight>& weights) {
  const auto block_of = [](const Weight& each) {
    constexpr std::string_view blocks = "model.layers.";
    return each.name.starts_with(blocks) ? each.name.substr(0, each.name.find('.', blocks.size()))
                                         : each.name;
  };
  for (auto first = weights.begin(), end = first; first != weights.end(); first = end) {
    end = std::find_if(first, weights.end(),
                       [&](const Weight& each) { return block_of(each) != block_of(*first); });
    std::stable_partition(
        first, end, [](const Weight& each) { return !each.name.ends_with("layernorm.weight"); });
  }
}

/// The file numbers the parameters: first those that decay and then the rest, each in the model's
/// order.
std::map<std::string, at::Tensor> read_optimizer(const fs::path& file,
                                                 std::vector<Weight> waiting) {
  const auto refuse = [&] {
    throw input_error(
        "{} is for other trainable parameters than this run's, or for other groups of them. Use "
        "the model and settings that wrote it, {}",
        file.string(), new_run);
  };
  order_as_in_transformers(waiting);
  const c10::impl::GenericDict saved = read_pickle(file),
                               states = saved.at("state").toGenericDict();
  const c10::List<c10::IValue> groups = saved.at("param_groups").toList();
  if (groups.size() != 2) refuse();
  std::map<std::string, at::Tensor> named;
  for (size_t group = 0; group < 2; ++group) {
    for (const c10::IValue& index : groups.get(group).toGenericDict().at("params").toList().vec()) {
      const auto state = states.find(index);
      at::Tensor moment;
      if (state != states.end() && state->value().toGenericDict().contains("exp_avg"))
        moment = state->value().toGenericDict().at("exp_avg").toTensor();
      // Versions of transformers order some embeddings differently, which their shapes tell apart.
      const auto own = std::ranges::find_if(waiting, [&](const Weight& each) {
        return each.decays == (group == 0) &&
               (!moment.defined() || moment.dim() < 2 || moment.sizes() == each.tensor.sizes());
      });
      if (own == waiting.end() || (moment.defined() && moment.sizes() != own->tensor.sizes()))
        refuse();
      for (const auto& part : state == states.end()
                                  ? c10::impl::GenericDict(states.keyType(), states.valueType())
                                  : state->value().toGenericDict()) {
        if (part.value().isTensor())
          named[own->name + "." + part.key().toStringRef()] = part.value().toTensor();
      }
      waiting.erase(own);
    }
  }
  if (!waiting.empty()) refuse();
  return named;
}

Json read_schedule(const fs::path& file) {
  Json numbers = Json::object();
  for (const auto& entry : read_pickle(file)) {
    const std::string key = entry.key().toStringRef();
    const c10::IValue& value = entry.value();
    if (value.isInt()) numbers[key] = value.toInt();
    if (value.isDouble() && std::isfinite(value.toDouble())) numbers[key] = value.toDouble();
    if (key == "_last_lr") numbers["rate"] = value.toList().get(0).toScalar().toDouble();
  }
  return numbers;
}

void require_same_classes(const fs::path& folder, const Json& config) {
  if (!fs::exists(folder / "config.json")) return;
  const Json theirs = read_json_file(folder / "config.json").value("id2label", Json());
  const Json ours = config.value("id2label", Json());
  const auto has_names = [](const Json& names) {
    return names.contains("0") && names["0"].is_string() && names["0"] != "LABEL_0";
  };
  if (!has_names(theirs) || !has_names(ours) || theirs == ours) return;
  throw input_error(
      "{} has the classes {:.200}, and this run has {:.200}. List them in that order in "
      "data.classes",
      folder.string(), dump_json(theirs), dump_json(ours));
}

}  // namespace

bool is_trainer_checkpoint(const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(folder / "trainer_state.json", unreadable) &&
         !fs::exists(folder / manifest_name) && !fs::exists(folder / "resume.json") &&
         fs::exists(folder / "training_args.bin");
}

ForeignCheckpoint read_trainer_checkpoint(const fs::path& folder, std::vector<Weight> trainable,
                                          const Json& config) {
  require_same_classes(folder, config);
  ForeignCheckpoint found{.state = read_json_file(folder / "trainer_state.json")};
  fs::path file = folder / "optimizer.pt";
  try {
    found.optimizer = read_optimizer(file, std::move(trainable));
    found.schedule = read_schedule(file.replace_filename("scheduler.pt"));
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    throw input_error(
        "{} is damaged, or holds more than tensors and numbers ({:.200}). Name another checkpoint, "
        "{}",
        file.string(), cause.substr(0, cause.find('\n')), new_run);
  }
  if (!found.state.value("best_metric", Json()).is_number()) return found;
  const Json best = found.state.value("best_model_checkpoint", Json()),
             step = found.state.value("best_global_step", Json());
  const std::string name = best.is_string() ? fs::path(best.get<std::string>()).filename() : "";
  found.best_step = step.is_number_integer() ? step.get<int64_t>()
                    : name.empty() ? found.state.at("global_step").get<int64_t>()
                                   : std::strtoll(&name[name.rfind('-') + 1], nullptr, 10);
  const fs::path weights =
      weights_file(found.state.at("global_step") == found.best_step
                       ? folder
                       : folder.parent_path() / fmt::format("checkpoint-{}", found.best_step));
  if (fs::exists(weights)) found.best_weights = weights;
  return found;
}

}  // namespace trainhost

#include "host/loop/evaluation.hpp"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "host/checkpoint/tensor_file.hpp"
#include "host/loop/predictions.hpp"

namespace trainhost {
namespace {

/// What one batch adds to the metrics, as doubles so that ranks can sum them.
enum Total : uint8_t { row_weighted_loss, scored_rows, correct_labels, all_labels, total_count };
using Totals = std::array<double, total_count>;

using Viewer = std::function<void(const Batch& outputs)>;

bool measures_accuracy(const Run& run) {
  return run.network.model().task() == Task::classification &&
         !run.settings.flag("prediction_loss_only");
}

bool has_perplexity(const Run& run) { return run.network.model().task() == Task::causal_lm; }

void add_accuracy(const at::Tensor& logits, const at::Tensor& labels, Totals& totals) {
  const at::Tensor classes =
      predicted_classes(logits, labels.numel() == logits.numel()).reshape(-1);
  at::Tensor expected = labels.reshape(-1);
  if (expected.is_floating_point() && expected.numel() == classes.numel())
    expected = expected.round();
  if (expected.numel() != classes.numel()) return;
  totals[correct_labels] += classes.eq(expected).sum().item<double>();
  totals[all_labels] += expected.ne(ignored_label).sum().item<double>();
}

/// Runs the model. Returns the columns for plugins and for PredictionLines, if they are wanted.
Batch run_batch(Run& run, Batch batch, bool keeps_outputs, Totals& totals) {
  const at::Tensor lines = take_lines(batch);
  const bool wants_accuracy = measures_accuracy(run);
  const Pass pass{false, keeps_outputs || wants_accuracy,
                  run.settings.number("label_smoothing_factor")};
  const at::NoGradGuard no_grad;
  const Output output = run.network.call("evaluation", [&](Model& model) {
    const Autocast autocast(run.device);
    return model.forward(run.device.move(batch), pass);
  });
  if (output.loss_sum.defined()) {
    const int64_t targets = run.network.call(
        "counting targets", [&](Model& model) { return model.count_targets(batch); });
    if (targets > 0) {
      totals[row_weighted_loss] += output.loss_sum.item<double>() / targets * batch.rows();
      totals[scored_rows] += batch.rows();
    }
  }

  Batch outputs;
  if (!pass.wants_predictions || !output.predictions.defined()) return outputs;
  const at::Tensor predictions = output.predictions.to(at::kCPU, at::kFloat).contiguous();
  if (const at::Tensor* labels = batch.find("labels"); labels != nullptr && wants_accuracy)
    add_accuracy(predictions, *labels, totals);
  if (!keeps_outputs) return outputs;
  outputs.columns.push_back({"predictions", predictions});
  // Plugins are promised float32, which would round a prediction such as a timestamp.
  if (output.predictions.scalar_type() == at::kDouble)
    outputs.columns.push_back({"exact_predictions", output.predictions.cpu()});
  if (lines.defined()) outputs.columns.push_back({"line", lines});
  for (const char* name : {"labels", "attention_mask"}) {
    if (const at::Tensor* column = batch.find(name)) outputs.columns.push_back({name, *column});
  }
  return outputs;
}

std::vector<Batch> gather(World& world, Batch own, bool keeps_outputs) {
  if (world.size() == 1) return {std::move(own)};
  std::vector<Batch> all(world.size());
  if (!keeps_outputs) return all;
  const std::vector<std::string> parts = world.all_gather(tensor_output("", own.columns).bytes());
  for (size_t rank = 0; rank < all.size(); ++rank) {
    for (const StoredTensor& stored :
         parse_safetensors(parts[rank], "another rank's predictions")) {
      all[rank].columns.push_back({stored.name, to_tensor(stored)});
    }
  }
  return all;
}

/// Batches are dealt to the ranks in turn, and every rank fires prediction_step for each. False if
/// a signal came.
bool run_batches(Run& run, const DataSplit& split, trainhost_event event, const Viewer& viewer,
                 Totals& totals) {
  const bool plugins_look = std::ranges::any_of(run.plugins.instances(), [](const Instance* each) {
    return each->library().has_flag(TRAINHOST_PLUGIN_READS_PREDICTIONS);
  });
  const bool keeps_outputs = run.world.bitwise_or(plugins_look || viewer) != 0;
  const int64_t batch_size = run.settings.integer("per_device_eval_batch_size");
  for (int64_t first = 0; first < event.batch_count; first += run.world.size()) {
    run.events.agree();
    if (run.events.interrupt() != 0) return false;
    const int64_t row = (first + run.world.rank()) * batch_size;
    std::vector<int64_t> indices(std::clamp<int64_t>(split.size() - row, 0, batch_size));
    std::iota(indices.begin(), indices.end(), row);
    Batch own;
    run.with_shared_failure([&] {
      if (!indices.empty())
        own = run_batch(run, split.read_with_lines(indices), keeps_outputs, totals);
    });
    run.events.agree();  // no plugin sees a round that has failed somewhere

    event.batch_index = first;
    for (const Batch& outputs : gather(run.world, std::move(own), keeps_outputs)) {
      if (event.batch_index == event.batch_count) break;
      const auto column = [&](const char* name) {
        return outputs.find(name) == nullptr ? at::Tensor() : outputs.at(name);
      };
      run.lender->predictions = column("predictions");
      run.lender->labels = column("labels");
      if (viewer) viewer(outputs);
      run.events.fire(event);
      ++event.batch_index;
    }
    run.lender->predictions.reset();
  }
  run.events.agree();
  run.world.sum(totals);
  return true;
}

std::optional<Record> measure(Run& run, const DataSplit& split, const char* prefix,
                              const Viewer& viewer) {
  const auto start = std::chrono::steady_clock::now();
  run.events.log_added_metrics();
  share_buffers(run);
  Optimizer* optimizer = run.is_training_over ? nullptr : run.optimizer.get();
  if (optimizer != nullptr) optimizer->before_evaluation();
  // Training must draw the same numbers whether or not, and however far, an evaluation ran.
  const std::vector<NamedTensor> random_state = run.device.random_state();

  const int64_t batch_size = run.settings.integer("per_device_eval_batch_size");
  const auto event_of = [&](uint32_t type) {
    trainhost_event event = run.plugins.blank_event(type);
    event.metric_prefix = prefix;
    event.batch_count = (split.size() + batch_size - 1) / batch_size;
    return event;
  };
  Services& services = run.plugins.services;
  services.metric_prefix = prefix;
  const trainhost_event step_event = event_of(TRAINHOST_EVENT_PREDICTION_STEP);
  Totals totals{};
  bool is_complete = false;
  const auto put_back = [&] {
    run.device.set_random_state(random_state);
    if (optimizer != nullptr) optimizer->after_evaluation();
    if (is_complete) return;
    services.metric_prefix = "";
    services.added_metrics = {};
  };
  try {
    run.events.fire(event_of(TRAINHOST_EVENT_EVALUATE_BEGIN));
    is_complete = run_batches(run, split, step_event, viewer, totals);
  } catch (...) {
    put_back();  // the last whole step is still to be saved
    throw;
  }
  put_back();
  if (!is_complete) return std::nullopt;

  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  Record record;
  const auto add = [&](const char* name, double value) {
    record.add(fmt::format("{}_{}", prefix, name), value);
  };
  if (totals[scored_rows] > 0) add("loss", totals[row_weighted_loss] / totals[scored_rows]);
  // Trainer does not log it, so it is there only to rank by.
  if (totals[scored_rows] > 0 && has_perplexity(run) &&
      run.settings.text("metric_for_best_model") == "eval_perplexity")
    add("perplexity", std::exp(totals[row_weighted_loss] / totals[scored_rows]));
  if (totals[all_labels] > 0) add("accuracy", totals[correct_labels] / totals[all_labels]);
  add("runtime", seconds);
  add("samples_per_second", split.size() / seconds);
  add("steps_per_second", step_event.batch_count / seconds);
  record.take(services.added_metrics);
  return record;
}

}  // namespace

std::optional<Record> evaluate(Run& run) {
  std::optional<Record> record = measure(run, *run.data.validation, "eval", nullptr);
  if (!record) return record;
  run.plugins.control.clear(TRAINHOST_LOG);
  run.events.log(*record, "eval");
  run.plugins.services.metric_prefix = "";
  run.plugins.control.clear(TRAINHOST_EVALUATE);
  run.events.fire_with(TRAINHOST_EVENT_EVALUATE, *record, "eval");
  run.events.log_added_metrics();
  return record;
}

std::optional<Record> predict(Run& run) {
  const auto measure_with = [&](const Viewer& viewer) {
    std::optional<Record> record = measure(run, *run.data.test, "test", viewer);
    if (!record) throw Interrupted{};  // also keeps a partial file from being published
    return record;
  };
  std::optional<Record> record;
  try {
    if (run.world.is_main()) {
      write_file_atomically(run.folder.path() / "predictions.jsonl", [&](FileWriter& file) {
        PredictionLines lines(run.network.model().task(), run.network.config());
        record = measure_with([&](const Batch& outputs) { file.write(lines.next(outputs)); });
      });
    } else {
      record = measure_with(nullptr);
    }
  } catch (const Interrupted&) {
    return std::nullopt;
  }
  run.plugins.services.metric_prefix = "";
  run.events.fire_with(TRAINHOST_EVENT_PREDICT, *record, "test");
  run.events.log_added_metrics();
  return record;
}

void check_best_metric(const Run& run) {
  const std::string metric = run.settings.text("metric_for_best_model");
  if (metric.empty() || !run.settings.flag("do_train")) return;
  std::vector<std::string> known{"eval_loss", "eval_runtime", "eval_samples_per_second",
                                 "eval_steps_per_second"};
  if (measures_accuracy(run)) known.insert(known.begin() + 1, "eval_accuracy");
  if (has_perplexity(run)) known.insert(known.begin() + 1, "eval_perplexity");
  for (const Instance* instance : run.plugins.instances()) {
    const std::vector<std::string> declared = split(instance->library().plugin.metrics, " ");
    for (const std::string& name : declared)
      known.push_back(name.find('/') == std::string::npos ? "eval_" + name : name);
    const bool could_add_any = declared.empty() &&
                               !instance->library().has_flag(TRAINHOST_PLUGIN_LOGGER) &&
                               (instance->handlers[TRAINHOST_EVENT_PREDICTION_STEP] != nullptr ||
                                instance->handlers[TRAINHOST_EVENT_EVALUATE_BEGIN] != nullptr ||
                                instance->handlers[TRAINHOST_EVENT_LOG] != nullptr);
    if (could_add_any) return;
  }
  if (std::ranges::count(known, metric) > 0) return;
  run.settings.refuse(
      "metric_for_best_model",
      fmt::format(
          "is {}, and an evaluation here gives: {}. Choose one, or load a plugin that adds it",
          metric, join(known)));
}

void share_buffers(Run& run) {
  if (run.world.size() == 1) return;
  for (const Weight& buffer : run.network.buffers()) {
    const at::Tensor staged = buffer.tensor.cpu();
    run.world.broadcast(std::span(static_cast<char*>(staged.data_ptr()), staged.nbytes()));
    if (!buffer.tensor.is_cpu()) buffer.tensor.copy_(staged);
  }
}

}  // namespace trainhost

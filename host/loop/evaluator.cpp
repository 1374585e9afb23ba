#include "host/loop/evaluator.hpp"

#include <c10/core/GradMode.h>

#include <chrono>
#include <numeric>

#include "base/text.hpp"
#include "host/loop/measures.hpp"
#include "host/ranks/transfers.hpp"

namespace trainhost {
namespace {

enum SumIndex : uint8_t { row_losses, scored_rows, first_measure };

/// Undefined if the batch lacks it.
at::Tensor column(const Batch& batch, const char* name) {
  return batch.find(name) == nullptr ? at::Tensor() : batch.at(name);
}

std::vector<Batch> gather(World& world, Batch own, bool keeps_outputs) {
  if (world.size() == 1) return {std::move(own)};
  std::vector<Batch> all(world.size());
  if (!keeps_outputs) return all;
  for (size_t rank = 0; auto& columns : all_gather(world, std::move(own.columns)))
    all[rank++].columns = std::move(columns);
  return all;
}

void join_tallies(World& world, Scorer::Tally& tally) {
  if (world.size() == 1) return;
  const auto of_each_rank = [&](std::vector<double>& values, const auto& add) {
    const std::string own(reinterpret_cast<const char*>(values.data()),
                          values.size() * sizeof(double));
    values.clear();
    for (const std::string& bytes : world.all_gather(own)) {
      std::vector<double> part(bytes.size() / sizeof(double));
      std::ranges::copy(bytes, reinterpret_cast<char*>(part.data()));
      add(values, part);
    }
  };
  of_each_rank(tally.sums, [](auto& sums, const auto& part) {
    sums.resize(std::max(sums.size(), part.size()));
    std::ranges::transform(part, sums, sums.begin(), std::plus());
  });
  of_each_rank(tally.kept, [](auto& kept, const auto& part) {
    kept.insert(kept.end(), part.begin(), part.end());
  });
}

/// Puts the trained weights back at the end of a scope.
struct SwapOut {
  ~SwapOut() { weights.swap_out(); }
  EvaluationWeights& weights;
};

}  // namespace

BatchRows Evaluator::rows_of(const DataSplit& split, int64_t index) const {
  const int64_t batch_size = settings_.per_device_eval_batch_size();
  std::vector<int64_t> rows(std::clamp<int64_t>(split.size() - index * batch_size, 0, batch_size));
  std::iota(rows.begin(), rows.end(), index * batch_size);
  return {&split, std::move(rows)};
}

/// Returns the columns for plugins and for the predictions file, if they are wanted.
Batch Evaluator::run_batch(const DataSplit& split, int64_t index, bool keeps_outputs,
                           Sums& sums) const {
  const std::vector<int64_t> rows = rows_of(split, index).indices;
  if (rows.empty()) return {};
  Batch outputs;
  const Batch batch =
      split.read(rows, {.upcoming = rows_of(split, index + world_.size()).indices}, &outputs);
  const Pass pass{false, keeps_outputs || scorer_.reads_predictions(), label_smoothing_};
  const c10::NoGradGuard no_grad;
  const Output output = network_.call("evaluation", [&](Model& model) {
    const Autocast autocast(network_.device());
    return model.forward(network_.device().move(batch), pass);
  });
  if (!network_.measure_names.empty())
    add_batch_measures(std::span(sums.own).subspan(first_measure), network_.measure_sums());
  const auto count = [&](Model& model) { return model.count_targets(batch); };
  if (const int64_t targets =
          output.loss_sum.defined() ? network_.call("counting targets", count) : 0;
      targets > 0) {
    sums.own[row_losses] += output.loss_sum.item<double>() / targets * batch.rows();
    sums.own[scored_rows] += batch.rows();
  }
  if (!pass.wants_predictions || !output.predictions.defined()) return {};
  // float32 would round a prediction such as a timestamp.
  const auto type = output.predictions.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  const at::Tensor predictions = output.predictions.to(at::kCPU, type).contiguous();
  if (scorer_.reads_predictions()) scorer_.accumulate(predictions, batch, sums.tally);
  if (!keeps_outputs) return {};
  outputs.columns.insert(outputs.columns.end(), {{"predictions", predictions},
                                                 {"labels", column(batch, "labels")},
                                                 {"mask", column(batch, scorer_.mask_name())}});
  std::erase_if(outputs.columns, [](const NamedTensor& each) { return !each.tensor.defined(); });
  return outputs;
}

/// Batches go to the ranks in turn, and every rank fires prediction_step for each. False if a
/// signal came.
bool Evaluator::run_batches(const DataSplit& split, trainhost_event event, const Viewer& viewer,
                            Sums& sums) {
  const bool plugins_look = std::ranges::any_of(plugins_.instances(), [](const Instance* each) {
    return each->library().has_flag(TRAINHOST_PLUGIN_READS_PREDICTIONS);
  });
  const bool keeps_outputs = world_.bitwise_or(plugins_look || viewer) != 0;
  for (event.batch_index = 0;;) {
    Batch own;
    if (event.batch_index < event.batch_count) {
      network_.run_pass(false, [&] {
        coordinator_.defer_errors([&] {
          own = run_batch(split, event.batch_index + world_.rank(), keeps_outputs, sums);
        });
      });
    }
    coordinator_.sync();  // no plugin sees a round that has failed somewhere
    if (event.batch_index == event.batch_count) break;
    if (coordinator_.is_interrupted()) return false;
    for (const Batch& outputs : gather(world_, std::move(own), keeps_outputs)) {
      if (event.batch_index == event.batch_count) break;
      const at::Tensor predictions = column(outputs, "predictions");
      shown_predictions = predictions.defined() ? predictions.to(at::kFloat) : predictions;
      shown_labels = column(outputs, "labels");
      shown_split_ = &split;
      shown_index_ = event.batch_index;
      if (viewer) viewer(outputs);
      events_.fire(event);
      ++event.batch_index;
    }
    shown_predictions.reset();
  }
  world_.sum(sums.own);
  join_tallies(world_, sums.tally);
  return true;
}

std::optional<Record> Evaluator::measure(const DataSplit& split, const char* prefix,
                                         Optimizer* optimizer, const Viewer& viewer) {
  const auto start = std::chrono::steady_clock::now();
  events_.log_added_metrics();
  network_.broadcast_buffers(world_);
  if (optimizer != nullptr) optimizer->before_evaluation();
  // Training must draw the same numbers whether or not, and however far, an evaluation ran.
  const std::vector<NamedTensor> random_state = network_.device().random_state();
  const int64_t batch_size = settings_.per_device_eval_batch_size();
  const int64_t batch_count = (split.size() + batch_size - 1) / batch_size;
  const auto event_of = [&](uint32_t type) {
    trainhost_event event = plugins_.blank_event(type);
    event.metric_prefix = prefix;
    event.batch_count = batch_count;
    return event;
  };
  PluginMetrics& from_plugins = plugins_.metrics();
  from_plugins.prefix = prefix;
  const std::vector<std::string>& measures = network_.measure_names;
  Sums sums{std::vector<double>(first_measure + measures.size() + 1)};
  bool is_complete = false;
  const auto clean_up = [&] {
    network_.device().set_random_state(random_state);
    if (optimizer != nullptr && optimizer->swaps_weights()) {
      network_.evaluation_weights.swap_out();  // it must find the weights that it left
      optimizer->after_evaluation();
      if (is_complete) network_.evaluation_weights.swap_in();
    }
    if (is_complete) return;
    from_plugins.prefix = "";
    from_plugins.added = {};
  };
  try {
    events_.fire(event_of(TRAINHOST_EVENT_EVALUATE_BEGIN));
    world_.meet();  // a callback may still be reading the weights
    network_.evaluation_weights.swap_in();
    is_complete = run_batches(split, event_of(TRAINHOST_EVENT_PREDICTION_STEP), viewer, sums);
  } catch (...) {
    clean_up();  // the last whole step is still to be saved
    throw;
  }
  clean_up();
  if (!is_complete) return std::nullopt;

  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  Record record;
  const auto add = [&](const std::string& name, double value) {
    record.add(prefix + ("_" + name), value);
  };
  std::optional<double> loss;
  if (sums.own[scored_rows] > 0)
    add("loss", loss.emplace(sums.own[row_losses] / sums.own[scored_rows]));
  for (const auto& [name, value] : scorer_.metrics(loss, sums.tally)) add(name, value);
  log_measures(record, prefix + std::string("_"), measures,
               std::span(sums.own).subspan(first_measure));
  add("runtime", seconds);
  add("samples_per_second", split.size() / seconds);
  add("steps_per_second", batch_count / seconds);
  record.take_metrics(from_plugins.added);
  return record;
}

std::vector<std::pair<std::string, const DataSplit*>> Evaluator::validation_sets() const {
  std::vector<std::pair<std::string, const DataSplit*>> sets;
  const auto add = [&](const DataSplit& split) {
    sets.emplace_back(split.set_name.empty() ? "eval" : "eval_" + split.set_name, &split);
  };
  if (data_.validation) add(*data_.validation);
  std::ranges::for_each(data_.more_validation, add);
  return sets;
}

std::optional<Record> Evaluator::evaluate(Optimizer* optimizer) {
  const SwapOut swap_out{network_.evaluation_weights};
  std::optional<Record> record = Record();
  for (const auto& [prefix, split] : validation_sets()) {
    network_.evaluation_weights.swap_out();
    std::optional<Record> part = measure(*split, prefix.c_str(), optimizer, nullptr);
    if (!part) return part;
    plugins_.metrics().prefix = "eval";
    record->take(*part);
  }
  plugins_.control.clear(TRAINHOST_LOG);
  events_.log(*record, "eval");
  plugins_.metrics().prefix = "";
  plugins_.control.clear(TRAINHOST_EVALUATE);
  events_.fire_with(TRAINHOST_EVENT_EVALUATE, *record, "eval");
  events_.log_added_metrics();
  world_.meet();
  return record;
}

std::optional<Record> Evaluator::predict(const fs::path& folder) {
  const SwapOut swap_out{network_.evaluation_weights};
  std::optional<Record> record;
  const auto run = [&](const Viewer& viewer) {
    record = measure(*data_.test, "test", nullptr, viewer);
    return record.has_value();
  };
  if (world_.is_main()) {
    scorer_.write_predictions(folder, data_.test->dataset().schema.id_column, run);
  } else {
    run(nullptr);
  }
  if (!record) return record;
  plugins_.metrics().prefix = "";
  events_.fire_with(TRAINHOST_EVENT_PREDICT, *record, "test");
  events_.log_added_metrics();
  world_.meet();
  return record;
}

void Evaluator::check_best_metric() const {
  const TextSetting& metric = settings_.metric_for_best_model;
  if (!metric.is_set()) return;
  std::vector<std::string> known = scorer_.metric_names();
  known.insert(known.begin(), "loss");
  std::ranges::copy(network_.measure_names, std::back_inserter(known));
  known.insert(known.end(), {"runtime", "samples_per_second", "steps_per_second"});
  for (const Instance* instance : plugins_.instances()) {
    const std::vector<std::string> declared = split(instance->library().plugin.metrics, " ");
    known.insert(known.end(), declared.begin(), declared.end());
    const bool could_add_any = declared.empty() &&
                               !instance->library().has_flag(TRAINHOST_PLUGIN_LOGGER) &&
                               (instance->handlers[TRAINHOST_EVENT_PREDICTION_STEP] != nullptr ||
                                instance->handlers[TRAINHOST_EVENT_EVALUATE_BEGIN] != nullptr ||
                                instance->handlers[TRAINHOST_EVENT_LOG] != nullptr);
    if (could_add_any) return;
  }
  for (const std::string& name : std::exchange(known, {})) {
    for (const auto& [prefix, split] : validation_sets())
      known.push_back(name.find('/') == std::string::npos ? prefix + "_" + name : name);
  }
  if (known.empty()) return;
  if (std::ranges::count(known, metric()) > 0) return;
  metric.refuse(
      "is {}, and an evaluation here gives: {}. Choose one, or load a plugin that adds it",
      metric(), join(known));
}

}  // namespace trainhost

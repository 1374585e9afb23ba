// The rules that tie keys together.
#include <fmt/format.h>

#include <cmath>
#include <trainhost/cpp/error.hpp>

#include "host/config/settings.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

void warn_if_changed(const Settings& settings, const char* key, const std::string& reason) {
  if (!settings.was_changed(key)) return;
  console::warn(fmt::format("{}: {} has no effect, because {}", settings.origin(key), key, reason));
}

bool follows_metric(const Settings& settings) {
  const std::string schedule = settings.text("lr_scheduler_type");
  return schedule == "reduce_lr_on_plateau" || schedule == "greedy";
}

void resolve_phases(Settings& settings) {
  const bool closes = settings.flag("do_eval") || settings.flag("do_predict");
  if (closes && !settings.is_set("train_file") && settings.origin("do_train").empty()) {
    settings.set("do_train", false);
  }
  if (settings.text("eval_strategy") != "no" && settings.origin("do_eval").empty())
    settings.set("do_eval", true);
  if (!settings.flag("do_train") && !settings.flag("do_eval") && !settings.flag("do_predict")) {
    settings.refuse("do_train", "is false, so there is nothing to do. Set do_eval or do_predict");
  }
  if (settings.flag("do_train") && !settings.is_set("train_file")) {
    throw InputError("there is no data to train on. Set train_file, or do_eval to only evaluate");
  }
  if (settings.flag("do_predict") && !settings.is_set("test_file")) {
    settings.refuse("do_predict", "needs data. Set test_file");
  }
  if (settings.flag("do_eval") && !settings.is_set("validation_file") &&
      !settings.is_set("train_file")) {
    settings.refuse("do_eval", "needs data. Set validation_file");
  }
  if (!settings.flag("do_predict")) warn_if_changed(settings, "test_file", "do_predict is not set");
  if (settings.is_set("validation_file")) {
    warn_if_changed(settings, "validation_split_percentage", "there is a validation_file");
  } else if (evaluates(settings) && settings.number("validation_split_percentage") == 0) {
    settings.refuse("validation_split_percentage",
                    "is 0, so there is nothing to evaluate on. Raise it, or set validation_file");
  }
  if (settings.text("resume_from_checkpoint") == "auto" && !settings.is_set("output_dir")) {
    settings.refuse("resume_from_checkpoint", "is auto, which looks in output_dir. Set output_dir");
  }
}

void resolve_intervals(Settings& settings) {
  for (const std::string action : {"logging", "eval", "save"}) {
    const std::string key = action + "_steps";
    const std::string strategy = action + "_strategy";
    if (settings.text(strategy) != "steps") {
      warn_if_changed(settings, key.c_str(),
                      fmt::format("{} is {}", strategy, settings.text(strategy)));
    }
    if (action == "eval" && (!settings.is_set(key) || settings.number(key) == 0)) {
      settings.set(key, settings["logging_steps"]);
    }
    const double steps = settings.number(key);
    if (steps > 1 && steps != std::floor(steps)) {
      settings.refuse(key, "must be a whole number of steps, or a share of them below 1");
    }
    if (steps == 0 && action != "save" && settings.text(strategy) == "steps") {
      settings.refuse(key, fmt::format("is 0. Raise it, or set {} to no", strategy));
    }
  }
  if (settings.number("warmup_steps") > 0) {
    warn_if_changed(settings, "warmup_ratio", "warmup_steps is set");
  }
}

void resolve_best_metric(Settings& settings) {
  if (!settings.is_set("metric_for_best_model") &&
      (follows_metric(settings) || settings.flag("load_best_model_at_end"))) {
    settings.set("metric_for_best_model", "loss");
  }
  std::string metric = settings.text("metric_for_best_model");
  if (metric.empty()) {
    if (settings.text("save_strategy") == "best") {
      settings.refuse("save_strategy", "is best, which needs metric_for_best_model. Set it");
    }
    warn_if_changed(settings, "greater_is_better", "metric_for_best_model is not set");
    return;
  }
  if (!metric.starts_with("eval_") && metric.find('/') == std::string::npos)
    metric.insert(0, "eval_");
  settings.set("metric_for_best_model", metric);
  if (!settings.is_set("greater_is_better")) {
    settings.set("greater_is_better", !metric.ends_with("loss") && !metric.ends_with("perplexity"));
  }
  if (settings.flag("do_train") && settings.text("eval_strategy") == "no") {
    constexpr const char* advice = "needs evaluations. Set eval_strategy to steps or epoch";
    if (follows_metric(settings)) settings.refuse("lr_scheduler_type", advice);
    if (settings.text("save_strategy") == "best") settings.refuse("save_strategy", advice);
    if (settings.flag("load_best_model_at_end")) settings.refuse("load_best_model_at_end", advice);
  }
}

}  // namespace

bool evaluates(const Settings& settings) {
  const bool while_training =
      settings.text("eval_strategy") != "no" || settings.flag("eval_on_start");
  return settings.flag("do_eval") || (settings.flag("do_train") && while_training);
}

void resolve_dependent_keys(Settings& settings) {
  resolve_phases(settings);
  resolve_intervals(settings);
  resolve_best_metric(settings);
  if (settings.flag("activation_checkpointing")) settings.set("gradient_checkpointing", true);
  if (settings.flag("bf16") && settings.flag("fp16")) {
    settings.refuse("fp16", "and bf16 are both set. Keep one of them");
  }
  if (settings.integer("max_steps") <= 0 && settings.number("num_train_epochs") == 0) {
    settings.refuse("num_train_epochs", "is 0. Raise it, or set do_train to false");
  }
  if (settings["optimizer"].contains("name")) {
    for (const char* key : {"optim", "adam_beta1", "adam_beta2", "adam_epsilon"}) {
      warn_if_changed(settings, key, "optimizer is set; use its kwargs");
    }
  } else if (!settings.text("optim").starts_with("adamw")) {
    for (const char* key : {"adam_beta1", "adam_beta2", "adam_epsilon"}) {
      warn_if_changed(settings, key, "optim is " + settings.text("optim"));
    }
  }
  const std::string schedule = settings.text("lr_scheduler_type");
  if (schedule == "constant" || follows_metric(settings)) {
    for (const char* key : {"warmup_steps", "warmup_ratio"}) {
      warn_if_changed(settings, key, "the schedule " + schedule + " has no warmup");
    }
  }
}

}  // namespace trainhost

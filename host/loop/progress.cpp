#include "host/loop/progress.hpp"

#include <type_traits>

namespace trainhost {
namespace {

/// The names are part of the checkpoint format.
template <class Self, class Visit>
void for_each_field(Self& self, Visit visit) {
  visit("global_step", self.global_step);
  visit("epoch", self.epoch);
  visit("epoch_index", self.epoch_index);
  visit("updates_in_epoch", self.updates_in_epoch);
  visit("has_started", self.has_started);
  visit("is_epoch_open", self.is_epoch_open);
  visit("owes_actions", self.has_pending_actions);
  visit("samples_seen", self.samples_seen);
  visit("tokens_seen", self.tokens_seen);
  visit("padded_tokens_seen", self.padded_tokens_seen);
  visit("seconds", self.seconds);
  visit("window_updates", self.window_updates);
  visit("window_skipped", self.window_skipped);
  visit("window_loss_count", self.window_loss_count);
  visit("window_loss_sum", self.window_loss_sum);
  visit("grad_norm", self.grad_norm);
  visit("learning_rate", self.learning_rate);
  visit("finite_loss_count", self.finite_loss_count);
  visit("finite_loss_sum", self.finite_loss_sum);
  visit("nonfinite_streak", self.nonfinite_streak);
  visit("best_metric", self.best_metric);
  visit("best_step", self.best_step);
  visit("loss_scale", self.loss_scale);
  visit("updates_at_loss_scale", self.updates_at_loss_scale);
}

}  // namespace

Json Progress::to_json() const {
  Json saved;
  for_each_field(*this, [&]<class T>(const char* name, const T& field) {
    saved[name] = std::is_same_v<T, double> ? json_number(field) : Json(field);
  });
  for (const double sum : window_measures) saved["window_measures"].push_back(json_number(sum));
  return saved;
}

Progress Progress::from_json(const Json& saved) {
  Progress progress;
  for_each_field(progress, [&]<class T>(const char* name, T& field) {
    if constexpr (std::is_same_v<T, double>) {
      field = number_from_json(saved.at(name));
    } else {
      saved.at(name).get_to(field);
    }
  });
  for (const Json& sum : saved.value("window_measures", Json()))
    progress.window_measures.push_back(number_from_json(sum));
  return progress;
}

}  // namespace trainhost

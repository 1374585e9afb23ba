// Gives the host the metrics and the predictions of the run's task.
#include "base/interfaces/object.hpp"
#include "lib/tasks/scoring/scorers.hpp"

namespace trainhost {
namespace {

struct ScoringPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Scorer> make(const Scorer::Request& request) const {
    return make_scorer(request, {host.argument("prediction_loss_only").boolean(),
                                 host.argument("metric_for_best_model").text_or("")});
  }
  static const void* extension(std::string_view id) {
    return object_extension<ScoringPlugin, Scorer>(id);
  }
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::ScoringPlugin,
                 {.id = "scoring",
                  .version = TRAINHOST_VERSION,
                  .description = "The metrics and the predictions of each task",
                  .provides = "interface:scorer"})

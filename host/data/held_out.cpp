#include "host/data/held_out.hpp"

#include <fmt/format.h>

#include "host/checkpoint/run_record.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

constexpr const char* share_key = "validation_split_percentage";
constexpr int64_t usual_seed = 42;

bool is_same_file(const Settings& settings, const Json& saved, const Json& file) {
  if (saved.contains("file")) return !file.is_null() && saved["file"] == file;
  return !file.is_null() &&
         saved.value("sampled_file", Json()) == sampled_identity(settings.text("train_file"));
}

}  // namespace

bool validates_on_train_file(const Settings& settings) {
  return !settings.is_set("validation_file") && evaluates(settings);
}

HeldOut HeldOut::decide(const Settings& settings, const Json& saved, bool goes_on,
                        const Json& file) {
  const bool validates = validates_on_train_file(settings);
  const double asked = settings.number(share_key);
  const bool resumes = goes_on && settings.flag("do_train");
  if (!saved.is_object() || !(resumes || is_same_file(settings, saved, file))) {
    if (!evaluates(settings) && !settings.is_set("validation_file") &&
        settings.was_changed(share_key)) {
      console::warn(fmt::format("{}: {} has no effect, because the run does not evaluate",
                                settings.origin(share_key), share_key));
    }
    // A model of format 1, copied away from its run, has only the user's word for its seed.
    const bool follows_seed = saved.contains("followed_seed");
    const int64_t unset = follows_seed ? settings.integer("seed") : usual_seed;
    return {validates ? asked : 0,
            settings.is_set("data_seed") ? settings.integer("data_seed") : unset};
  }

  HeldOut before{saved.value("percentage", 0.0), saved.value("seed", usual_seed)};
  if (!validates) return resumes ? before : HeldOut{0, before.seed};
  if (before.percentage == 0) {
    settings.refuse("train_file",
                    "has no rows left to evaluate on, because these weights were trained on all of "
                    "it. Name other rows in validation_file");
  }
  if (settings.origin(share_key).empty()) return before;
  // A smaller share is a part of the larger, so the model has not seen it either.
  if (resumes ? asked != before.percentage : asked > before.percentage) {
    settings.refuse(
        share_key,
        fmt::format(
            "is {}, and these weights were trained on all but {}% of train_file. Put it back",
            asked, before.percentage));
  }
  return {asked, before.seed};
}

}  // namespace trainhost

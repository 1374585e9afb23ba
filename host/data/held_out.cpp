#include "host/data/held_out.hpp"

#include "host/data/file_identity.hpp"

namespace trainhost {
namespace {

constexpr int64_t default_seed = 42;

bool is_same_file(const Json& saved, const Json& file, const fs::path& path) {
  if (file.is_null()) return false;
  if (saved.contains("file")) return saved["file"] == file;
  return saved.value("sampled_file", Json()) == sampled_identity(path);
}

}  // namespace

HeldOut HeldOut::decide(const Settings& settings, const Json& saved, bool is_own,
                        const Json& file) {
  const DataSettings& data = settings.data;
  const FloatSetting& share = data.validation_split_percentage;
  const bool validates = settings.evaluates() && !data.validation_file.is_set();
  const bool resumes = is_own && settings.run.do_train();
  if (!saved.is_object() || !(resumes || is_same_file(saved, file, data.train_file()))) {
    if (!settings.evaluates() && !data.validation_file.is_set())
      share.warn_of_no_effect("the run does not evaluate");
    // A model of format 1, copied away from its run, does not record its seed.
    const int64_t seed = saved.contains("followed_seed") ? settings.run.seed() : default_seed;
    return {validates ? share() : 0, data.data_seed.is_set() ? data.data_seed() : seed};
  }
  const HeldOut before{saved.value("percentage", 0.0), saved.value("seed", default_seed)};
  if (!validates) return resumes ? before : HeldOut{0, before.seed};
  if (before.percentage == 0) {
    data.train_file.refuse(
        "has no rows left to evaluate on, because these weights were trained on all of it. Name "
        "other rows in validation_file");
  }
  if (!share.was_given()) return before;
  // A smaller share is a part of the larger, so the model has not seen it either.
  if (resumes ? share() != before.percentage : share() > before.percentage) {
    share.refuse("is {}, and these weights were trained on all but {}% of train_file. Put it back",
                 share(), before.percentage);
  }
  return {share(), before.seed};
}

}  // namespace trainhost

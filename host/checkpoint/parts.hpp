// The saved parts for what lies below the loop. They refer to their arguments.
#pragma once

#include "host/checkpoint/saved_part.hpp"
#include "host/model/model_files.hpp"
#include "host/optim/optimizer.hpp"
#include "host/optim/parameter_groups.hpp"
#include "host/optim/schedule.hpp"

namespace trainhost {

SavedPart model_part(Network& network, const ModelFiles& files);
SavedPart optimizer_part(const Optimizer& optimizer, const Network& network, const Setting& key);
SavedPart groups_part(ParameterGroups& groups);
SavedPart schedule_part(Schedule& schedule);
SavedPart plugins_part(PluginSet& plugins);
SavedPart random_part(const Device& device, int64_t seed, int rank);

}  // namespace trainhost

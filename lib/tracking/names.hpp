// How trackers name things, as Trainer's own integrations do.
#pragma once

#include <string>
#include <string_view>

namespace trainhost {

/// eval_loss is eval/loss, test_loss is test/loss and loss is train/loss. A name with a slash
/// already has a group and stays as it is.
std::string grouped_name(std::string_view metric);

}  // namespace trainhost

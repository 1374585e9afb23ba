// trainhost merge: an adapter folded into its base model.
#pragma once

#include <string>
#include <vector>

namespace trainhost {

/// `args` are the words after "merge". Returns the exit code.
int merge(const std::vector<std::string>& args);

}  // namespace trainhost

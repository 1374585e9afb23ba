// The Hub's address and the user's token, from where huggingface_hub finds them.
#pragma once

#include <string>

#include "base/files.hpp"

namespace trainhost::hub {

/// Whether a variable's value means true.
bool is_on(const std::string& setting);
fs::path hf_home();
std::string configured_endpoint(std::string endpoint = "");
/// "" if there is none.
std::string find_token();

}  // namespace trainhost::hub

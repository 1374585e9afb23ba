// The user's settings for one instance, checked against what its plugin declares.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/json.hpp"
#include "host/plugins/library.hpp"

namespace trainhost {

/// Every declared option with its value, its default or null. `given` is an object or null, and
/// `owner` opens each message. `locate` finds the files of PATH options. Throws InputError.
Json resolve_options(std::span<const trainhost_option> declared, const Json& given,
                     const std::string& owner,
                     const std::function<std::string(const std::string&)>& locate = nullptr);

/// Resolved options without the secret ones, and with URLs cut before any password or query.
Json public_options(std::span<const trainhost_option> declared, Json resolved);

}  // namespace trainhost

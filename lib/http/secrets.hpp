// Keeps credentials out of messages, although servers and libcurl quote them in their errors.
#pragma once

#include <string>
#include <vector>

#include "lib/http/client.hpp"

namespace trainhost::http {

/// The credentials in a request, in each form that a server could quote.
std::vector<std::string> secrets_of(const Request& request);

/// With *** for each secret.
std::string mask_secrets(std::string text, const std::vector<std::string>& secrets);

/// With the address of each proxy in the environment redacted.
std::string without_proxy_credentials(std::string text);

}  // namespace trainhost::http

#pragma once

#include <memory>

#include "lib/tracking/sender.hpp"

namespace trainhost::comet {

struct Account {
  std::string base_url;  ///< without /clientlib
  std::string api_key;
};

/// `run` has "id", "parameters" and "tags", and perhaps "project", "workspace" and "name".
std::unique_ptr<Sender> make_sender(Account account, Json run, const SenderContext& context);

}  // namespace trainhost::comet

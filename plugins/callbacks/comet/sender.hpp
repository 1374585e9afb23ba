#pragma once

#include <memory>

#include "lib/delivery/sender.hpp"

namespace trainhost::comet {

struct Account {
  std::string base_url;  ///< without /clientlib
  std::string api_key;
};

/// `run` has "id", "parameters" and "tags", and perhaps "project", "workspace" and "name".
std::unique_ptr<delivery::Sender> make_sender(Account account, Json run,
                                              const delivery::Context& context);

}  // namespace trainhost::comet

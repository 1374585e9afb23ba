// The two ways to W&B. Both take a run with "id", "project" and "config", and perhaps "entity",
// "name", "group", "job_type", "notes" and "tags".
#pragma once

#include <memory>

#include "lib/tracking/sender.hpp"

namespace trainhost::wandb {

struct Account {
  std::string base_url;
  std::string api_key;
};

std::unique_ptr<Sender> make_online_sender(Account account, Json run, const SenderContext& context);

/// Writes a run for `wandb sync` under the run's "offline_dir".
std::unique_ptr<Sender> make_offline_sender(Json run, const SenderContext& context);

}  // namespace trainhost::wandb

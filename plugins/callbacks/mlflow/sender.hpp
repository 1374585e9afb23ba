#pragma once

#include <memory>

#include "lib/tracking/sender.hpp"

namespace trainhost::mlflow {

struct Server {
  std::string url;
  http::Headers headers;
  http::Settings tls;
};

/// MLflow chooses run ids, and may be down until after the first checkpoint. So a run's "id" is our
/// own, kept in a tag; with this prefix it is MLflow's id of a run that the user named.
inline constexpr std::string_view server_id_prefix = "mlflow:";

/// `run` has "id", "experiment" ({"name"} or {"id"}), "params" and "tags", and perhaps "name".
std::unique_ptr<Sender> make_sender(Server server, Json run, const SenderContext& context);

}  // namespace trainhost::mlflow

#include "host/plugins/instance.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "base/errors.hpp"
#include "base/interfaces/isolator.hpp"
#include "base/logging.hpp"
#include "host/plugins/finder.hpp"
#include "host/plugins/options.hpp"

namespace trainhost {

Json InstanceSpec::public_options() const {
  return trainhost::public_options(library->options, options);
}

Instance::Instance(InstanceSpec spec, HostContext& context)
    : spec_(std::move(spec)),
      context_(&context),
      options_(spec_.options),
      table_(make_host_table()) {
  table_.host_data = this;
  table_.instance_name = spec_.name.c_str();
  table_.state = &context.state;
  for (uint32_t type = 0; type < handlers.size(); ++type) handlers[type] = library().handler(type);
  if (IsolatedLibrary* isolated = library().isolated) {
    const auto find_provider = [](const std::string& id) {
      return Finder::bundled_provider_file("extension", id).string();
    };
    std::unique_ptr<Proxy> proxy = isolated->make_proxy({&table_, spec_.timeout, find_provider});
    call("create", [&] { return proxy->start(); });
    self_ = proxy_ = proxy.release();  // to destroy
  } else if (const auto create = library().plugin.create) {
    call("create", [&] { return create(&table_, &self_); });
  }
}

bool Instance::is_proxy_alive() const { return proxy_->is_alive(); }

trainhost_status Instance::restart() {
  return try_call("create", [&] { return proxy_->start(); });
}

Instance::~Instance() {
  if (const auto destroy = library().plugin.destroy) {
    try_call("destroy", [&] {
      destroy(self_);
      return TRAINHOST_OK;
    });
  }
  console::set_status(this, "");
}

void Instance::refuse_missing(const std::string& what) const {
  throw input_error("the plugin {} lacks {}, which it was picked for. Choose another",
                    library().path.string(), what);
}

trainhost_status Instance::fail(trainhost_status status, std::string message) {
  error_ = std::move(message);
  return status;
}

std::string Instance::error(const char* activity) const {
  return error_.empty() ? fmt::format("{} failed, and the plugin gave no reason", activity)
                        : error_;
}

bool Instance::is_on_training_thread(const char* function) const {
  if (std::this_thread::get_id() == context_->training_thread) return true;
  logging::warn(
      "{}: {} was called from a thread of the plugin's own, and works only on "
      "the training thread",
      name(), function);
  return false;
}

trainhost_status Instance::note_exception() {
  try {
    throw;
  } catch (const std::exception& error) {
    return fail(TRAINHOST_ERROR, fmt::format("an exception escaped from it: {}", error.what()));
  } catch (...) {
    return fail(TRAINHOST_ERROR, "an exception escaped from it");
  }
}

const char* event_name(uint32_t type) {
  constexpr const char* names[] = {"init_end",
                                   "train_begin",
                                   "epoch_begin",
                                   "step_begin",
                                   "substep_end",
                                   "gradients_ready",
                                   "pre_optimizer_step",
                                   "optimizer_step",
                                   "step_end",
                                   "epoch_end",
                                   "log",
                                   "evaluate_begin",
                                   "prediction_step",
                                   "evaluate",
                                   "predict",
                                   "save",
                                   "train_end",
                                   "exit"};
  static_assert(std::size(names) == TRAINHOST_EVENT_COUNT);
  return type < std::size(names) ? names[type] : "no event";
}

}  // namespace trainhost

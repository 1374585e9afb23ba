// Adds step times, throughput, memory and the model's size to the log.
#include <fcntl.h>
#include <trainhost/ext/tensors.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstring>
#include <trainhost/plugin.hpp>

#include "base/files.hpp"
#include "lib/tracking/run_config.hpp"

namespace trainhost {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// The steps since the last report.
struct Window {
  int64_t samples_before = 0;
  int64_t tokens_before = 0;
  int64_t steps = 0;
  Seconds within_steps{};
  Seconds between_steps{};
};

/// An isolated plugin's own process is not the one that trains.
std::string host_status_file() {
  const std::string parent = std::to_string(::getppid());
  return "/proc/" + (environment("TRAINHOST_PID") == parent ? parent : "self") + "/status";
}

class Telemetry {
 public:
  explicit Telemetry(Host host)
      : host_(host),
        tensors_(host.extension<trainhost_tensors_ext>(TRAINHOST_EXT_TENSORS)),
        every_steps_(number_option(host, "every_steps", 0, 1e15)),
        scales_loss_(host.argument("fp16").boolean()) {}

  void on_train_begin(Event& event) {
    memory_file_ = FileDescriptor(::open(host_status_file().c_str(), O_RDONLY | O_CLOEXEC));
    start_window(event.state());
    mark_ = Clock::now();
  }

  void on_step_begin(Event&) { window_.between_steps += lap(); }

  void on_step_end(Event& event) {
    window_.within_steps += lap();
    ++window_.steps;
    if (every_steps_ > 0 && event.step() % every_steps_ == 0) report(event.state());
  }

  void on_log(Event& event) {
    // The closing summary takes the steps that are left, so that a short run reports too.
    const bool is_due = event.metric("train_loss") || (every_steps_ == 0 && event.metric("loss"));
    if (is_due && window_.steps > 0) report(event.state());
  }

 private:
  Seconds lap() {
    const Clock::time_point before = std::exchange(mark_, Clock::now());
    return mark_ - before;
  }

  void start_window(const trainhost_state& state) {
    window_ = {.samples_before = state.num_samples_seen,
               .tokens_before = state.num_input_tokens_seen};
  }

  void report(const trainhost_state& state) {
    if (!std::exchange(reported_model_, true)) report_model();
    report_speed(state);
    report_process_memory();
    report_device_memory();
    if (scales_loss_) host_.add_metric("train_info/loss_scale", state.loss_scale);
    start_window(state);
  }

  void report_model() const {
    int64_t all = 0;
    int64_t trainable = 0;
    for (uint64_t i = 0; const auto* parameter = tensors_.parameter(host_.raw(), i); ++i) {
      all += parameter->element_count;
      if (parameter->trainable != 0) trainable += parameter->element_count;
    }
    host_.add_metric("model-info/num_parameters", all);
    host_.add_metric("model-info/trainable_parameters", trainable);
  }

  void report_speed(const trainhost_state& state) const {
    const double within = window_.within_steps.count();
    const double between = window_.between_steps.count();
    host_.add_metric("train_info/time_within_train_step", within / window_.steps);
    host_.add_metric("train_info/time_between_train_steps", between / window_.steps);
    host_.add_metric("train_info/samples_per_second",
                     (state.num_samples_seen - window_.samples_before) / (within + between));
    if (state.num_input_tokens_seen > 0) {
      host_.add_metric("train_info/tokens_per_second",
                       (state.num_input_tokens_seen - window_.tokens_before) / (within + between));
    }
  }

  void report_process_memory() const {
    std::array<char, 4096> buffer{};
    if (::pread(memory_file_.get(), buffer.data(), buffer.size() - 1, 0) <= 0) return;
    for (const auto& [field, name] : {std::pair("VmRSS:", "train_info/process_memory"),
                                      std::pair("VmHWM:", "train_info/process_memory_peak")}) {
      if (const char* line = std::strstr(buffer.data(), field))
        host_.add_metric(name, 1024 * std::strtod(line + std::strlen(field), nullptr));
    }
  }

  void report_device_memory() const {
    trainhost_device_memory memory{.struct_size = TRAINHOST_DEVICE_MEMORY_STRUCT_SIZE};
    const trainhost_status status = tensors_.device_memory(host_.raw(), &memory);
    if (status == TRAINHOST_NOT_FOUND) return;
    check(status);
    host_.add_metric("train_info/cuda_memory_allocated", memory.allocated_bytes);
    host_.add_metric("train_info/cuda_memory_allocated_peak", memory.peak_allocated_bytes);
    host_.add_metric("train_info/cuda_memory_reserved", memory.reserved_bytes);
    host_.add_metric("train_info/cuda_memory_reserved_peak", memory.peak_reserved_bytes);
  }

  Host host_;
  const trainhost_tensors_ext& tensors_;
  int64_t every_steps_;
  bool scales_loss_;
  FileDescriptor memory_file_;
  Clock::time_point mark_;
  Window window_;
  bool reported_model_ = false;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::Telemetry,
                 {.id = "telemetry",
                  .version = TRAINHOST_VERSION,
                  .description = "Logs step times, throughput, memory and the model's size",
                  .flags = TRAINHOST_PLUGIN_LOGGER,
                  .options = {
                      trainhost::option("every_steps", TRAINHOST_TYPE_INT, "0",
                                        "Report at multiples of this step; 1 is each step, and 0 "
                                        "is whenever the loss is logged"),
                  }})

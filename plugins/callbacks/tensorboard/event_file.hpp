// TensorBoard's event files: checksummed records that each hold one Event message.
#pragma once

#include <trainhost/ext/media.h>
#include <trainhost/plugin.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.hpp"
#include "lib/tracking/log_position.hpp"
#include "lib/tracking/protobuf.hpp"

namespace trainhost::tensorboard {

/// A Summary message: the values that share one step.
class Summary {
 public:
  void add_scalar(std::string_view tag, double value);
  void add_histogram(std::string_view tag, const trainhost_histogram& histogram);
  void add_text(std::string_view tag, std::string_view markdown);
  void add_media(const trainhost_media& media);
  /// Opens the run's row in the HParams table.
  void add_hparams(const Json& settings, double time);
  void add_hparams_end(bool succeeded, double time);

  [[nodiscard]] const Protobuf& message() const { return message_; }
  void clear() { message_.clear(); }

 private:
  void add_hparams_value(std::string_view tag, const Protobuf& content);

  Protobuf message_;
  Protobuf value_;  // reused, so that a scalar allocates nothing
};

/// An Event message as a record: its length and checksums are added.
std::string framed(std::string_view event);
/// The record that opens each file.
std::string version_record(double time);
/// Tells a TensorBoard that is already running to forget this step and all later ones.
std::string restart_record(double time, int64_t step);
std::string summary_record(double time, int64_t step, const Summary& summary);

/// The length of one of our files up to the end of its last summary that is kept; 0 if none is.
/// It reads no further than a torn or altered record.
size_t size_to_keep(std::string_view file, ResumeFilter& filter);

}  // namespace trainhost::tensorboard

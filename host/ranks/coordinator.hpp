// Keeps the ranks on the same branch: flags, signals and errors are merged before the loop reads
// them.
#pragma once

#include "base/errors.hpp"
#include "host/ranks/world.hpp"

namespace trainhost {

/// An error that every rank throws at the same point, so that all can end in order.
class SharedError : public Error {
 public:
  using Error::Error;
};

class Coordinator {
 public:
  Coordinator(World& ranks, PluginSet& plugins) : world(ranks), plugins_(plugins) {}

  /// Merges the ranks' flags and signals, and throws the first rank's error if any has one. Every
  /// rank calls it at the same points.
  void sync() {
    if (merge_flags()) throw_shared_error();
  }
  /// `sync`, but an error is left for the next one to throw. True if there is one.
  bool merge_flags();

  /// Runs `work`, which must not wait for another rank. With several ranks its error is thrown by
  /// the next `sync`, on all of them.
  template <class Work>
  void defer_errors(Work&& work) {
    if (world.size() == 1) return work();
    try {
      work();
    } catch (const std::exception& error) {
      if (!plugins_.failure) plugins_.failure.emplace(message_of(error));
    }
  }
  /// Whether every rank has thrown this.
  [[nodiscard]] bool is_shared(const std::exception& error) const {
    return world.size() == 1 || dynamic_cast<const SharedError*>(&error) != nullptr;
  }
  [[noreturn]] void throw_shared_error();

  /// As of the last `sync`: whether a signal or a pause ends this attempt, and which, in words.
  [[nodiscard]] bool is_interrupted() const { return !interruption_.empty(); }
  [[nodiscard]] const std::string& interruption() const { return interruption_; }
  [[nodiscard]] std::optional<double> take_rate_request() {
    return std::exchange(requested_rate_, std::nullopt);
  }
  [[nodiscard]] bool take_rescan_request() { return std::exchange(wants_rescan_, false); }
  /// Who raised STOP_TRAINING, on whichever rank. Every rank calls it.
  [[nodiscard]] StopRequest stop_request() { return first_request(plugins_.context.stop); }

  World& world;
  bool wants_rollback = false;  ///< as of the last `sync`, until the loop clears it

 private:
  [[nodiscard]] Json first_of_ranks(const Json& own);
  [[nodiscard]] StopRequest first_request(const FirstStopRequest& requests);

  PluginSet& plugins_;
  std::string interruption_;
  std::optional<double> requested_rate_;
  bool wants_rescan_ = false;
};

}  // namespace trainhost

// The processes of a data-parallel run. With one process every call is trivial.
#pragma once

#include <trainhost/ext/collective.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "host/plugins/plugin_set.hpp"
#include "host/plugins/registry.hpp"

namespace trainhost {

class World {
 public:
  /// Joins the other ranks if a launcher started this process. Refuses a launcher that the
  /// collective plugin cannot use, under which each copy would train alone.
  World(const TextSetting& collective, PluginRegistry& registry, PluginSet& plugins);

  [[nodiscard]] int rank() const { return place_.rank; }
  [[nodiscard]] int size() const { return place_.size; }
  [[nodiscard]] int local_rank() const { return place_.local_rank; }
  [[nodiscard]] bool is_main() const { return place_.rank == 0; }
  [[nodiscard]] bool reads_device_memory() const { return place_.reads_device_memory != 0; }

  // All ranks make the calls below in the same order.

  /// The tensor's memory is the collective's until `wait` returns.
  void start_sum(const DLTensor& tensor);
  void progress();
  void wait();
  void sum(std::span<double> values);
  /// Rank 0's bytes, on every rank.
  void broadcast(std::span<char> bytes);
  [[nodiscard]] std::string broadcast(std::string bytes);
  [[nodiscard]] std::vector<std::string> all_gather(std::string bytes);
  [[nodiscard]] uint64_t bitwise_or(uint64_t bits);

  /// This rank's share of the cores that it may run on.
  [[nodiscard]] int share_of_cores();

  /// Ends all ranks, after a failure that only this one knows of.
  [[noreturn]] void abort(int exit_code);

 private:
  void gather_equal_parts(const void* mine, uint64_t size, void* all);

  std::unique_ptr<Instance> instance_;
  const trainhost_collective_ext* table_ = nullptr;
  trainhost_world place_{.struct_size = TRAINHOST_WORLD_STRUCT_SIZE, .size = 1, .local_size = 1};
  std::vector<uint64_t> words_;  ///< one for each rank
};

}  // namespace trainhost

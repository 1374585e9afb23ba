#include "host/ranks/world.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.hpp"

namespace trainhost {
namespace {

struct Variable {
  const char* name = "";
  long value = 0;
};

Variable largest_of(std::initializer_list<const char*> variables) {
  Variable largest;
  for (const char* name : variables) {
    const long value = std::strtol(environment(name).c_str(), nullptr, 10);
    if (value > largest.value) largest = {name, value};
  }
  return largest;
}

/// What in the environment says that this process has peers; no variable if nothing does.
/// SLURM_NTASKS is left out: a batch script has it too, and there a single process is fine.
Variable evidence_of_peers() {
  const Variable size = largest_of({"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE",
                                    "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"});
  if (size.value > 1) return size;
  return largest_of({"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"});
}

/// PMIx, and PMI over a port, tell the size only to a process that joins.
bool has_launcher_of_unknown_size() {
  const bool is_single =
      largest_of({"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}).value == 1;
  return !environment("PMI_PORT").empty() || (!environment("PMIX_RANK").empty() && !is_single);
}

bool can_mpi_join() {
  const auto variables = {"PMI_SIZE", "PMI_PORT", "PMIX_RANK"};
  return std::ranges::any_of(variables,
                             [](const char* name) { return !environment(name).empty(); });
}

[[noreturn]] void refuse_launcher(const Variable& peers) {
  throw input_error(
      "{0} is {1}, but no other rank is found by MPI, so each copy would train alone into one "
      "folder. Start the run with MPICH's mpirun, or srun --mpi=pmi2, in place of torchrun or "
      "another launcher. For runs that are meant to be separate, unset {0}",
      peers.name, peers.value);
}

}  // namespace

World::World(const TextSetting& collective, PluginRegistry& registry, PluginSet& plugins) {
  const Variable peers = evidence_of_peers();
  if (peers.value == 0 && !has_launcher_of_unknown_size()) return;
  if (collective() == "mpi" && !can_mpi_join()) refuse_launcher(peers);
  std::optional<InstanceSpec> spec = registry.find_provider("collective", collective(), collective);
  if (!spec)
    collective.refuse("is {}, and no plugin provides that. Build or load one", collective());
  instance_ = plugins.create(std::move(*spec));
  table_ = &instance_->require<trainhost_collective_ext>(
      TRAINHOST_EXT_COLLECTIVE, TRAINHOST_SIZE_THROUGH(trainhost_collective_ext, abort));
  instance_->call("join", [&] { return table_->join(instance_->self(), &place_); });
  if (peers.value > 0 && size() == 1) refuse_launcher(peers);
  words_.resize(size());
  plugins.state().rank = rank();
  plugins.state().local_rank = local_rank();
  plugins.state().world_size = size();
}

void World::start_sum(const DLTensor& tensor) {
  instance_->call("start_sum", [&] { return table_->start_sum(instance_->self(), &tensor); });
}

void World::progress() {
  if (table_->progress == nullptr) return;
  instance_->call("progress", [&] { return table_->progress(instance_->self()); });
}

void World::wait() {
  instance_->call("wait", [&] { return table_->wait(instance_->self()); });
}

void World::sum(std::span<double> values) {
  if (size() == 1) return;
  auto count = static_cast<int64_t>(values.size());
  int64_t stride = 1;
  start_sum({values.data(), {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, &count, &stride, 0});
  wait();
}

void World::broadcast(std::span<char> bytes) {
  if (size() == 1) return;
  instance_->call("broadcast", [&] {
    return table_->broadcast(instance_->self(), bytes.data(), bytes.size(), 0);
  });
}

std::string World::broadcast(std::string bytes) {
  uint64_t length = bytes.size();
  broadcast(std::span(reinterpret_cast<char*>(&length), sizeof length));
  bytes.resize(length);
  broadcast(std::span(bytes));
  return bytes;
}

void World::gather_equal_parts(const void* mine, uint64_t size, void* all) {
  instance_->call("all_gather",
                  [&] { return table_->all_gather(instance_->self(), mine, size, all); });
}

std::vector<std::string> World::all_gather(std::string bytes) {
  if (size() == 1) return {std::move(bytes)};
  const uint64_t length = bytes.size();
  gather_equal_parts(&length, sizeof length, words_.data());
  const uint64_t longest = std::ranges::max(words_);
  bytes.resize(longest);
  std::string all(longest * size(), '\0');
  gather_equal_parts(bytes.data(), longest, all.data());
  std::vector<std::string> parts(size());
  for (int each = 0; each < size(); ++each) parts[each] = all.substr(each * longest, words_[each]);
  return parts;
}

uint64_t World::bitwise_or(uint64_t bits) {
  if (size() == 1) return bits;
  gather_equal_parts(&bits, sizeof bits, words_.data());
  for (const uint64_t word : words_) bits |= word;
  return bits;
}

int World::share_of_cores() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  ::sched_getaffinity(0, sizeof cores, &cores);
  char machine[256] = {};
  ::gethostname(machine, sizeof machine - 1);
  // Ranks that a launcher has bound to cores of their own share with nobody.
  const std::string place =
      machine + std::string(reinterpret_cast<const char*>(&cores), sizeof cores);
  const auto sharers = static_cast<int>(std::ranges::count(all_gather(place), place));
  return std::max(1, CPU_COUNT(&cores) / sharers);
}

void World::abort(int exit_code) {
  table_->abort(instance_->self(), exit_code);
  std::_Exit(exit_code);
}

}  // namespace trainhost

#include "plugins/collectives/nccl/rendezvous.hpp"

#ifdef TRAINHOST_HAS_MPI
#include <mpi.h>
#endif

#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "base/files.hpp"

namespace trainhost::nccl {
namespace {

/// The first of the variables that is set; -1 if none is.
int number_in(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (const std::string text = environment(name); !text.empty())
      return static_cast<int>(std::strtol(text.c_str(), nullptr, 10));
  }
  return -1;
}

class StoreRendezvous : public Rendezvous {
 public:
  StoreRendezvous(trainhost_world& world, double timeout_seconds) {
    world.rank = number_in({"RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"});
    world.size =
        number_in({"WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"});
    world.local_rank =
        number_in({"LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"});
    world.local_size = std::max(1, number_in({"LOCAL_WORLD_SIZE", "SLURM_STEP_TASKS_PER_NODE",
                                              "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}));
    if (world.rank < 0 || world.rank >= world.size || world.local_rank < 0)
      throw InputError(
          "MASTER_ADDR is set, and this process has no rank. Set RANK, LOCAL_RANK and WORLD_SIZE");
    is_main_ = world.rank == 0;
    c10d::TCPStoreOptions options;
    if (const int port = number_in({"MASTER_PORT"}); port > 0) options.port = port;
    // torchrun's own process may serve that port already.
    options.isServer = is_main_ && environment("TORCHELASTIC_USE_AGENT_STORE") != "True";
    options.timeout = std::chrono::milliseconds(std::llround(timeout_seconds * 1000));
    options.useLibUV = false;  // not every build of LibTorch has it
    store_ = c10::make_intrusive<c10d::TCPStore>(environment("MASTER_ADDR"), options);
  }

  void share(UniqueId& id) override {
    const std::string key = "trainhost/nccl/" + environment("TORCHELASTIC_RESTART_COUNT");
    if (is_main_) store_->set(key, std::vector<uint8_t>(id.begin(), id.end()));
    std::vector<uint8_t> bytes = store_->get(key);
    bytes.resize(id.size());
    std::ranges::copy(bytes, id.begin());
  }

 private:
  bool is_main_;
  c10::intrusive_ptr<c10d::Store> store_;
};

#ifdef TRAINHOST_HAS_MPI
/// MPI's own handler ends the job after an error.
class MpiRendezvous : public Rendezvous {
 public:
  explicit MpiRendezvous(trainhost_world& world) {
    int thread_support = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &thread_support);
    MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world.size);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &world.local_rank);
    MPI_Comm_size(machine, &world.local_size);
    MPI_Comm_free(&machine);
  }
  ~MpiRendezvous() override { MPI_Finalize(); }
  MpiRendezvous(const MpiRendezvous&) = delete;
  MpiRendezvous& operator=(const MpiRendezvous&) = delete;

  void share(UniqueId& id) override {
    MPI_Bcast(id.data(), static_cast<int>(id.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
  }
};
#endif

}  // namespace

std::unique_ptr<Rendezvous> Rendezvous::join(trainhost_world& world, double timeout_seconds) {
#ifdef TRAINHOST_HAS_MPI
  // torchrun may itself run under a launcher, whose variables are then not about this process.
  if (environment("TORCHELASTIC_RUN_ID").empty() &&
      !(environment("PMI_SIZE") + environment("PMI_PORT")).empty())
    return std::make_unique<MpiRendezvous>(world);
#endif
  if (environment("MASTER_ADDR").empty()) {
    throw InputError(
        "the ranks cannot find each other. Set MASTER_ADDR to the machine of rank 0, or start the "
        "run with torchrun, MPICH's mpirun or srun --mpi=pmi2");
  }
  return std::make_unique<StoreRendezvous>(world, timeout_seconds);
}

}  // namespace trainhost::nccl

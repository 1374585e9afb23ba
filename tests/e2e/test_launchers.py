"""What a launcher's variables make of a run: one process, a world, or a refusal."""

import pytest
from harness import TINY_LM
from scripts import mpirun

RUN = TINY_LM | {"max_steps": 2}
SRUN = {"SLURM_NTASKS": 1, "SLURM_STEP_NUM_TASKS": 1, "SLURM_PROCID": 0}


@pytest.mark.parametrize(
    "env",
    [
        SRUN | {"PMIX_RANK": 0},
        {"OMPI_COMM_WORLD_SIZE": 1, "PMIX_RANK": 0},
        {"SLURM_NTASKS": 4, "SLURM_PROCID": 0},
    ],
    ids=["srun", "open mpi", "batch script"],
)
def test_a_single_task_trains_without_mpi(trainhost, env):
    assert trainhost.run(RUN, "--no_plugin", "mpi", env=env).state["global_step"] == 2


@pytest.mark.parametrize(
    "env",
    [
        {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 0, "PMIX_RANK": 0},
        {"MV2_COMM_WORLD_SIZE": 2},
        {"SLURM_PROCID": 1},
        SRUN | {"PMIX_RANK": 1},
        {"WORLD_SIZE": 1, "PMIX_RANK": 0},
    ],
    ids=str,
)
def test_a_task_that_may_have_peers_never_trains_alone(trainhost, env):
    result = trainhost.run(RUN, env=env, code=2)
    assert "srun --mpi=pmi2" in result.text
    assert not result.out.exists()


def test_ranks_find_each_other_when_the_launcher_gives_only_a_port(trainhost):
    over_a_port = trainhost.run(RUN, launcher=[*mpirun(2), "-pmi-port"])
    assert over_a_port.weights == trainhost.run(RUN, out="usual", launcher=mpirun(2)).weights

"""Runs and plugin settings that the host's own tests share."""

from harness import TINY_LM, TOOLCHAIN, fixture_plugin

LOG, EVALUATE, SAVE, STOP_EPOCH, STOP_TRAINING, SKIP_UPDATE, DETACH, KEEP_CHECKPOINT = (1 << bit for bit in range(8))
FINISHED, STOPPED, INTERRUPTED, FAILED, DETACHED = range(1, 6)
AUTO = ("--resume_from_checkpoint", "auto")

# 40 made-up rows in order, so 10 steps an epoch.
ROWS = {
    "model": {"type": "mlp", "hidden": [8], "input_scaling": "none"},
    "data": {"type": fixture_plugin("noted_rows")},
    "train_file": "made-up",
    "validation_file": "made-up",
    "train_sampling_strategy": "sequential",
    "per_device_train_batch_size": 4,
    "per_device_eval_batch_size": 20,
    "learning_rate": 0.01,
    "num_train_epochs": 2,
    "save_strategy": "no",
}

# Dropout, shuffling, accumulation with a short last update, and intervals that do not line up.
BUSY_LM = TINY_LM | {
    "config_overrides": "resid_pdrop=0.1,attn_pdrop=0.1,embd_pdrop=0.1",
    "per_device_train_batch_size": 3,
    "per_device_eval_batch_size": 3,
    "gradient_accumulation_steps": 3,
    "num_train_epochs": 3,
    "warmup_steps": 2,
    "logging_steps": 3,
    "eval_strategy": "epoch",
    "save_steps": 4,
    "include_num_input_tokens_seen": "non_padding",
    "load_best_model_at_end": True,
}


def mpirun(ranks):
    return [TOOLCHAIN / "mpirun", "-launcher", "fork", "-hosts", "127.0.0.1", "-n", ranks]


def puppet(at="", library="puppet", **options):
    """An instance of the fixture that does one thing at one event."""
    return {"library": fixture_plugin(library), "at": at, **options}


def signal_at(at, step, number, **options):
    return puppet(at, step=step, action="signal", number=int(number), fresh_only=True, times=1, **options)


def exits(result, name, rank=0):
    """The (reason, exit code) of each exit event that a puppet instance got."""
    return [tuple(map(int, line.split())) for line in (result.out / f"{name}.exit{rank}").read_text().splitlines()]


def steps_of(result, event):
    return [int(line.split()[1]) for line in result.events if line.split()[0] == event]


def rows_read(trainhost, rank=0):
    """What noted_rows was asked for since the last call."""
    path = trainhost.folder / f"rows_read.{rank}"
    rows = [int(line) for line in path.read_text().split()]
    path.unlink()
    return rows


def assert_same_run(result, unbroken):
    assert result.history == unbroken.history
    assert result.weights == unbroken.weights

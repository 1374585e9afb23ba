"""Isolated plugins that die, for test_isolation.py and for the fuller ./run check isolation."""

import contextlib
import os
import re
import signal
from pathlib import Path

from harness import TINY_MLP, fixture_plugin
from scripts import AUTO

# Every event happens in it.
RUN = TINY_MLP | {
    "max_train_samples": 192,
    "gradient_accumulation_steps": 2,
    "num_train_epochs": 2,
    "logging_steps": 1,
    "eval_strategy": "steps",
    "eval_steps": 2,
    "save_steps": 2,
    "do_predict": True,
    "test_file": TINY_MLP["train_file"],
    "per_device_eval_batch_size": 1024,
}
OCCASIONS = [
    *("init_end", "train_begin", "epoch_begin", "step_begin", "substep_end", "gradients_ready", "pre_optimizer_step"),
    *("optimizer_step", "step_end", "epoch_end", "log", "evaluate_begin", "prediction_step", "evaluate", "predict"),
    *("save", "train_end", "exit", "save_state", "destroy"),
]
CAUSES = {
    "segfault": "crashed with SIGSEGV",
    "abort": "crashed with SIGABRT",
    "exit": "exited with code 0",
    "hang": "was killed after the 0.5 s of plugin_timeout",
}


def faulty(at="", how="segfault", **options):
    return {"library": fixture_plugin("faulty"), "at": at, "how": how, **options}


def notes(trainhost, name):
    """The (what, number, number) lines of one instance of the fixture."""
    path = trainhost.folder / f"{name}.notes"
    lines = path.read_text().splitlines() if path.exists() else []
    return [(what, int(first), int(second)) for what, first, second in map(str.split, lines)]


def meeting(trainhost, name):
    """The step at which an instance first met its fault, and its process id; None until it has."""
    return next(((step, pid) for what, step, pid in notes(trainhost, name) if what == "meets"), None)


def kill_isolated(process, but=None):
    """Kills the processes of a run's isolated plugins."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            pid, parent = int(stat.parent.name), int(stat.read_text().rpartition(") ")[2].split()[1])
            if parent == process.pid and pid != but:
                os.kill(pid, signal.SIGKILL)


def run_with_faults(trainhost, faults, *args, code=0):
    """One run with an instance for each (occasion, how, on_error). Each must be reported."""
    plugins = {
        f"{at}-{how}-{policy}": faulty(at, how, on_error=policy, step=0 if at in OCCASIONS[:2] else 3)
        for at, how, policy in faults
    }
    limit = {"plugin_timeout": 0.5} if any(how == "hang" for _, how, _ in faults) else {}
    result = trainhost.run(RUN, *args, isolate="all", plugins=plugins, code=code, **limit)
    for name, (at, how, _) in zip(plugins, faults, strict=True):
        during = "saving its state" if at == "save_state" else at
        report = f"{name} failed during {during} at step {meeting(trainhost, name)[0]}: its process {CAUSES[how]}\\b"
        if at == "destroy":
            report = f"{name}: its process {CAUSES[how]} in destroy"
        assert re.search(report, result.text), f"no line has {report}:\n{result.text}"
    return result, plugins


def check_the_run_goes_on(trainhost, unbroken, faults):
    result, plugins = run_with_faults(trainhost, faults)
    assert result.weights == unbroken.weights
    assert result.history == unbroken.history
    for name, (at, _, policy) in zip(plugins, faults, strict=True):
        is_restarted = policy == "warn" and at not in ("exit", "destroy")
        assert [what for what, _, _ in notes(trainhost, name)].count("init_end") == 1 + is_restarted, name


def check_the_run_is_saved(trainhost, unbroken, at, hows):
    failed, plugins = run_with_faults(trainhost, [(at, how, "fail") for how in hows], code=int(at != "destroy"))
    step, _ = meeting(trainhost, next(iter(plugins)))
    assert max(failed.checkpoints, default=0) >= step
    assert trainhost.run(RUN, *AUTO, isolate="all", plugins=plugins).weights == unbroken.weights


def check_the_start_is_refused(trainhost, unbroken, at, how):
    """A fault in create or load, in a run that resumes."""
    trainhost.run(RUN, isolate="all", plugins={"f": faulty("step_end", "fail", step=3)}, code=1)
    (trainhost.folder / "f.done").unlink()
    plugins = {"f": faulty(at, how, on_error="warn")}
    limit = {"plugin_timeout": 0.5} if how == "hang" else {}
    refused = trainhost.run(RUN, *AUTO, isolate="all", plugins=plugins, code=1, **limit)
    place = "in create" if at == "create" else "while its state was restored"
    assert f"f: its process {CAUSES[how]} {place}" in refused.text
    assert trainhost.run(RUN, *AUTO, isolate="all", plugins=plugins).weights == unbroken.weights

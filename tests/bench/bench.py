"""Measures trainhost beside Trainer, Lightning and a bare PyTorch loop, and prints one table."""

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles

from runner import BUILD, HERE, Contender, Run, Runner
from table import Row, figure, render, verdict
from workloads import WORKLOADS

sys.path.insert(0, str(HERE.parent / "e2e"))

from fake_trackers import FakeWandb
from harness import free_port
from recording_server import RecordingServer
from scripts import mpirun

PROGRAMS = {"trainhost": "trainhost", "Trainer": "trainer", "Lightning": "lightning", "bare loop": "bare"}


@cache
def race(runner: Runner, workload: str) -> dict[str, list[Run]]:
    runs = runner.alternate(workload, {name: Contender(program, {}) for name, program in PROGRAMS.items()})
    losses = [run.loss for each in runs.values() for run in each]
    # The language models start from the same weights.
    if WORKLOADS[workload].config and not all(abs(loss / losses[0] - 1) < 1e-4 for loss in losses):
        sys.exit(f"the contenders did not do the same work on {workload}; their losses are {losses}")
    return runs


def samples(runs: dict[str, list[Run]], measure: Callable[[Run], float]) -> dict[str, list[float]]:
    return {name: [measure(run) for run in each] for name, each in runs.items()}


def step_time(name: str, targets: dict[str, float], runner: Runner) -> Row:
    workload = WORKLOADS[name]
    times = samples(race(runner, name), lambda run: 1e3 * run.step_time(workload.warm_up))
    return Row(workload.title, "ms a step", times, targets)


def memory(runner: Runner) -> Row:
    peaks = samples(race(runner, "distilgpt2"), lambda run: run.peak_bytes / 1e9)
    return Row("distilgpt2, peak memory", "GB", peaks, {"Trainer": 1 / 0.75})


def startup(runner: Runner) -> Row:
    times = samples(race(runner, "gpt2"), lambda run: run.step_ends[0])
    return Row("Start to the end of the small GPT-2's first step", "s", times, {"Trainer": 10})


def checkpoint(runner: Runner) -> Row:
    settings = {"per_device_train_batch_size": 1, "max_steps": 2, "save_strategy": "steps", "save_steps": 1}
    runs = runner.alternate(
        "distilgpt2", {name: Contender(PROGRAMS[name], settings) for name in ("trainhost", "Trainer")}
    )
    return Row(
        "distilgpt2, pause for a checkpoint", "ms", samples(runs, lambda run: 1e3 * run.pause_after(1)), {"Trainer": 1}
    )


def loggers(runner: Runner) -> Row:
    steps, rounds = 120, 3 * runner.rounds  # the difference is small beside the noise
    logging = {
        "logging_strategy": "steps",
        "logging_steps": 1,
        "plugins": {"tensorboard": {}, "wandb": {}, "jsonl": {}},
    }
    wandb = FakeWandb()
    with RecordingServer(wandb).open() as server:
        contenders = {
            "trainhost": Contender("trainhost", {"max_steps": steps} | logging, wandb.env(server)),
            "silent": Contender("trainhost", {"max_steps": steps}),
        }
        runs = runner.alternate("gpt2", contenders, rounds)
    if len(wandb.losses()) != steps * rounds:
        sys.exit(f"the wandb stand-in got {len(wandb.losses())} of {steps * rounds} losses")
    times = samples(runs, lambda run: 1e3 * run.step_time(WORKLOADS["gpt2"].warm_up))
    low, slowdown, high = quantiles(a / b - 1 for a, b in zip(times["trainhost"], times["silent"], strict=True))
    outcome = verdict(slowdown < 0.03) if high - low < 0.06 else "too noisy to tell"
    remark = f"{slowdown:+.1%} on {figure(times['silent'])} without; under 3%: {outcome}"
    return Row("Small GPT-2, tensorboard, wandb and jsonl every step", "ms a step", times, {}, remark)


def ranks(runner: Runner) -> Row:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--no_python"]
    torchrun += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    single = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    longer = {"max_steps": 45}
    contenders = {
        "trainhost": Contender("trainhost", longer, single, [str(word) for word in mpirun(2)]),
        "Trainer": Contender("trainer", longer | {"use_cpu": True, "ddp_backend": "gloo"}, single, torchrun),
        "trainhost alone": Contender("trainhost", longer, single),
        "Trainer alone": Contender("trainer", longer, single),
    }
    times = samples(runner.alternate("gpt2", contenders), lambda run: 1e3 * run.step_time(WORKLOADS["gpt2"].warm_up))
    # A step of two ranks covers two batches.
    ours, theirs = (2 * median(times[f"{name} alone"]) / median(times[name]) for name in ("trainhost", "Trainer"))
    remark = f"{ours:.2f}x the throughput of 1 rank (Trainer {theirs:.2f}x); 1.7x: {verdict(ours >= 1.7)}"
    return Row("Small GPT-2, 2 ranks of 1 thread", "ms a step", times, {}, remark)


def dispatch(runner: Runner) -> Row:
    ours = [float(runner.execute(BUILD / "tests/bin/dispatch_bench")[0].split()[0]) for _ in range(runner.rounds)]
    theirs = [float(line) for line in runner.script("callback_cost.py", str(runner.rounds)).split()]
    remark = f"under 20 ns: {verdict(median(ours) < 20)}"
    return Row("An event, for each plugin or callback", "ns", {"trainhost": ours, "Trainer": theirs}, {}, remark)


def tokenizer(runner: Runner) -> Row:
    speeds = json.loads(runner.script("tokenizer_speed.py", str(runner.rounds), "--threads", str(runner.threads)))
    ours, theirs = ([1e3 / speed for speed in speeds[name]] for name in ("trainhost", "tokenizers"))
    return Row("Tokenizing, beside `tokenizers`", "ms a MB", {"trainhost": ours, "Trainer": theirs}, {"Trainer": 1})


ROWS: dict[str, Callable[[Runner], Row]] = {
    "mlp": partial(step_time, "mlp", {"Trainer": 6, "bare loop": 3}),
    "gpt2": partial(step_time, "gpt2", {"Trainer": 1.8}),
    "llama": partial(step_time, "llama", {}),
    "distilgpt2": partial(step_time, "distilgpt2", {"Trainer": 1.5}),
    "memory": memory,
    "startup": startup,
    "checkpoint": checkpoint,
    "loggers": loggers,
    "ranks": ranks,
    "dispatch": dispatch,
    "tokenizer": tokenizer,
}


def describe_setting(runner: Runner) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "lightning", "tokenizers"))
    return (
        f"{processor[1] if processor else 'Unknown processor'}, {runner.threads} threads; {packages}.\n"
        f"Medians of {runner.rounds} rounds ± half their range. A ratio is that column's figure over ours."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all but llama by default")
    parser.add_argument("--rounds", type=int, default=3, help="how often each contender runs (3)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for each contender (all)")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}. Choose from {', '.join(ROWS)}")
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")

    # Beside the build, because /tmp may be in memory, where a checkpoint would cost nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        runner = Runner(Path(folder), options.rounds, options.threads)
        rows = []
        for name in options.rows or [name for name in ROWS if name != "llama"]:
            print(f"measuring {name}", file=sys.stderr)
            rows.append(ROWS[name](runner))
    print(f"\n{render(rows)}\n\n{describe_setting(runner)}")


if __name__ == "__main__":
    main()

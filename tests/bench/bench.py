"""Measures trainhost beside Trainer, TRL, Lightning and bare PyTorch loops, or another build, and prints one table."""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles

from isolation_cost import isolation
from runner import BUILD, HERE, KEEP_FREED_MEMORY, Contender, Run, Runner
from table import OTHER_BUILD, Row, figure, render
from workloads import WORKLOADS

sys.path.insert(0, str(HERE.parent / "e2e"))

from fake_trackers import FakeWandb
from harness import free_port
from recording_server import RecordingServer
from scripts import mpirun

PYTHON_PROGRAMS = {"Trainer": "trainer", "Lightning": "lightning", "bare loop": "bare", "compiled": "compiled"}
HAS_BF16 = bool(re.search(r"\b(avx512_bf16|amx_bf16)\b", Path("/proc/cpuinfo").read_text()))


def line_up(runner: Runner, ours: Contender, peers: dict[str, Contender]) -> dict[str, Contender]:
    """This build and its peers. With --against, the other build takes the peers' place."""
    return {"trainhost": ours} | (
        {OTHER_BUILD: replace(ours, build=runner.other_build)} if runner.other_build else peers
    )


@cache
def race(runner: Runner, workload: str) -> dict[str, list[Run]]:
    peers = {name: Contender(program, {}) for name, program in PYTHON_PROGRAMS.items()}
    if workload != "mlp":
        del peers["Lightning"]  # it is the bare loop with an overhead that only the MLP shows
    if WORKLOADS[workload].job == "chat":
        del peers["compiled"]  # it compiles again as the lengths change
    runs = runner.alternate(workload, line_up(runner, Contender("trainhost", {}), peers))
    losses = [run.loss for each in runs.values() for run in each]
    # Only the MLP in Python starts from other weights.
    is_comparable = WORKLOADS[workload].config or runner.other_build
    tolerance = 1e-2 if WORKLOADS[workload].bf16 else 1e-4
    if is_comparable and not all(abs(loss / losses[0] - 1) < tolerance for loss in losses):
        sys.exit(f"the contenders did not do the same work on {workload}; their losses are {losses}")
    return runs


def samples(runs: dict[str, list[Run]], measure: Callable[[Run], float]) -> dict[str, list[float]]:
    return {name: [measure(run) for run in each] for name, each in runs.items()}


@cache
def product_rate(runner: Runner, bf16: bool) -> float:
    rate = float(runner.script("product_rate.py", "bfloat16" if bf16 else "float32"))
    return rate if bf16 else max(rate, float(runner.execute(BUILD / "tests/bin/product_bench")[0]))


def step_time(name: str, runner: Runner) -> Row:
    workload = WORKLOADS[name]
    times = samples(race(runner, name), lambda run: 1e3 * run.step_time(workload.warm_up))
    row = Row(workload.title, "ms a step", times)
    if (operations := runner.folder / name / "operations.txt").exists():
        row.limit = 1e3 * float(operations.read_text()) / product_rate(runner, workload.bf16)
    return row


def memory(name: str, runner: Runner) -> Row:
    return Row(f"{name}, peak memory", "GB", samples(race(runner, name), lambda run: run.peak_bytes / 1e9))


def startup(runner: Runner) -> Row:
    times = samples(race(runner, "gpt2"), lambda run: run.step_ends[0])
    return Row("Start to the end of the small GPT-2's first step", "s", times)


def checkpoint(runner: Runner) -> Row:
    settings = {"per_device_train_batch_size": 1, "max_steps": 2, "save_strategy": "steps", "save_steps": 1}
    contenders = line_up(runner, Contender("trainhost", settings), {"Trainer": Contender("trainer", settings)})
    pauses: dict[str, list[float]] = {name: [] for name in contenders}
    copies = []
    # A virtual machine takes freed memory back within seconds, and is then slow to provide it. So all wait alike.
    for _ in range(runner.rounds):
        for name, contender in contenders.items():
            time.sleep(6)
            pauses[name].append(1e3 * runner.alternate("distilgpt2", {name: contender}, 1)[name][0].pause_after(1))
        time.sleep(6)
        copies.append(1e3 * float(runner.script("copy_time.py", runner.folder / "distilgpt2")))
    note = f"A bare copy of that state into fresh memory takes {figure(copies)} ms."
    return Row("distilgpt2, pause for a checkpoint", "ms", pauses, note)


def loggers(runner: Runner) -> Row:
    steps, rounds = 120, 3 * runner.rounds  # the difference is small beside the noise
    logging = {
        "logging_strategy": "steps",
        "logging_steps": 1,
        "plugins": {"tensorboard": {}, "wandb": {}, "jsonl": {}},
    }
    wandb = FakeWandb()
    with RecordingServer(wandb).open() as server:
        ours = Contender("trainhost", {"max_steps": steps} | logging, wandb.env(server))
        contenders = line_up(runner, ours, {"silent": Contender("trainhost", {"max_steps": steps})})
        runs = runner.alternate("gpt2", contenders, rounds)
    sent = steps * rounds * len(contenders.keys() - {"silent"})
    if len(wandb.losses()) != sent:
        sys.exit(f"the wandb stand-in got {len(wandb.losses())} of {sent} losses")
    times = samples(runs, lambda run: 1e3 * run.step_time(WORKLOADS["gpt2"].warm_up))
    row = Row("Small GPT-2, tensorboard, wandb and jsonl every step", "ms a step", times)
    if "silent" in times:
        low, middle, high = quantiles(a / b - 1 for a, b in zip(times["trainhost"], times["silent"], strict=True))
        row.note = f"Without loggers a step takes {figure(times['silent'])} ms. "
        row.note += f"They add {middle:+.1%}, with quartiles of {low:+.1%} and {high:+.1%}."
    return row


def ranks(runner: Runner) -> Row:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--no_python"]
    torchrun += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    single = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    longer = {"max_steps": 45}
    peers = {
        "Trainer": Contender("trainer", longer | {"use_cpu": True, "ddp_backend": "gloo"}, single, torchrun),
        "trainhost alone": Contender("trainhost", longer, single),
        "Trainer alone": Contender("trainer", longer, single),
    }
    contenders = line_up(runner, Contender("trainhost", longer, single, [str(word) for word in mpirun(2)]), peers)
    times = samples(runner.alternate("gpt2", contenders), lambda run: 1e3 * run.step_time(WORKLOADS["gpt2"].warm_up))
    row = Row("Small GPT-2, 2 ranks of 1 thread", "ms a step", times)
    if "Trainer" in times:
        # A step of two ranks covers two batches.
        ours, theirs = (2 * median(times[f"{name} alone"]) / median(times[name]) for name in ("trainhost", "Trainer"))
        row.note = f"Two ranks have {ours:.2f} times the throughput of one, and Trainer's {theirs:.2f} times."
    return row


def dispatch(runner: Runner) -> Row:
    builds = {name: each.build for name, each in line_up(runner, Contender("trainhost", {}), {}).items()}
    times: dict[str, list[float]] = {name: [] for name in builds}
    for _ in range(runner.rounds):
        for name, build in builds.items():
            times[name].append(float(runner.execute(build / "tests/bin/dispatch_bench")[0].split()[0]))
    if not runner.other_build:
        times["Trainer"] = [float(line) for line in runner.script("callback_cost.py", str(runner.rounds)).split()]
    return Row("An event, for each plugin or callback", "ns", times)


def tokenizer(runner: Runner) -> Row:
    flags = ["--threads", str(runner.threads), *(["--against", str(runner.other_build)] if runner.other_build else [])]
    speeds = json.loads(runner.script("tokenizer_speed.py", str(runner.rounds), *flags))
    ours, theirs, *mapped = ([1e3 / speed for speed in each] for each in speeds.values())
    if runner.other_build:
        return Row("Tokenizing", "ms a MB", {"trainhost": ours, OTHER_BUILD: theirs})
    note = f"`datasets.map` takes {figure(mapped[0])} ms a MB."
    return Row("Tokenizing, beside `tokenizers`", "ms a MB", {"trainhost": ours, "Trainer": theirs}, note)


def generation(runner: Runner) -> Row:
    builds = [BUILD, *filter(None, [runner.other_build])]
    command = [sys.executable, HERE / "generation_speed.py", str(runner.rounds), *builds]
    ours, theirs = json.loads(runner.execute(*map(str, command), **KEEP_FREED_MEMORY)[0])
    if runner.other_build:
        return Row("distilgpt2, generating", "ms a token", {"trainhost": ours, OTHER_BUILD: theirs})
    return Row("distilgpt2, generating, beside transformers", "ms a token", {"trainhost": ours, "Trainer": theirs})


ROWS: dict[str, Callable[[Runner], Row | list[Row]]] = {
    **{name: partial(step_time, name) for name, each in WORKLOADS.items() if HAS_BF16 or not each.bf16},
    "memory": partial(memory, "distilgpt2"),
    "lora_memory": partial(memory, "lora"),
    "startup": startup,
    "checkpoint": checkpoint,
    "loggers": loggers,
    "ranks": ranks,
    "dispatch": dispatch,
    "isolation": isolation,
    "tokenizer": tokenizer,
    "generation": generation,
}


def describe_setting(runner: Runner) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("torch", "transformers", "trl", "lightning", "tokenizers")
    )
    return (
        f"{processor[1] if processor else 'Unknown processor'}, {runner.threads} threads; {packages}.\n"
        f"The best rate of a float32 product is {product_rate(runner, False) / 1e9:.0f} GFLOP/s.\n"
        f"Medians of {runner.rounds} rounds ± half their range. A ratio is the best peer's figure over ours."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all but llama by default")
    parser.add_argument("--rounds", type=int, default=3, help="how often each contender runs (3)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for each contender (all)")
    parser.add_argument(
        "--against", type=Path, metavar="BUILD", help="another build folder, in place of the Python peers"
    )
    options = parser.parse_args()
    other_build = options.against and options.against.resolve()
    if other_build and not (other_build / "bin/trainhost").is_file():
        parser.error(f"--against needs a build folder, and {other_build} has no bin/trainhost")
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}. Choose from {', '.join(ROWS)}")
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")

    # Beside the build, because /tmp may be in memory, where a checkpoint would cost nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        runner = Runner(Path(folder), options.rounds, options.threads, other_build)
        rows = []
        for name in options.rows or [name for name in ROWS if name != "llama"]:
            print(f"measuring {name}", file=sys.stderr)
            measured = ROWS[name](runner)
            rows += measured if isinstance(measured, list) else [measured]
        print(f"\n{render(rows)}\n\n{describe_setting(runner)}")


if __name__ == "__main__":
    main()

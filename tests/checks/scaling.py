#!/usr/bin/env python
"""Memory must be flat in the number of steps, and time and memory at most linear in the data."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import DIGITS, TINY_LM, TINY_MLP, Trainhost


def measure(trainhost: Trainhost, base: dict[str, Any], out: str, **settings: Any) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    process = trainhost.start(base, out=out, **settings)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(process.log.read_text()[-2000:])
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{out:<14} {seconds:6.1f} s {megabytes:7.1f} MB", flush=True)
    return seconds, megabytes


def check_everyday_jobs(trainhost: Trainhost) -> None:
    """A table is learned from a whole column at a time. The others may grow by little."""
    model = {"model_name_or_path": str(trainhost.folder / "bert")}
    jobs: list[tuple[str, dict[str, Any], str, float]] = [
        ("table", {"model": "mlp"}, ".csv", 1.7),
        ("texts", model, ".jsonl", 1.2),
        ("images", {"model": "cnn", "data": {"image_size": 32}}, "", 1.2),
    ]
    # In a process of its own, since a child's peak starts at the size of its parent.
    writer = multiprocessing.Process(target=write_everyday_data, args=[trainhost.folder])
    writer.start()
    writer.join()
    for name, base, ending, growth in jobs:
        run = base | {"num_train_epochs": 1, "per_device_train_batch_size": 64, "save_strategy": "no"}
        small, large = (measure(trainhost, run, f"{name}_x{n}", train_file=f"{name}{n}{ending}") for n in (1, 10))
        if large[0] > 11 * small[0] or large[1] > growth * small[1]:
            sys.exit(f"{name}: ten times the data cost too much more")


def write_everyday_data(folder: Path) -> None:
    from encoders import encoder, make_rows
    from test_images import write_folder
    from test_real_tables import people, write_csv
    from text_samples import write_rows

    encoder(folder / "bert")
    for times in (1, 10):
        write_csv(folder / f"table{times}.csv", people(50_000 * times))
        write_rows(folder / f"texts{times}.jsonl", make_rows("pairs", 5000 * times))
        write_folder(folder / f"images{times}", 500 * times, (160, 120))


def check_checkpoints(trainhost: Trainhost) -> None:
    run = TINY_MLP | {"logging_steps": 1, "save_steps": 1, "save_total_limit": 5000}
    figures = []
    for steps in (400, 4000):
        seconds = measure(trainhost, run, f"saves_{steps}", max_steps=steps)[0]
        files = (trainhost.folder / f"saves_{steps}").rglob("*")
        figures.append((seconds, sum({each.st_ino: each.st_size for each in map(Path.stat, files)}.values())))
    time, size = (large / small for small, large in zip(*figures, strict=True))
    print(f"Ten times the checkpoints take {time:.1f} times as long, and {size:.1f} times the bytes")
    if max(time, size) > 13:
        sys.exit("checkpoints cost more than linear")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        trainhost = Trainhost(folder)
        busy = TINY_MLP | {"logging_steps": 1, "eval_strategy": "steps", "eval_steps": 1000, "save_steps": 5000}
        busy |= {"save_total_limit": 2, "report_to": ["tensorboard", "jsonl", "wandb"]}
        # So that the sender holds a batch beside the training in the short run too.
        busy["plugins"] = {"telemetry": {}, "wandb": {"send_interval": 0.3}}
        trainhost.env["WANDB_MODE"] = "offline"
        short, long = (measure(trainhost, busy, f"steps_{steps}", max_steps=steps)[1] for steps in (20_000, 200_000))
        if long > short + 5:
            sys.exit(f"memory grew by {long - short:.1f} MB")

        header, *table = DIGITS.read_text().splitlines(keepends=True)
        with open(TINY_LM["train_file"]) as lines:
            rows = lines.read()
        for name, base, head, body in [
            ("csv", TINY_MLP, header, "".join(table) * 20),
            ("jsonl", TINY_LM, "", rows * 100),
        ]:
            figures = []
            for times in (1, 10):
                path = trainhost.folder / f"{times}.{name}"
                path.write_text(head + body * times)
                settings = {"train_file": str(path), "num_train_epochs": 1, "per_device_train_batch_size": 64}
                figures.append(measure(trainhost, base, f"{name}_x{times}", save_strategy="no", **settings))
            if any(large > 10 * small for small, large in zip(*figures, strict=True)):
                sys.exit(f"{name}: ten times the data cost more than ten times as much")
        check_everyday_jobs(trainhost)
        check_checkpoints(trainhost)


if __name__ == "__main__":
    main()

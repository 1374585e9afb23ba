#!/usr/bin/env python3
"""Memory must be flat in the number of steps, and time and memory at most linear in the data."""

import os
import sys
import tempfile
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


if __name__ == "__main__":
    main()

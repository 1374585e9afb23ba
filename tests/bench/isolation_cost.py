"""What each kind of event costs for an isolated plugin that does nothing, within a real run."""

import json
from collections import defaultdict

from runner import BUILD, HERE, Runner
from table import Row

DIGITS = str(HERE.parents[1] / "examples/data/digits.csv")
RUN = {
    "model": {"type": "mlp", "hidden": [256]},
    "train_file": DIGITS,
    "validation_split_percentage": 10,
    "test_file": DIGITS,
    "do_predict": True,
    "per_device_train_batch_size": 32,
    "gradient_accumulation_steps": 2,
    "num_train_epochs": 40,
    "logging_steps": 5,
    "eval_strategy": "epoch",
    "save_strategy": "epoch",
    "save_total_limit": 1,
    "output_dir": "isolated",
    "overwrite_output_dir": True,
    "isolate": ["idle"],
    "plugins": {
        name: {"library": str(BUILD / f"tests/plugins/lib{library}.so")}
        for name, library in (("a", "bracket"), ("idle", "idle"), ("z", "bracket"))
    },
}


def isolation(runner: Runner) -> list[Row]:
    (runner.folder / "isolated.json").write_text(json.dumps(RUN))
    costs = defaultdict(list)
    for _ in range(runner.rounds):
        runner.execute(BUILD / "bin/trainhost", "isolated.json", "--no_plugin", "progress")
        for event, cost in map(str.split, (runner.folder / "event_costs.txt").read_text().splitlines()):
            costs[event].append(float(cost))
    return [Row(f"An isolated plugin's {event}", "µs", {"trainhost": each}) for event, each in costs.items()]

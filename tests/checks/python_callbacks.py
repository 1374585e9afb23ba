#!/usr/bin/env python3
"""Ten TrainerCallbacks, each a plugin in a process of its own, against a real Trainer."""

import sys
import tempfile
from pathlib import Path

import python_runs as runs
from harness import REFERENCE, Trainhost


def main(folder: Path) -> None:
    sys.path.append(str(REFERENCE))
    run = runs.RUN | {"model_name_or_path": runs.model_with_tokenizer(folder / "model")}
    names = [each.__name__ for each in runs.for_trainer().TEN]
    plugins = [f"--plugin={runs.FOR_TRAINER}:{name}" for name in names]
    ours = Trainhost(folder).run(run, *plugins, env=runs.PYTHON, do_eval=False)
    trainer = runs.train_ten_with_trainer(run, folder / "theirs")
    for name in names:
        runs.assert_same_notes(ours.out, folder / "theirs", name)
        print(f"{name} saw what it sees in Trainer")
    runs.assert_same_training(run, ours, trainer)
    print(f"Both stopped at step {trainer.state.global_step}, with the same weights and checkpoints {ours.checkpoints}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

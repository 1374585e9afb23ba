"""Kills runs at random moments and resumes them, for a test and for `./run check kills`."""

import random
import time

from harness import wait_until
from scripts import AUTO, BUSY_LM, assert_same_run

# A save at every step and a second at each epoch's end, so that most kills land inside one.
RUN = BUSY_LM | {"save_steps": 1, "save_total_limit": 2, "num_train_epochs": 8, "report_to": ["jsonl"], "do_eval": True}


def start_training(trainhost, out):
    process = trainhost.start(RUN, *AUTO, out=out)
    wait_until(lambda: "Output" in process.log.read_text() or process.poll() is not None)
    return process


def run_unbroken(trainhost):
    """The result, and the seconds from set-up to exit."""
    process = start_training(trainhost, "unbroken")
    start = time.monotonic()
    return trainhost.finish(process), time.monotonic() - start


def kill_and_resume(trainhost, unbroken, seconds, seed):
    """Kills one run once or twice, lets it finish and compares. Returns how many kills hit a live process."""
    rng, out, hits = random.Random(seed), f"killed{seed}", 0
    for _ in range(rng.choice([1, 2])):
        process = start_training(trainhost, out)
        time.sleep(rng.uniform(0, seconds * 0.7))
        process.kill()
        hits += process.wait() < 0
    result = trainhost.run(RUN, *AUTO, out=out)
    assert "does not verify" not in result.text
    assert_same_run(result, unbroken)
    assert result.checkpoints == unbroken.checkpoints
    assert result.json("eval_results.json")["eval_loss"] == unbroken.json("eval_results.json")["eval_loss"]
    assert sorted(path.name for path in result.out.glob(".*")) == [".control", ".lock", ".owner.json"]
    return hits

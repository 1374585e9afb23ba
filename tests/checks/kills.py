#!/usr/bin/env python3
"""Kills runs at random moments and resumes them; each must end as the unbroken run does.

usage: ./run check kills [RUNS]
"""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from harness import Trainhost
from killing import kill_and_resume, run_unbroken


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with tempfile.TemporaryDirectory() as folder:
        trainhost = Trainhost(folder)
        unbroken, seconds = run_unbroken(trainhost)

        def attempt(seed: int) -> int:
            """Tries further seeds until a kill hits a live process."""
            while not (hits := kill_and_resume(trainhost, unbroken, seconds, seed)):
                seed += runs
            shutil.rmtree(trainhost.folder / f"killed{seed}")
            return int(hits)

        with ThreadPoolExecutor(2) as pool:
            kills = sum(pool.map(attempt, range(runs)))
    print(f"{runs} runs, killed {kills} times in all, ended with the unbroken run's weights, logs and checkpoints")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Isolated plugins segfault, abort, exit and hang at each occasion, under each policy; no run may lose its weights.

usage: ./run check isolation
"""

import tempfile
from collections.abc import Callable
from itertools import product

from harness import Trainhost
from isolated_faults import (
    CAUSES,
    OCCASIONS,
    RUN,
    check_the_run_goes_on,
    check_the_run_is_saved,
    check_the_start_is_refused,
)


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        unbroken = Trainhost(root).run(RUN)

        def alone(check: Callable[..., None], *args: object) -> None:
            with tempfile.TemporaryDirectory() as folder:
                check(Trainhost(folder), unbroken, *args)

        for policy in ("warn", "disable"):
            alone(check_the_run_goes_on, list(product(OCCASIONS, CAUSES, [policy])))
            print(f"{policy}: {len(OCCASIONS) * len(CAUSES)} faults, and the same weights", flush=True)
        for at in OCCASIONS:
            alone(check_the_run_is_saved, at, list(CAUSES))
        print(f"fail: {len(OCCASIONS) * len(CAUSES)} faults, each saved and resumed to the same weights", flush=True)
        for at, how in product(("create", "load"), CAUSES):
            alone(check_the_start_is_refused, at, how)
        print(f"create and load: {2 * len(CAUSES)} faults, each refused and then resumed to the same weights")


if __name__ == "__main__":
    main()

"""Prints the nanoseconds that Trainer spends for each callback and event, once for each round.

Usage: python callback_cost.py ROUNDS
"""

import sys
import timeit

from transformers.trainer_callback import CallbackHandler, TrainerCallback, TrainerControl, TrainerState

CALLBACKS, EVENTS = 8, 20000


def main() -> None:
    callbacks = [type(f"Idle{index}", (TrainerCallback,), {})() for index in range(CALLBACKS)]
    handler = CallbackHandler(callbacks, None, None, None, None)
    state, control = TrainerState(), TrainerControl()
    for seconds in timeit.repeat(
        lambda: handler.on_step_end(None, state, control), number=EVENTS, repeat=int(sys.argv[1])
    ):
        print(seconds / EVENTS / CALLBACKS * 1e9)


if __name__ == "__main__":
    main()

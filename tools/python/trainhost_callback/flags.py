"""Keeps a TrainerControl as Trainer would, and turns the callback's changes to it into requests and vetoes."""

from typing import Any

from transformers import DefaultFlowCallback, TrainerControl

from trainhost_callback import abi
from trainhost_callback.host import Host

NAMES = {
    abi.LOG: "should_log",
    abi.EVALUATE: "should_evaluate",
    abi.SAVE: "should_save",
    abi.STOP_EPOCH: "should_epoch_stop",
    abi.STOP_TRAINING: "should_training_stop",
}
ACTIONS = abi.LOG | abi.EVALUATE | abi.SAVE
IN_UPDATE = ("step_begin", "substep_end", "pre_optimizer_step", "optimizer_step")
# The flags that the loop has used up when an event comes.
USED_BY = {
    "epoch_begin": ACTIONS | abi.STOP_EPOCH,
    "epoch_end": ACTIONS,
    "log": abi.LOG,
    "prediction_step": abi.LOG,
    "evaluate": abi.LOG | abi.EVALUATE,
    "save": ACTIONS,
    "train_end": ACTIONS,
}


class Flags:
    """It hears only some events, so it works out from the step what has happened since the last."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.control = TrainerControl()
        self.flow = DefaultFlowCallback()
        self.step = self.ended_step = 0
        self.vetoes = 0
        self.holds_veto = False

    def get(self) -> int:
        return sum(bit for bit, name in NAMES.items() if getattr(self.control, name))

    def set(self, bits: int) -> None:
        for bit, name in NAMES.items():
            setattr(self.control, name, bool(bits & bit))

    def use_up(self, bits: int) -> None:
        self.set(self.get() & ~bits)
        self.vetoes &= ~bits
        self.holds_veto &= not bits & abi.SAVE

    def advance(self, event: str, args: Any, state: Any) -> None:
        if event in ("init_end", "train_begin"):
            self.step = self.ended_step = state.global_step
            self.use_up(sum(NAMES))
        step = state.global_step + (event in IN_UPDATE)
        if step != self.step:
            self.step = step
            self.use_up(ACTIONS)
        if event not in IN_UPDATE and step != self.ended_step:
            self.ended_step = step
            self.flow.on_step_end(args, state, self.control)
        if event in USED_BY:
            self.use_up(USED_BY[event])
        if event == "epoch_end":
            self.flow.on_epoch_end(args, state, self.control)

    def answer(self, before: int, hears_evaluate: bool) -> tuple[int, int]:
        """The request and the veto for what has changed since `before`."""
        after = self.get()
        request = after & ~before
        cleared = (before | abi.SAVE * self.holds_veto) & ~after
        # A veto cannot be taken back, and on_evaluate may yet ask for the checkpoint.
        self.holds_veto = bool(hears_evaluate and cleared & abi.SAVE and after & abi.EVALUATE)
        veto = cleared & ACTIONS & ~(abi.SAVE * self.holds_veto)
        for bit, name in NAMES.items():
            if bit & cleared & ~ACTIONS:
                self.host.warn_once(f"clearing control.{name} has no effect: a stop cannot be taken back")
            if bit & request & self.vetoes:
                self.host.warn_once(f"setting control.{name} has no effect in a step in which it was cleared")
        self.vetoes |= veto
        return request, veto

"""The `optimizer` and `lr_scheduler` that a callback gets."""

import ctypes
import math
from collections.abc import Iterator, MutableMapping
from typing import Any

from trainhost_callback import abi
from trainhost_callback.errors import Missing, Refusal, StandIn
from trainhost_callback.host import Host, check, found
from trainhost_callback.model import Model

RATE_EVENTS = (
    *("init_end", "train_begin", "epoch_begin", "step_begin", "substep_end", "pre_optimizer_step", "step_end"),
    *("epoch_end", "log", "prediction_step", "evaluate", "save"),
)


class Group(MutableMapping[str, Any]):
    """One of param_groups. It asks the host for "lr" and "params" each time."""

    def __init__(self, host: Host, model: Model, number: int, settings: dict[str, Any]) -> None:
        self.host, self.model, self.number = host, model, number
        kwargs = settings["optimizer"]["kwargs"]
        self.fixed = {name: tuple(value) if isinstance(value, list) else value for name, value in kwargs.items()}
        self.fixed |= {"initial_lr": kwargs["lr"], "params": None}
        if number == abi.GROUP_NO_DECAY:
            self.fixed["weight_decay"] = 0.0
        self.users_own: dict[str, Any] = {}
        # These two start from the group's rate; the others overwrite it after each update.
        self.keeps_rate = settings["lr_scheduler_type"] in ("reduce_lr_on_plateau", "greedy")

    def info(self) -> Any:
        self.host.require_handler("reading the learning rate")
        info = abi.new(abi.GroupInfo)
        check(self.host.training.group_info(self.number, info), "reading the learning rate")
        return info

    def scheduled_rate(self) -> float:
        scale, rate = self.info().scale, ctypes.c_double()
        check(self.host.tensors.learning_rate(rate), "reading the learning rate")
        return rate.value * scale

    def set_rate(self, rate: float) -> None:
        info = self.info()
        if rate == info.learning_rate:
            return
        if not math.isfinite(rate) or rate < 0:
            raise Refusal(f"{rate} is no learning rate")
        self.host.allow_change("the learning rate", RATE_EVENTS)
        if not self.keeps_rate:
            check(self.host.training.override_group_rate(self.number, rate), "setting the learning rate")
            return
        whole = ctypes.c_double()
        check(self.host.tensors.learning_rate(whole), "reading the learning rate")
        if whole.value == 0:
            raise Refusal("the schedule's rate is 0, and cannot be scaled. Set a learning_rate above 0")
        check(self.host.training.scale_group_rate(self.number, rate / whole.value), "setting the learning rate")

    def has(self, name: str) -> bool:
        group = ctypes.c_uint32()
        is_in_one = found(self.host.training.group_of(name.encode(), group), "reading a parameter's group")
        return is_in_one and group.value == self.number

    def __getitem__(self, key: str) -> Any:
        if key == "lr":
            return self.info().learning_rate
        if key == "params":
            self.host.require_handler("reading a group's parameters")
            return [parameter for name, parameter in self.model.named_parameters() if self.has(name)]
        return (self.fixed | self.users_own)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            self.set_rate(float(value))
        elif key not in self.fixed:
            self.users_own[key] = value
        elif key == "params" or value != self.fixed[key]:
            raise Missing(f'assigning to a group\'s "{key}"', 'Only "lr" can be assigned')

    def __delitem__(self, key: str) -> None:
        del self.users_own[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fixed | self.users_own)

    def __len__(self) -> int:
        return len(self.fixed | self.users_own)

    def __repr__(self) -> str:
        return repr({key: self[key] for key in self if key != "params"})


class Optimizer(StandIn):
    def __init__(self, host: Host, model: Model, settings: dict[str, Any]) -> None:
        super().__init__("optimizer", "It offers param_groups and zero_grad")
        self._model = model
        self._groups = tuple(Group(host, model, number, settings) for number in (abi.GROUP_DECAY, abi.GROUP_NO_DECAY))

    @property
    def param_groups(self) -> tuple[Group, ...]:
        return self._groups

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._model.zero_grad(set_to_none)


class Scheduler(StandIn):
    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__("lr_scheduler", "It offers get_last_lr and optimizer")
        vars(self)["optimizer"] = optimizer

    def get_last_lr(self) -> list[float]:
        return [group.scheduled_rate() for group in self.optimizer.param_groups]

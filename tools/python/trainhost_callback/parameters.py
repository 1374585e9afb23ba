"""The model's parameters. Values are copied when a handler first uses them, and back if it changed them."""

import ctypes
import itertools
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from trainhost_callback import abi
from trainhost_callback.errors import Missing, Refusal
from trainhost_callback.host import Host, check, found
from trainhost_callback.tensors import CPU, byte_count, copy_of, memcmp

WEIGHT_EVENTS = ("train_begin", "step_begin", "optimizer_step", "step_end")
FREEZE_EVENTS = (
    *("init_end", "train_begin", "epoch_begin", "step_begin", "step_end", "epoch_end"),
    *("log", "prediction_step", "evaluate", "save"),
)


class Copy:
    """Of weights or a gradient, for one handler."""

    def __init__(self, lent: Any, memory: Any = None) -> None:
        self.address, self.size = lent.data, byte_count(lent)
        self.tensor, self.memory = copy_of(lent, memory)
        self.form = self.tensor.shape, self.tensor.dtype

    def push(self, what: str, borrow: Callable[[Any], int]) -> None:
        """Bytes are compared, since a change through .data or NumPy leaves no other trace."""
        if (self.tensor.shape, self.tensor.dtype) != self.form:
            raise Refusal(f"{what} must keep the shape and the dtype")
        dense = self.tensor.contiguous()
        if self.size == 0 or memcmp(dense.data_ptr(), self.address, self.size) == 0:
            return
        lent = abi.Tensor()
        check(borrow(lent), f"changing {what}")
        if lent.device.device_type != CPU:
            raise Missing(f"changing {what} on a GPU", "Make the change in a C or C++ plugin")
        ctypes.memmove(lent.data, dense.data_ptr(), self.size)
        self.address = lent.data


class Parameters:
    def __init__(self, host: Host) -> None:
        host.require_handler("using the model")
        self.host = host
        self.by_name: dict[str, Parameter] = {}
        for index in itertools.count():
            if not (info := host.tensors.parameter(index)):
                break
            parameter = Parameter(torch.empty(0, device="meta"), False)
            name = info.contents.name.decode()
            parameter._trainhost = self, name, index, info.contents.element_count
            self.by_name[name] = parameter
        self.weights: dict[str, Copy] = {}
        self.gradients: dict[str, Copy | None] = {}
        self.dropped: set[str] = set()  # whose .grad was set to None
        self.skips_update = False
        # The memory of the weights that the callback still has a view of, such as a kept p.data.
        self.kept: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        # That which an assignment to .data replaced, by name and address: it may be assigned again.
        self.replaced: weakref.WeakValueDictionary[tuple[str, int], Any] = weakref.WeakValueDictionary()

    def weights_of(self, name: str) -> Copy:
        self.host.require_handler("using a parameter")
        if name not in self.weights:
            lent = abi.Tensor()
            check(self.host.tensors.weights(name.encode(), abi.READ_ON_CPU, lent), f"reading {name}")
            self.weights[name] = Copy(lent, self.kept.get(name))
            self.kept[name] = self.weights[name].memory
        return self.weights[name]

    def replace_weights(self, name: str, values: torch.Tensor) -> None:
        """Views of the old values keep them, and follow the parameter again if it gets them back."""
        old = self.weights_of(name)
        if (values.data_ptr(), values.stride()) == (old.tensor.data_ptr(), old.tensor.stride()):
            return
        self.replaced[name, old.tensor.data_ptr()] = old.memory
        del self.weights[name], self.kept[name]
        if (memory := self.replaced.pop((name, values.data_ptr()), None)) is not None:
            self.kept[name], values = memory, values.clone()
        self.weights_of(name).tensor.copy_(values.detach())

    def gradient_of(self, name: str) -> Copy | None:
        self.host.require_handler("using a gradient")
        if self.host.event == "substep_end":
            raise Refusal(".grad is not available in on_substep_end. Use it in on_pre_optimizer_step")
        if self.host.event not in ("pre_optimizer_step", "optimizer_step"):
            return None
        if name not in self.gradients:
            lent = abi.Tensor()
            status = self.host.tensors.gradient(name.encode(), abi.READ_ON_CPU, lent)
            self.gradients[name] = Copy(lent) if found(status, f"reading the gradient of {name}") else None
        return self.gradients[name]

    def refresh_kept(self) -> None:
        """A kept view follows the training, as in Trainer, and a change to it counts."""
        self.skips_update = False
        for name in list(self.kept):
            self.weights_of(name)

    def push(self, what: str, copy: Copy, events: tuple[str, ...], lend: Callable[..., int], name: str) -> None:
        def borrow(lent: Any) -> int:
            self.host.allow_change(what, events)
            return lend(name.encode(), abi.WRITE, lent)

        copy.push(what, borrow)

    def push_weights(self) -> None:
        self.host.require_handler("using the model")
        for name, copy in self.weights.items():
            self.push(f"the weights of {name}", copy, WEIGHT_EVENTS, self.host.tensors.weights, name)

    def push_gradients(self) -> None:
        if self.host.event != "pre_optimizer_step":
            return  # after the update, nothing reads them
        if self.dropped:
            if any(name not in self.dropped and self.gradient_of(name) for name in self.by_name):
                raise Missing(
                    f"setting .grad to None for {min(self.dropped)} and not for all parameters",
                    "Zero the gradient, or set requires_grad in on_step_begin",
                )
            self.skips_update = True
            return
        for name, copy in self.gradients.items():
            if copy is not None:
                self.push(f"the gradient of {name}", copy, (self.host.event,), self.host.tensors.gradient, name)

    def release(self) -> None:
        self.weights, self.gradients, self.dropped = {}, {}, set()


def with_values(value: Any) -> Any:
    if isinstance(value, Parameter):
        owner, name = value._trainhost[:2]
        return owner.weights_of(name).tensor
    if type(value) in (list, tuple):
        return type(value)(map(with_values, value))
    return {key: with_values(item) for key, item in value.items()} if type(value) is dict else value


class Parameter(torch.nn.Parameter):
    """An empty shell: each torch function gets a plain tensor with the current values in its place."""

    _trainhost: tuple[Parameters, str, int, int]  # its owner, name, index and number of elements

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return function(*with_values(args), **with_values(kwargs or {}))

    def numel(self) -> int:
        return self._trainhost[3]

    def check_shape(self, values: torch.Tensor) -> None:
        if values.shape != self.shape:
            raise Refusal(f"{self._trainhost[1]} has the shape {list(self.shape)}, not {list(values.shape)}")

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, values: torch.Tensor) -> None:
        owner, name = self._trainhost[:2]
        self.check_shape(values)
        if values.dtype != self.dtype:
            raise Refusal(f"{name} must stay {self.dtype}")
        owner.replace_weights(name, values)

    @property
    def grad(self) -> torch.Tensor | None:
        owner, name = self._trainhost[:2]
        copy = owner.gradient_of(name)
        return None if copy is None or name in owner.dropped else copy.tensor

    @grad.setter
    def grad(self, values: torch.Tensor | None) -> None:
        owner, name = self._trainhost[:2]
        copy = owner.gradient_of(name)
        if copy is None:
            if values is not None:
                raise Refusal(f"{name} has no gradient to replace. A trainable one has, in on_pre_optimizer_step")
        elif values is None:
            owner.dropped.add(name)
        else:
            owner.dropped.discard(name)
            copy.tensor = values.detach().cpu()

    @property
    def requires_grad(self) -> bool:
        owner, _, index, _ = self._trainhost
        owner.host.require_handler("using a parameter")
        return bool(owner.host.tensors.parameter(index).contents.trainable)

    @requires_grad.setter
    def requires_grad(self, trainable: bool) -> None:
        owner, name = self._trainhost[:2]
        # Nothing depends on it once the training is over, or where there is none.
        matters = owner.host.event not in ("train_end", "predict") and owner.host.state.max_steps > 0
        if matters and bool(trainable) != self.requires_grad:
            owner.host.allow_change("requires_grad", FREEZE_EVENTS)
            check(owner.host.training.set_trainable(name.encode(), bool(trainable)), f"setting requires_grad of {name}")

    def requires_grad_(self, requires_grad: bool = True) -> "Parameter":
        self.requires_grad = requires_grad
        return self

    def register_hook(self, hook: Any) -> NoReturn:
        raise Missing("a hook on a parameter", "Read or change .grad in on_pre_optimizer_step")

    register_post_accumulate_grad_hook = register_hook

    def __deepcopy__(self, memo: Any) -> torch.nn.Parameter:
        return torch.nn.Parameter(self.detach().clone(), self.requires_grad)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__deepcopy__({}).__reduce_ex__(protocol)

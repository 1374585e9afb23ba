"""What a checkpoint keeps of a callback: its exported state, and the random state of its process."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers import is_torch_available
from transformers.trainer_callback import ExportableState

from trainhost_callback.errors import Refusal

FORMAT = 1


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def replace_all(value: Any, replacements: dict[str, str]) -> Any:
    for old, new in replacements.items():
        value = map_texts(value, lambda text: text.replace(old, new))  # noqa: B023
    return value


def mark_of(option: str) -> str:
    return f"<the secret {option}>"


def random_state() -> dict[str, Any]:
    name, keys, *rest = np.random.get_state()
    state = {"python": random.getstate(), "numpy": [name, np.asarray(keys).tolist(), *rest]}
    if is_torch_available():
        import torch

        state["torch"] = torch.get_rng_state().numpy().tobytes().hex()
    return state


def set_random_state(state: dict[str, Any]) -> None:
    version, numbers, gauss = state["python"]
    random.setstate((version, tuple(numbers), gauss))
    np.random.set_state(tuple(state["numpy"]))
    if "torch" in state and is_torch_available():
        import torch

        torch.set_rng_state(torch.frombuffer(bytearray.fromhex(state["torch"]), dtype=torch.uint8))


@dataclass
class SavedState:
    options: dict[str, Any]  # as the host gave them
    exported: Any  # None unless the callback is an ExportableState
    random: dict[str, Any]

    @classmethod
    def of(cls, callback: Any, options: dict[str, Any]) -> "SavedState":
        return cls(options, callback.state() if isinstance(callback, ExportableState) else None, random_state())

    def to_bytes(self, secrets: dict[str, str]) -> bytes:
        marks = {secret: mark_of(name) for name, secret in secrets.items()}
        public = {name: replace_all(vars(self)[name], marks) for name in ("options", "exported")}
        try:
            return json.dumps(public | {"random": self.random}).encode()
        except TypeError as error:
            raise Refusal(f"state() must return what JSON can hold, as in Trainer: {error}") from None

    @classmethod
    def from_bytes(cls, version: int, data: bytes, secrets: dict[str, str]) -> "SavedState":
        if version != FORMAT:
            raise Refusal(f"its state has format {version}, and this trainhost reads {FORMAT}. Upgrade trainhost")
        return cls(**replace_all(json.loads(data), {mark_of(name): secret for name, secret in secrets.items()}))

    def restore(self, cls: Any, keywords: dict[str, Any], options: dict[str, Any]) -> Any:
        """A new callback. An option that has changed since the checkpoint replaces its saved value."""
        if self.exported is None or not issubclass(cls, ExportableState):
            return cls(**keywords)
        changed = {name for name, value in options.items() if value != self.options.get(name)}
        state = dict(self.exported)
        for part in ("args", "attributes"):
            state[part] = {name: value for name, value in state.get(part, {}).items() if name not in changed}
        state["args"] = keywords | state["args"]
        return cls.from_state(state)

"""One instance's table of host functions."""

import ctypes
import json
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from trainhost_callback import abi
from trainhost_callback.errors import HostError, Refusal


def to_bytes(text: str) -> bytes:
    return text.replace("\0", "\ufffd").encode(errors="replace")


class Table:
    """Calls a table's functions with the host as their first argument."""

    def __init__(self, table: Any, host: int) -> None:
        self._table, self._host = table, host

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = vars(self)[name] = partial(getattr(self._table, name), self._host)
        return function


class Host:
    def __init__(self, address: int) -> None:
        table = abi.Host.from_address(address)
        self.core = Table(table, address)
        self.state = table.state.contents

        def extension(name: bytes, kind: Any) -> Table:
            found = self.core.get_extension(name)
            if not found:
                raise Refusal(f"this trainhost lacks {name.decode()}. Install it again")
            return Table(kind.from_address(found), address)

        self.console = extension(abi.EXT_CONSOLE, abi.ConsoleExt)
        self.inference = extension(abi.EXT_INFERENCE, abi.InferenceExt)
        self.media = extension(abi.EXT_MEDIA, abi.MediaExt)
        self.run = extension(abi.EXT_RUN, abi.RunExt)
        self.tensors = extension(abi.EXT_TENSORS, abi.TensorsExt)
        self.training = extension(abi.EXT_TRAINING, abi.TrainingExt)

        self.event = ""  # empty while the user's code is not being called
        self.secrets: dict[str, str] = {}  # by the option's name
        self._thread = threading.get_ident()
        self._warnings: set[str] = set()

    def option(self, name: str) -> Any:
        return json.loads(self.core.option(name.encode()).contents.json)

    def arguments(self) -> dict[str, Any]:
        return json.loads(self.core.argument(b"").contents.json)

    def model_config(self) -> dict[str, Any]:
        return json.loads(self.core.model_config().contents.json) or {}

    def log_history(self) -> list[dict[str, Any]]:
        text = ctypes.c_char_p()
        check(self.run.log_history(text), "reading the log history")
        # Each value is a number, and one that is not finite is spelt out.
        return [
            {name: float(value) if isinstance(value, str) else value for name, value in record.items()}
            for record in json.loads(text.value or b"[]")
        ]

    def public(self, text: str) -> bytes:
        for name, secret in self.secrets.items():
            text = text.replace(secret, f"<{name}>")
        return to_bytes(text)

    def log(self, level: int, message: str) -> None:
        self.core.log(level, self.public(message))

    def warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self.log(abi.LEVEL_WARNING, message)

    def require_handler(self, what: str) -> None:
        if not self.event or threading.get_ident() != self._thread:
            raise Refusal(f"{what} works only during one of the callback's events, and on its thread")

    def allow_change(self, what: str, events: tuple[str, ...]) -> None:
        """The host checks this too, but in words for the author of a plugin in C."""
        self.require_handler(f"changing {what}")
        if self.state.world_size > 1:
            raise Refusal(
                f"{what} cannot be changed with several ranks, since a Python callback runs on rank 0 alone. "
                "Train in one process, or make the change in a C or C++ plugin"
            )
        if self.event not in events:
            names = ", ".join(f"on_{event}" for event in events)
            raise Refusal(f"{what} cannot be changed in on_{self.event}. Do it in one of: {names}")


def check(status: int, what: str) -> None:
    if status != abi.OK:
        raise HostError(f"{what} failed")


def found(status: int, what: str) -> bool:
    if status != abi.NOT_FOUND:
        check(status, what)
    return status == abi.OK

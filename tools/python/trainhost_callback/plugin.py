"""The descriptor of a class's plugin, and the functions that the host calls."""

import contextlib
import ctypes
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

import transformers

from trainhost_callback import abi, errors, output, saved_state
from trainhost_callback.host import Host, check, to_bytes
from trainhost_callback.instance import Instance, events_needed, handled_events
from trainhost_callback.options import keywords_of

THAWS = re.compile(r"requires_grad(_\(|\s*=[^=])")


def may_thaw(cls: type) -> bool:
    """The flag costs memory for each frozen parameter, so only code that assigns to requires_grad gets it."""
    for base in cls.__mro__:
        with contextlib.suppress(OSError, TypeError, KeyError):
            if THAWS.search(inspect.getsource(sys.modules[base.__module__])):
                return True
    return False


def summary(cls: type) -> str:
    first_paragraph = (vars(cls).get("__doc__") or "").strip().split("\n\n")[0]
    return " ".join(first_paragraph.split()).split(". ")[0].removesuffix(".") or "A TrainerCallback in Python"


class Plugin:
    """Owns all that `descriptor` points to. An instance's handle is the address of its host table."""

    def __init__(self, cls: type) -> None:
        transformers.logging.disable_default_handler()
        transformers.logging.add_handler(output.LogHandler())
        self.cls = cls
        self.keywords = keywords_of(cls)
        self.hosts: dict[int, Host] = {}
        self.instances: dict[int, Instance] = {}
        self.tracebacks: set[str] = set()

        # A class without handlers may give them to its objects.
        self.events = events_needed(handled_events(cls) or handled_events(None))
        handler = abi.Handler(self.handle)
        self.callbacks = abi.new(abi.Callbacks, **{f"on_{event}": handler for event in self.events})
        self.state = abi.new(
            abi.StateExt, format_version=saved_state.FORMAT, save=abi.Save(self.save), load=abi.Load(self.load)
        )
        options = [ctypes.pointer(each.declare()) for each in self.keywords if not each.is_run_object]
        self.descriptor = abi.new(
            abi.Plugin,
            abi_major=abi.ABI_MAJOR,
            abi_minor=abi.ABI_MINOR,
            required_host_minor=abi.ABI_MINOR,
            id=re.sub(r"[^\w-]", "_", cls.__name__, flags=re.ASCII).encode(),
            version=to_bytes(str(getattr(sys.modules.get(cls.__module__), "__version__", ""))),
            description=to_bytes(summary(cls)),
            options=(ctypes.POINTER(abi.Option) * (len(options) + 1))(*options),
            create=abi.Create(self.create),
            destroy=abi.Destroy(self.destroy),
            callbacks=ctypes.pointer(self.callbacks),
            get_extension=abi.GetExtension(lambda name: ctypes.addressof(self.state) if name == abi.EXT_STATE else 0),
            flags=abi.PLUGIN_UNFREEZES * may_thaw(cls),
        )

    def guard(self, handle: int, failure: int, body: Callable[[], None]) -> int:
        host = output.host = self.hosts[handle]
        try:
            body()
        except BaseException as error:
            traceback = errors.format_traceback(error)
            # A handler that fails at each step must not flood the log.
            place = repr([(frame.filename, frame.lineno) for frame in errors.frames_of(error)])
            if traceback and place not in self.tracebacks:
                self.tracebacks.add(place)
                host.log(abi.LEVEL_ERROR, traceback)
            if not isinstance(error, errors.HostError):
                host.core.set_error(host.public(errors.describe(error)))
            return failure
        return abi.OK

    def create(self, handle: int, out: Any) -> int:
        out[0] = handle
        self.hosts[handle] = Host(handle)

        def create() -> None:
            self.instances[handle] = Instance(self.cls, self.keywords, self.events, self.hosts[handle])

        status = self.guard(handle, abi.INVALID_INPUT, create)
        if status != abi.OK:
            self.destroy(handle)
        return status

    def destroy(self, handle: int) -> None:
        if handle in self.instances:
            self.guard(handle, abi.ERROR, self.instances.pop(handle).close)
        output.release()
        del self.hosts[handle]

    def handle(self, handle: int, event: Any, answer: Any) -> int:
        # Some constructors run only at init_end.
        failure = abi.INVALID_INPUT if event.contents.name == b"init_end" else abi.ERROR
        return self.guard(handle, failure, lambda: self.instances[handle].handle(event.contents, answer.contents))

    def save(self, handle: int, writer: Any) -> int:
        def save() -> None:
            data = self.instances[handle].save()
            check(writer.contents.write(writer, data, len(data)), "writing the state")

        return self.guard(handle, abi.ERROR, save)

    def load(self, handle: int, version: int, data: int, size: int) -> int:
        def load() -> None:
            self.instances[handle].load(version, ctypes.string_at(data, size))

        return self.guard(handle, abi.INVALID_INPUT, load)

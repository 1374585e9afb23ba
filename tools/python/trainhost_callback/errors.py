"""What goes wrong in a callback, and the words for it."""

import contextlib
import os
import sysconfig
import traceback
from typing import Any, NoReturn

PACKAGE = os.path.dirname(os.path.abspath(__file__)) + os.sep
NOT_THE_USERS = (PACKAGE, "<", *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")))


class Refusal(Exception):
    """Something that trainhost cannot do. The message says it all."""


class Missing(Refusal, AttributeError):
    """An AttributeError, so that hasattr and getattr with a default work."""

    def __init__(self, what: str, offered: str) -> None:
        super().__init__(f"{what} is not available in trainhost. {offered}")


class HostError(Exception):
    """A failed call to the host, which has the reason and reports it if the handler fails."""


class StandIn:
    """In the place of one of Trainer's objects. What a subclass does not define raises Missing."""

    def __init__(self, name: str, offered: str) -> None:
        vars(self).update(_name=name, _offered=offered)

    def __getattr__(self, attribute: str) -> Any:
        raise Missing(f"{self._name}.{attribute}", self._offered)

    def __setattr__(self, attribute: str, value: Any) -> None:
        if not attribute.startswith("_"):
            raise Missing(f"assigning to {self._name}.{attribute}", self._offered)
        vars(self)[attribute] = value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise Missing(f"calling {self._name}", self._offered)

    def __iter__(self) -> Any:
        raise Missing(f"iterating over {self._name}", self._offered)

    def __len__(self) -> int:
        raise Missing(f"len({self._name})", self._offered)

    def __bool__(self) -> bool:
        return True

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise Missing(f"copying or pickling {self._name}", self._offered)

    def __repr__(self) -> str:
        return f"<trainhost's {self._name}>"


def frames_of(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith((PACKAGE, "<frozen", contextlib.__file__))]


def describe(error: BaseException) -> str:
    """One line, with the deepest place in the user's own code, or else the place in the installed callback."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    frames = frames_of(error)
    own = [frame for frame in frames if not frame.filename.startswith(NOT_THE_USERS)]
    place = "".join(f"{frame.filename}:{frame.lineno}: " for frame in own[-1:] or frames[:1])
    words = [str(error)] if isinstance(error, Refusal) else [type(error).__name__, str(error)]
    return place + ": ".join(filter(None, words))


def format_traceback(error: BaseException) -> str:
    """Without this package's frames; empty if it has no others."""
    report = traceback.TracebackException.from_exception(error)
    report.stack = traceback.StackSummary.from_list(frames_of(error))
    return "".join(report.format()).replace(f"{__name__}.", "").rstrip() if report.stack else ""

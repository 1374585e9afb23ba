"""A class's constructor, as the options of a plugin."""

import inspect
import json
import os
import re
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainhost_callback import abi
from trainhost_callback.errors import Refusal

# Keywords that get an object of the run, and the name under which handlers get it.
RUN_OBJECTS = {"model": "model", "tokenizer": "processing_class", "processing_class": "processing_class"}
SECRET = re.compile(r"(^|_)(token|(api|access|secret|private)_?key|password|passwd|secret|credentials|webhook(_url)?)$")
TOKEN_OF_TEXT = re.compile(r"(^|_)(bos|eos|pad|unk|mask|sep|cls|start|stop|end|special|per)_token$")
TYPES: list[tuple[Any, int]] = [
    (bool, abi.TYPE_BOOL),
    (int, abi.TYPE_INT),
    (float, abi.TYPE_FLOAT),
    ((str, os.PathLike), abi.TYPE_STRING),
    ((Sequence, set, frozenset), abi.TYPE_LIST),
    (Mapping, abi.TYPE_OBJECT),
]


@dataclass
class Keyword:
    name: str
    default: Any
    hint: Any  # without None among its types

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def choices(self) -> tuple[str, ...]:
        values = typing.get_args(self.hint) if typing.get_origin(self.hint) is typing.Literal else ()
        return values if all(isinstance(each, str) and "|" not in each for each in values) else ()

    @property
    def kind(self) -> Any:
        """The class of its values; object where that is not clear."""
        if self.hint is not inspect.Parameter.empty:
            kind = str if self.choices else typing.get_origin(self.hint) or self.hint
            return kind if inspect.isclass(kind) else object
        # The author of threshold=0 would also take 0.5.
        return object if self.is_required or type(self.default) is int else type(self.default)

    @property
    def abi_type(self) -> int:
        return next((number for kinds, number in TYPES if issubclass(self.kind, kinds)), abi.TYPE_ANY)

    @property
    def is_run_object(self) -> bool:
        return self.name in RUN_OBJECTS and self.abi_type == abi.TYPE_ANY

    @property
    def is_secret(self) -> bool:
        name = self.name.lower()
        takes_text = self.abi_type in (abi.TYPE_STRING, abi.TYPE_ANY)
        return takes_text and bool(SECRET.search(name)) and not TOKEN_OF_TEXT.search(name)

    def default_text(self) -> str | None:
        """None unless the host would hand the same value back."""
        if self.is_secret or type(self.default) not in (bool, int, float, str):
            return None
        if self.abi_type == abi.TYPE_STRING:
            return self.default if self.default in (self.choices or [str(self.default)]) else None
        text = json.dumps(self.default)
        fits = self.abi_type == abi.TYPE_ANY or type(self.default) is self.kind
        return text if fits and text not in ("NaN", "Infinity", "-Infinity") else None

    def declare(self) -> Any:
        default = self.default_text()
        flags = abi.OPTION_REQUIRED * self.is_required | abi.OPTION_SECRET * self.is_secret
        return abi.new(
            abi.Option,
            # Text that looks like a number must stay text.
            type=abi.TYPE_STRING if self.is_secret else self.abi_type,
            name=self.name.encode(),
            default_value=None if default is None else default.encode(),
            help=b"A keyword of the class's constructor",
            choices="|".join(self.choices).encode() or None,
            flags=flags,
        )

    def convert(self, value: Any) -> Any:
        if issubclass(self.kind, os.PathLike):
            return Path(value)
        return self.kind(value) if self.kind in (float, tuple, set, frozenset) else value


def without_none(hint: Any) -> Any:
    if typing.get_origin(hint) not in (typing.Union, types.UnionType):
        return hint
    others = [each for each in typing.get_args(hint) if each is not type(None)]
    return others[0] if len(others) == 1 else object


def resolve(annotation: Any, function: Any) -> Any:
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
    except Exception:  # a name that is imported only for type checkers
        return object


def keywords_of(cls: type) -> list[Keyword]:
    """With those of its bases, as far as **kwargs passes them on."""
    keywords: dict[str, Keyword] = {}
    constructors = [vars(base)["__init__"] for base in cls.__mro__[:-1] if "__init__" in vars(base)]
    for constructor in constructors:
        parameters = list(inspect.signature(constructor).parameters.values())[1:]
        for each in parameters:
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) or each.name in keywords:
                continue
            keyword = Keyword(each.name, each.default, without_none(resolve(each.annotation, constructor)))
            # The subclass may pass a base's keyword itself, so that is neither required nor given a default.
            keywords[each.name] = keyword if constructor is constructors[0] else Keyword(each.name, None, keyword.kind)
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    for name in ("trainer", "library", "on_error"):
        if name in keywords and keywords.pop(name).is_required:
            cause = "there is no Trainer here" if name == "trainer" else "that is an option of trainhost's own"
            raise Refusal(f"the constructor of {cls.__name__} needs {name}, and {cause}. Give it a default or drop it")
    return list(keywords.values())

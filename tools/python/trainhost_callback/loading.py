"""From FILE.py[:Class] or MODULE:Class to the class."""

import difflib
import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from trainhost_callback.errors import Refusal


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise Refusal("there is no such file. Check the path")
    # Last, so that a neighbour such as tokenize.py hides no module that transformers needs.
    sys.path.append(str(path.parent))
    name = path.stem
    if not name.isidentifier() or name in sys.modules or not is_found_as(name, path):
        name = "trainhost_users_callback"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_found_as(name: str, path: Path) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin == str(path)


def is_callback(value: Any) -> bool:
    from transformers import TrainerCallback

    return inspect.isclass(value) and issubclass(value, TrainerCallback) and value is not TrainerCallback


def load_class(spec: str) -> type:
    place, name = (spec, "") if spec.endswith(".py") or ":" not in spec else spec.rsplit(":", 1)
    if place.endswith(".py"):
        module = import_file(Path(place).absolute())
    else:
        sys.path.append(os.getcwd())
        module = importlib.import_module(place)

    if name:
        chosen = getattr(module, name, None)
        if is_callback(chosen):
            return chosen  # type: ignore[return-value]
        if chosen is not None:
            raise Refusal(f"{name} is no subclass of transformers.TrainerCallback. Name one that is")
        close = difflib.get_close_matches(name, dir(module), 1)
        raise Refusal(f"it has no class {name}. " + (f"Did you mean {close[0]}?" if close else "Check the name"))

    own = {each: None for each in vars(module).values() if is_callback(each) and each.__module__ == module.__name__}
    leaves = [each for each in own if not any(other is not each and issubclass(other, each) for other in own)]
    if not leaves:
        raise Refusal(
            f"it defines no subclass of transformers.TrainerCallback. To use one that it imports: {place}:Class"
        )
    if len(leaves) > 1:
        names = ", ".join(each.__name__ for each in own)
        raise Refusal(f"it defines several callbacks: {names}. Name one, as in {place}:{leaves[0].__name__}")
    return leaves[0]

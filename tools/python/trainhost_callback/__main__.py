"""Started by trainhost as `python __main__.py CHILD_LIBRARY FILE.py[:Class]`, or with MODULE:Class."""

import ctypes
import importlib.util
import os
import sys

OLDEST_PYTHON = (3, 10)


def main(library_path: str, spec: str) -> int:
    library = ctypes.CDLL(library_path)

    def refuse(message: str) -> int:
        return library.trainhost_refuse_plugin(f"cannot load the plugin {spec}: {message}".encode(errors="replace"))

    advice = "Install it there, or name another interpreter in TRAINHOST_PYTHON"
    if sys.version_info < OLDEST_PYTHON:
        return refuse(f"{sys.executable} is older than Python 3.10. Name another interpreter in TRAINHOST_PYTHON")

    sys.dont_write_bytecode = True
    # Idle threads that spin would take cores from the training.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # This package's files must not hide the user's modules.
    package = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [*(each for each in sys.path if each != package), os.path.dirname(package)]
    if importlib.util.find_spec("transformers") is None:
        return refuse(f"transformers is not installed for {sys.executable}. {advice}")

    from trainhost_callback import errors, loading, output

    output.capture()
    try:
        cls = loading.load_class(spec)
        from trainhost_callback.plugin import Plugin  # slow, so not before a syntax error

        plugin = Plugin(cls)
    except BaseException as error:
        message = errors.describe(error)
        return refuse(f"{message}, in {sys.executable}. {advice}" if isinstance(error, ImportError) else message)
    return library.trainhost_serve_plugin(ctypes.byref(plugin.descriptor))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

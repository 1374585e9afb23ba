"""Sends what Python prints through the host, which keeps the progress bar whole and writes train.log."""

import io
import logging
import os
import sys
from typing import Any

from trainhost_callback import abi
from trainhost_callback.host import Host

# Of the instance that was called last. None before the first is created and after it is destroyed.
host: Host | None = None
process = os.getpid()


def current_host() -> Host | None:
    return host if os.getpid() == process else None  # a forked process must not use the channel


class Lines(io.RawIOBase):
    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self.descriptor = descriptor
        self.rest = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.descriptor

    def write(self, data: Any) -> int:
        *lines, rest = (self.rest + bytes(data)).replace(b"\r\n", b"\n").split(b"\n")
        # Of a bar that redraws its line, only the last state is shown.
        self.rest = rest[rest.rfind(b"\r", 0, -1) + 1 :]
        for line in lines:
            self.show(line.rpartition(b"\r")[2])
        return len(data)

    def show(self, line: bytes) -> None:
        target = current_host()
        if target is None:
            os.write(self.descriptor, line + b"\n")
        elif self.descriptor == 1:
            target.console.print(target.public(line.decode(errors="replace")))
        elif line.strip():
            target.log(abi.LEVEL_INFO, line.decode(errors="replace"))


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        target = current_host()
        if target is None:
            print(self.format(record), file=sys.stderr)
        else:
            level = sum(record.levelno >= each for each in (logging.INFO, logging.WARNING, logging.ERROR))
            target.log(level, self.format(record).rstrip())


streams = Lines(1, "<stdout>"), Lines(2, "<stderr>")


def capture() -> None:
    # Before transformers is imported, since its logger keeps the stream that it finds.
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(lines, encoding="utf-8", errors="backslashreplace", write_through=True) for lines in streams
    )
    logging.lastResort = LogHandler(logging.WARNING)


def release() -> None:
    global host
    for lines in streams:
        if lines.rest:
            lines.write(b"\n")
    host = None

"""What a piece of work costs in processor time and memory."""

import ctypes
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

_SECONDS_BETWEEN_LOOKS = 0.02


@dataclass
class Usage:
    seconds: float = 0.0  # of the processor, so that other work on the machine hardly counts
    megabytes: float = 0.0  # by which the process grew at its largest


@contextmanager
def measured() -> Iterator[Usage]:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)  # or memory that earlier work freed would be used again unnoticed
    usage, process, done = Usage(), psutil.Process(), threading.Event()
    before = process.memory_info().rss

    def look() -> None:
        usage.megabytes = max(usage.megabytes, (process.memory_info().rss - before) / 1e6)

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            look()

    watcher, started = threading.Thread(target=watch, daemon=True), time.process_time()
    watcher.start()
    try:
        yield usage
    finally:
        done.set()
        watcher.join()
        look()
        usage.seconds = time.process_time() - started

"""Threads on this machine.

Work is cut into blocks that do not depend on the number of threads, and BLAS stays on one thread
inside each block, so results are the same bit for bit however many threads run.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from recausal.errors import whole_number

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Pool threads start with an empty context, so work nested in a block runs on that block's thread.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def default_threads() -> int:
    """The cores this process may use, capped by OMP_NUM_THREADS as other numerical libraries are."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(cap))) if cap.isdecimal() else cores


@lru_cache(maxsize=1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Finding the threaded libraries takes milliseconds, and only an import can bring another."""
    return ThreadpoolController()


@contextmanager
def workers(threads: int | None = None) -> Iterator[None]:
    """Let `each` use this many threads inside the block."""
    if threads is not None:
        whole_number("threads", threads, 1)
    threads = threads or default_threads()
    pool = ThreadPoolExecutor(threads) if threads > 1 else None
    token = _pool.set(pool)
    try:
        with _libraries(len(sys.modules)).limit(limits=1):
            yield
    finally:
        _pool.reset(token)
        if pool is not None:
            pool.shutdown(cancel_futures=True)


def thread_count() -> int:
    """How many threads the enclosing `workers` allows."""
    return pool._max_workers if (pool := _pool.get()) else 1


def each(work: Callable[[Task], Outcome], tasks: Iterable[Task]) -> list[Outcome]:
    """`work` applied to every task, in order; side by side when inside `workers`."""
    pending, pool = list(tasks), _pool.get()
    return list(pool.map(work, pending) if pool and len(pending) > 1 else map(work, pending))


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(length)`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]

"""Worker processes on this machine.

Each worker has an executor of its own, because an executor fails all of its tasks when one process dies.
"""

import os
import pickle
import signal
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import count, islice
from typing import Any
from weakref import WeakValueDictionary

import psutil
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend.reduction import dumps
from joblib.externals.loky.process_executor import TerminatedWorkerError

from recausal.parallel.tasks import ONE_THREAD, RETRIES, Lost, Outcomes, Pool, Tasks, Work, perform

# In a worker: the shared values that it has been sent.
_held: dict[int, Any] = {}


@dataclass
class _Handle:
    key: int


@dataclass
class _Shared:
    key: int
    pickled: bytes


@dataclass
class _Missing:
    """A worker's answer to a task whose shared values it has not been sent yet."""

    keys: set[int]


@dataclass
class _Attempt:
    index: int
    task: tuple[Any, ...]
    executor: ProcessPoolExecutor
    deaths: int = 0


class ProcessPool(Pool):
    def __init__(self, processes: int) -> None:
        self._processes = processes
        self._started: set[ProcessPoolExecutor] = set()
        self._idle: list[ProcessPoolExecutor] = []
        self._shared: WeakValueDictionary[int, _Shared] = WeakValueDictionary()
        self._keys = count()

    @property
    def width(self) -> int:
        return self._processes

    def share(self, value: Any) -> Any:
        shared = _Shared(next(self._keys), bytes(dumps(value)))
        self._shared[shared.key] = shared
        return shared

    def finished(self, work: Work, tasks: Tasks) -> Outcomes:
        waiting = enumerate(tasks)
        running: dict[Future[Any], _Attempt] = {}
        try:
            while True:
                for index, task in islice(waiting, self._processes - len(running)):
                    attempt = _Attempt(index, task, self._idle.pop() if self._idle else self._start())
                    running[self._send(work, attempt, set())] = attempt
                if not running:
                    return
                future = wait(running, return_when=FIRST_COMPLETED).done.pop()
                attempt = running.pop(future)
                if isinstance(death := future.exception(), TerminatedWorkerError):
                    self._stop(attempt.executor)
                    if attempt.deaths == RETRIES:
                        yield attempt.index, Lost.through(death)
                    else:
                        attempt = _Attempt(attempt.index, attempt.task, self._start(), attempt.deaths + 1)
                        running[self._send(work, attempt, set())] = attempt
                elif death is not None:
                    self._stop(attempt.executor)
                    raise death
                elif isinstance(outcome := future.result(), _Missing):
                    running[self._send(work, attempt, outcome.keys)] = attempt
                else:
                    self._idle.append(attempt.executor)
                    yield attempt.index, outcome
        finally:
            for attempt in running.values():
                self._stop(attempt.executor)

    def close(self) -> None:
        for executor in list(self._started):
            self._stop(executor)

    def _send(self, work: Work, attempt: _Attempt, keys: set[int]) -> Future[Any]:
        arguments = [_Handle(part.key) if isinstance(part, _Shared) else part for part in attempt.task]
        sent = {key: self._shared[key].pickled for key in keys}
        try:
            return attempt.executor.submit(_run, work, arguments, sent, set(self._shared))
        except TerminatedWorkerError as death:  # The worker died while it was idle.
            failed: Future[Any] = Future()
            failed.set_exception(death)
            return failed

    def _start(self) -> ProcessPoolExecutor:
        executor = ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD)
        self._started.add(executor)
        return executor

    def _stop(self, executor: ProcessPoolExecutor) -> None:
        self._started.discard(executor)
        executor.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, which ends its workers, and do not outlive a parent that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        try:
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(1)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run(work: Work, arguments: list[Any], sent: dict[int, bytes], in_use: set[int]) -> Any:
    for key in _held.keys() - in_use:
        del _held[key]
    while sent:
        key, pickled = sent.popitem()
        _held[key] = pickle.loads(pickled)
        del pickled
    if missing := {part.key for part in arguments if isinstance(part, _Handle)} - _held.keys():
        return _Missing(missing)
    return perform(work, *(_held[part.key] if isinstance(part, _Handle) else part for part in arguments))

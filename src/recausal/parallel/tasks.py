"""What every pool offers, and the pool that is this process alone."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

from recausal.errors import InputError
from recausal.parallel.local import workers

Work = Callable[..., Any]
Tasks = Iterable[tuple[Any, ...]]
Outcomes = Generator[tuple[int, Any], None, None]

RETRIES = 2
# Libraries read these as they load, so a worker process must start with them.
ONE_THREAD = {
    f"{library}_THREADS": "1" for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "POLARS_MAX")
}

_in_task = False


class Lost(InputError):
    """The process that ran a task died, and died again when the task was retried."""

    @classmethod
    def through(cls, cause: BaseException) -> "Lost":
        return cls(
            f"A worker process died on every try of one task ({type(cause).__name__}). The usual cause is "
            "too little memory: run fewer workers on each machine, or give them smaller files."
        )


class Pool:
    """Runs tasks one after another in this process. Its subclasses run them elsewhere.

    A task is a tuple of arguments. It may run twice, so it must be safe to repeat, and it must not change
    its arguments: on Ray their arrays are read-only.
    """

    @property
    def width(self) -> int:
        """How many tasks run at once."""
        return 1

    def share(self, value: Any) -> Any:
        """A handle that is sent in place of `value`. As a top-level argument it arrives as the value."""
        return value

    def finished(self, work: Work, tasks: Tasks) -> Outcomes:
        """Each task's number and result as it finishes, with a `Lost` for one whose process kept dying."""
        for index, task in enumerate(tasks):
            yield index, work(*task)

    def in_order(self, work: Work, tasks: Tasks) -> Iterator[Any]:
        """The results in the order of the tasks, each as soon as its turn has come."""
        early, turn = {}, 0
        with closing(self.finished(work, tasks)) as outcomes:
            for index, outcome in outcomes:
                if isinstance(outcome, Lost):
                    raise outcome
                early[index] = outcome
                while turn in early:
                    yield early.pop(turn)
                    turn += 1

    def map(self, work: Work, tasks: Tasks) -> list[Any]:
        """The results in the order of the tasks. A task's exception is raised here."""
        return list(self.in_order(work, tasks))

    def keep(self, work: Work, tasks: Tasks, count: int) -> Iterator[tuple[Any, list[Any]]]:
        """For each task in order, a report and `count` handles, like those of `share`.

        `work` returns a tuple of the report, which comes here, and the `count` values to keep.
        """
        for report, *kept in self.in_order(work, tasks):
            yield report, [self.share(value) for value in kept]

    def in_place(self, work: Work, tasks: Tasks) -> Iterator[Any]:
        """As `in_order`, with each task where `keep` ran the task of its number."""
        return self.in_order(work, tasks)


def in_task() -> bool:
    """Whether this is a worker process in the middle of a task."""
    return _in_task


def perform(work: Work, *arguments: Any) -> Any:
    """Run one task in a worker process."""
    global _in_task
    _in_task = True
    try:
        with workers(1):
            return work(*arguments)
    finally:
        _in_task = False

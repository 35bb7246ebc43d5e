"""Tasks on Ray, with its scheduler, object store and retries."""

from itertools import islice
from typing import Any

import ray

from recausal.parallel.tasks import ONE_THREAD, RETRIES, Lost, Outcomes, Pool, Tasks, Work, perform

# Enough waiting tasks for an autoscaler to see demand, and few enough for `ray.wait` to stay quick.
_QUEUED = 1000
_DEATHS = (
    ray.exceptions.WorkerCrashedError,
    ray.exceptions.NodeDiedError,
    ray.exceptions.LocalRayletDiedError,
    ray.exceptions.OutOfMemoryError,
    ray.exceptions.ObjectLostError,
)


def _task(work: Work, *arguments: Any) -> Any:
    return perform(work, *arguments)


class RayPool(Pool):
    def __init__(self) -> None:
        self._remote = ray.remote(num_cpus=1, max_retries=RETRIES, runtime_env={"env_vars": ONE_THREAD})(
            _task
        )
        self._unfinished: set[Any] = set()

    @property
    def width(self) -> int:
        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def share(self, value: Any) -> Any:
        return ray.put(value)

    def finished(self, work: Work, tasks: Tasks) -> Outcomes:
        waiting, queued = enumerate(tasks), max(_QUEUED, 2 * self.width)
        running: dict[Any, int] = {}
        try:
            while True:
                for index, task in islice(waiting, queued - len(running)):
                    running[reference := self._remote.remote(work, *task)] = index
                    self._unfinished.add(reference)
                if not running:
                    return
                (reference,), _ = ray.wait(list(running), fetch_local=False)
                self._unfinished.remove(reference)
                yield running.pop(reference), _outcome(reference)
        finally:
            self._cancel(self._unfinished.intersection(running))

    def close(self) -> None:
        self._cancel(set(self._unfinished))

    def _cancel(self, references: set[Any]) -> None:
        self._unfinished -= references
        for reference in references:
            ray.cancel(reference, force=True)


def _outcome(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except _DEATHS as death:
        return Lost.through(death)

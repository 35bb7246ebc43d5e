"""Tasks on Ray, with its scheduler, object store and retries."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from recausal.errors import InputError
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
_FULL = (ray.exceptions.ObjectStoreFullError, ray.exceptions.OutOfDiskError)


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
        try:
            return ray.put(value)
        except _FULL as error:
            raise _no_room(error) from error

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

    def keep(self, work: Work, tasks: Tasks, count: int) -> Iterator[tuple[Any, list[Any]]]:
        """Tasks with the same number go to the same node, so a block that they share never travels.

        The object store spills to disk, and makes again what a lost node held.
        """
        senders = [
            self._remote.options(num_returns=1 + count, scheduling_strategy=place) for place in _places()
        ]
        sent = (senders[number % len(senders)].remote(work, *task) for number, task in enumerate(tasks))
        started = [references if count else [references] for references in sent][::-1]
        self._unfinished.update(references[0] for references in started)
        while started:
            first, *handles = started.pop()
            report = _outcome(first)
            self._unfinished.discard(first)
            if isinstance(report, Lost):
                raise report
            yield report, handles

    def in_place(self, work: Work, tasks: Tasks) -> Iterator[Any]:
        return (report for report, _ in self.keep(work, tasks, 0))

    def close(self) -> None:
        self._cancel(set(self._unfinished))

    def _cancel(self, references: set[Any]) -> None:
        self._unfinished -= references
        for reference in references:
            ray.cancel(reference, force=True)


def _places() -> list[Any]:
    """A place for each CPU, with the nodes taking turns."""
    # Left alone, Ray would follow a task's largest argument, which all tasks share, and move the blocks.
    cpus = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    turns = sorted((turn, node) for node in cpus for turn in range(cpus[node]))
    return [NodeAffinitySchedulingStrategy(node, soft=True) for _, node in turns] or ["DEFAULT"]


def _outcome(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise (_no_room(error.cause) if isinstance(error.cause, _FULL) else error.cause) from error
    except _FULL as error:
        raise _no_room(error) from error
    except _DEATHS as death:
        return Lost.through(death)


def _no_room(error: Exception) -> InputError:
    return InputError(
        f"Ray has no room left for the job's data ({type(error).__name__}). Free some disk in Ray's "
        "temporary folder, set RAY_TMPDIR to a larger one, or add nodes."
    )

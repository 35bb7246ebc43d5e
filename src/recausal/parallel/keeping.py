"""Tasks that have a fixed place, and results that stay there for later tasks to read.

On Ray, tasks with the same number go to the same node, so a block that they share never travels. The
object store spills to disk, and makes again what a lost node held. Other pools hand results to this process.
"""

from collections.abc import Iterator
from typing import Any

from recausal.parallel.tasks import Lost, Pool, Tasks, Work


def in_place(pool: Pool, work: Work, tasks: Tasks) -> Iterator[Any]:
    """As `Pool.in_order`, with each task where `keep` ran the task of its number."""
    if not _is_ray(pool):
        return pool.in_order(work, tasks)
    return (report for report, _ in _on_nodes(pool, work, tasks, 0))


def keep(pool: Pool, work: Work, tasks: Tasks, count: int) -> Iterator[tuple[Any, list[Any]]]:
    """For each task in order, a report and `count` handles, like those of `Pool.share`.

    `work` returns a tuple of the report, which comes here, and the `count` values to keep.
    """
    if _is_ray(pool):
        return _on_nodes(pool, work, tasks, count)
    return ((report, [pool.share(value) for value in kept]) for report, *kept in pool.in_order(work, tasks))


def _is_ray(pool: Pool) -> bool:
    return hasattr(pool, "_remote")  # Asking for its class would import Ray.


def _on_nodes(pool: Any, work: Work, tasks: Tasks, count: int) -> Iterator[tuple[Any, list[Any]]]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from recausal.parallel.ray_pool import _outcome

    # Left alone, Ray would follow a task's largest argument, which all tasks share, and move the blocks.
    cpus = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    turns = sorted((turn, node) for node in cpus for turn in range(cpus[node]))
    places = [NodeAffinitySchedulingStrategy(node, soft=True) for _, node in turns] or ["DEFAULT"]
    senders = [pool._remote.options(num_returns=1 + count, scheduling_strategy=place) for place in places]
    sent = (senders[number % len(senders)].remote(work, *task) for number, task in enumerate(tasks))
    started = [references if count else [references] for references in sent][::-1]
    pool._unfinished.update(references[0] for references in started)  # Closing the pool cancels these.
    while started:
        first, *handles = started.pop()
        report = _outcome(first)
        pool._unfinished.discard(first)
        if isinstance(report, Lost):
            raise report
        yield report, handles

"""Results that stay where they were made, for later tasks to read.

On Ray they lie in the object store, which spills them to disk and makes lost ones again. Any other pool
hands them to this process.
"""

from collections.abc import Iterator
from typing import Any

from recausal.parallel.tasks import Lost, Pool, Tasks, Work


def keep(pool: Pool, work: Work, tasks: Tasks, count: int) -> Iterator[tuple[Any, list[Any]]]:
    """For each task in order, a report and `count` handles, like those of `Pool.share`.

    `work` returns a tuple of the report, which comes here, and the `count` values to keep.
    """
    if not hasattr(pool, "_remote"):
        for report, *values in pool.in_order(work, tasks):
            yield report, [pool.share(value) for value in values]
        return
    from recausal.parallel.ray_pool import RayPool, _outcome

    assert isinstance(pool, RayPool)
    remote = pool._remote.options(num_returns=1 + count)
    started = [remote.remote(work, *task) for task in tasks][::-1]
    pool._unfinished.update(references[0] for references in started)  # Closing the pool cancels these.
    while started:
        first, *handles = started.pop()
        report = _outcome(first)
        pool._unfinished.discard(first)
        if isinstance(report, Lost):
            raise report
        yield report, handles

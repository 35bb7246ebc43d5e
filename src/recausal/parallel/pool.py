"""One way to run tasks: in this process, in worker processes, or on Ray."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

from recausal.errors import InputError, whole_number
from recausal.parallel.local import default_threads
from recausal.parallel.tasks import Lost, Pool, in_task

__all__ = ["Lost", "Pool", "open_pool"]


@contextmanager
def open_pool(ray: str | None = None, processes: int | None = None) -> Iterator[Pool]:
    """A pool for the block. No task is left running after it.

    `ray` is "local", to start Ray on this machine with `processes` CPUs, or a cluster's address. Without
    it, tasks run in `processes` worker processes, or else in this process. A pool opened inside a worker's
    task runs in that worker.
    """
    if processes is not None:
        whole_number("processes", processes, 1)
    if ray is not None and not isinstance(ray, str):
        raise InputError(f"ray must be 'local' or a cluster's address as HOST:PORT, not {ray!r}.")
    if in_task():
        yield Pool()
    elif ray is not None:
        if find_spec("ray") is None:
            raise InputError("Running on Ray needs Ray: pip install 'recausal[ray]'.")
        from recausal.parallel.ray_pool import RayPool
        from recausal.parallel.ray_session import session

        with session(ray, processes or default_threads()), closing(RayPool()) as pool:
            yield pool
    elif processes is not None:
        from recausal.parallel.processes import ProcessPool

        with closing(ProcessPool(processes)) as workers:
            yield workers
    else:
        yield Pool()

import os
import secrets
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# xdist keeps every core busy already. Tests of threads ask for them by number.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(
        OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", POLARS_MAX_THREADS="2"
    )

RAY_CLUSTER = ExitStack()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets beside the checkout; tests that need it skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public datasets are not beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def terminal_width(monkeypatch):
    """Printed results wrap at the terminal, so tests fix its width."""
    monkeypatch.setenv("COLUMNS", "120")


@pytest.fixture
def without_torch(tmp_path):
    """Runs a script in `tmp_path` as if PyTorch were not installed, and gives the last line of its errors."""
    hide = (
        "from importlib.machinery import PathFinder as finder; find = finder.find_spec\n"
        "finder.find_spec = lambda name, *rest: None if name == 'torch' else find(name, *rest)\n"
    )

    def run(script):
        command = [sys.executable, "-c", hide + script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.splitlines()[-1]

    return run


def needs_ray(item):
    return item is not None and item.path.parent == Path(__file__).parent / "ray"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests go to one xdist worker, so its fixtures are fitted and its kernels compiled once.

    Ray's tests share one cluster, and start first because they take longest.
    """
    items.sort(key=needs_ray, reverse=True)
    for item in items:
        group = "ray" if needs_ray(item) else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_teardown(nextitem):
    """An idle cluster would take processor time from all later tests."""
    if not needs_ray(nextitem):
        RAY_CLUSTER.close()


@pytest.fixture(scope="session")
def ray_cluster():
    """The address of a Ray cluster on loopback, with two nodes of one CPU. For tests in tests/ray.

    This process stays connected, so that the tests share warm workers.
    """
    pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    from recausal.parallel.ray_session import on_loopback, session

    with RAY_CLUSTER as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        # Otherwise a bare `ray.init()` elsewhere on this machine would join the tests' cluster.
        patch.setattr("ray._private.utils.write_ray_address", lambda *_: None)
        stack.enter_context(on_loopback())
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False, no_monitor=True)
        stack.enter_context(session(cluster.address, cpus=2))
        yield cluster.address


@pytest.fixture
def kill_worker(ray_cluster, tmp_path_factory, monkeypatch):
    """`killed = kill_worker(task=3)` kills the Ray worker that runs the test's task 3, counting from 0.

    The worker dies when it has done the task's work but not yet answered. `killed` then holds its pid.
    """
    from recausal.parallel.ray_pool import RayPool

    note, over, killed = tmp_path_factory.mktemp("victim") / "pid", threading.Event(), []
    finished, sent = RayPool.finished, iter(range(sys.maxsize))

    def kill():
        while not over.wait(0.02):
            if note.exists() and (pid := note.read_text()):
                victim = psutil.Process(int(pid))
                assert psutil.Process() in victim.parents(), "not a worker of this cluster"
                killed.append(victim.pid)
                return victim.kill()
        return None

    def arm(task=1):
        def stalling(doomed, work, *arguments):
            outcome = work(*arguments)
            if doomed and not note.exists():
                note.write_text(str(os.getpid()))
                time.sleep(60)
            return outcome

        def with_victim(pool, work, tasks):
            return finished(pool, stalling, ((next(sent) == task, work, *given) for given in tasks))

        monkeypatch.setattr(RayPool, "finished", with_victim)
        threading.Thread(target=kill, daemon=True).start()
        return killed

    yield arm
    over.set()

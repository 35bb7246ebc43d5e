import os
import secrets
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import recausal as rc
from recausal.parallel.pool import Lost, open_pool


def test_tasks_use_both_nodes_with_shared_values_and_one_thread(ray_cluster, tmp_path):
    def work(values, number):
        import ray

        (tmp_path / str(number)).touch()
        for _ in range(3000):
            if len(list(tmp_path.iterdir())) == 2:
                break
            time.sleep(0.01)
        with open_pool(ray="local") as inner:
            (pid,) = inner.map(os.getpid, [()])
        node = ray.get_runtime_context().get_node_id()
        return values[number], pid == os.getpid(), os.environ["POLARS_MAX_THREADS"], node

    with open_pool(ray=ray_cluster) as pool:
        handle = pool.share(np.arange(100_000) + 5)
        first, second = pool.map(work, [(handle, 0), (handle, 1)])
        assert pool.width == 2
    assert (first[:3], second[:3]) == ((5, True, "1"), (6, True, "1"))
    assert first[3] != second[3]


def test_an_error_keeps_its_type_and_message(ray_cluster):
    def fail():
        raise rc.InputError("No such column.")

    with open_pool(ray=ray_cluster) as pool, pytest.raises(rc.InputError) as caught:
        pool.map(fail, [()])
    assert (type(caught.value), str(caught.value)) == (rc.InputError, "No such column.")


def test_a_task_that_always_dies_is_lost_alone(ray_cluster, monkeypatch):
    monkeypatch.setattr("recausal.parallel.ray_pool.RETRIES", 0)
    with open_pool(ray=ray_cluster) as pool:
        outcomes = dict(pool.finished(lambda number: number or os._exit(1), [(0,), (1,), (2,)]))
    assert isinstance(outcomes.pop(0), Lost)
    assert outcomes == {1: 1, 2: 2}


def test_a_killed_worker_is_replaced(ray_cluster, kill_worker):
    killed = kill_worker(task=1)
    with open_pool(ray=ray_cluster) as pool:
        assert pool.map(pow, [(2, power) for power in range(4)]) == [1, 2, 4, 8]
    assert killed


def test_the_cluster_listens_on_loopback_only_and_has_no_dashboard(ray_cluster):
    assert ray_cluster.startswith("127.0.0.1:")
    assert_private(psutil.Process().children(recursive=True))


def assert_private(processes):
    hosts, commands = set(), ""
    for child in processes:
        try:
            hosts |= {link.laddr.ip for link in child.net_connections() if link.status == "LISTEN"}
            commands += " ".join(child.cmdline())
        except psutil.NoSuchProcess:
            continue
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    assert "dashboard.py" not in commands


def test_an_address_where_nothing_answers_is_refused(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("ray"), "is_initialized", lambda: False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refused = {f"127.0.0.1:{closed.getsockname()[1]}": "No Ray cluster answers", "locall": "HOST:PORT"}
        for address, message in refused.items():
            with pytest.raises(rc.InputError, match=message), open_pool(ray=address):
                pass


SCRIPT = """
import os, pathlib, time
from recausal.parallel.pool import open_pool

def work():
    if not os.path.exists("died"):
        pathlib.Path("died").touch()
        os._exit(1)
    pathlib.Path("running").touch()
    print("from a worker")
    time.sleep(100)

with open_pool(ray="local", processes=1) as pool:
    pool.map(work, [()])
"""


def test_a_local_instance_is_silent_and_ends_on_ctrl_c(tmp_path):
    pytest.importorskip("ray")
    settings = os.environ | {"RAY_AUTH_TOKEN": secrets.token_hex()}
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, cwd=tmp_path, env=settings, stdout=subprocess.PIPE) as script:
        while script.poll() is None and not (tmp_path / "running").exists():
            time.sleep(0.05)
        started = psutil.Process(script.pid).children(recursive=True)
        try:
            assert_private(started)
        finally:
            script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=60)[0] == b""
    assert [each for each in psutil.wait_procs(started, timeout=10)[1] if each.status() != "zombie"] == []

import os
import time

import psutil
import pytest

import recausal as rc
from recausal.parallel.local import thread_count, workers
from recausal.parallel.pool import Lost, open_pool


def test_in_this_process_tasks_keep_the_enclosing_threads():
    with workers(3), open_pool() as pool:
        assert pool.map(lambda value: (value, thread_count()), [(pool.share("a"),)]) == [("a", 3)]


def test_a_shared_value_is_sent_once_and_errors_keep_their_type():
    class Counter:
        calls = 0

    def work(counter):
        counter.calls += 1
        with open_pool(processes=2) as inner:
            return counter.calls, inner.width, thread_count()

    with open_pool(processes=1) as pool:
        handle = pool.share(Counter())
        assert pool.map(work, [(handle,)] * 3) == [(1, 1, 1), (2, 1, 1), (3, 1, 1)]
        with pytest.raises(ZeroDivisionError):
            pool.map(divmod, [(1, 0)])


def test_a_crash_costs_only_its_own_task(tmp_path, monkeypatch):
    def work(name):
        with (tmp_path / name).open("a") as tries:
            tries.write("x")
        if name == "always" or (name == "once" and (tmp_path / name).read_text() == "x"):
            os._exit(1)
        return name

    monkeypatch.setattr("recausal.parallel.processes.RETRIES", 1)
    with open_pool(processes=2) as pool:
        outcomes = dict(pool.finished(work, [("always",), ("never",), ("once",)]))
    assert isinstance(outcomes.pop(0), Lost)
    assert outcomes == {1: "never", 2: "once"}
    assert (tmp_path / "never").read_text() == "x"


def test_an_interrupt_leaves_no_worker():
    def interrupted():
        with open_pool(processes=1) as pool:
            pids.extend(pool.map(os.getpid, [()]))
            pool.map(time.sleep, interrupting())

    def interrupting():
        yield (0,)
        raise KeyboardInterrupt

    pids = []
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not psutil.pid_exists(pids[0])


@pytest.mark.parametrize("options", [{"processes": 0}, {"processes": 1.5}, {"ray": True}])
def test_bad_options(options):
    with pytest.raises(rc.InputError, match="must be"), open_pool(**options):
        pass

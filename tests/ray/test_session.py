"""What a session does to the caller's program, and where Ray lacks a private name. None starts Ray."""

import signal

import pytest

import recausal as rc
from recausal.parallel.pool import open_pool

ray = pytest.importorskip("ray")


@pytest.fixture
def started(monkeypatch):
    """The addresses given to a stand-in for `ray.init`, which takes over SIGTERM as the real one does."""
    addresses = []

    def init(address, **_):
        addresses.append(address)
        signal.signal(signal.SIGTERM, lambda *_: None)

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    return addresses


def test_the_programs_own_signal_handler_comes_back(started):
    before = signal.getsignal(signal.SIGTERM)
    with open_pool(ray="local"):
        assert signal.getsignal(signal.SIGTERM) is not before
    assert signal.getsignal(signal.SIGTERM) is before


@pytest.mark.parametrize("name", ["ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server"])
def test_a_ray_that_cannot_be_kept_on_loopback_is_not_started(started, monkeypatch, name):
    monkeypatch.delattr(f"ray._private.{name}")
    with pytest.raises(rc.InputError, match="cannot be kept to this machine"), open_pool(ray="local"):
        pass
    assert started == []


def test_a_ray_whose_notices_cannot_be_moved_still_starts(started, monkeypatch):
    monkeypatch.delattr("ray._private.worker.print_to_stdstream")
    with open_pool(ray="local"):
        assert started == ["local"]


def test_a_full_object_store_says_what_to_do(started, monkeypatch):
    def put(_):
        raise ray.exceptions.OutOfDiskError("full")

    monkeypatch.setattr(ray, "put", put)
    with open_pool(ray="local") as pool, pytest.raises(rc.InputError, match="RAY_TMPDIR"):
        pool.share(1)

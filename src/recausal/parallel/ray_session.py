"""Starting Ray, or joining a cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from recausal.errors import InputError

_TESTED = "2.61"
_SECONDS_TO_ANSWER = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray nodes started inside this block listen on loopback only, and call no other host."""
    # Ray swaps a loopback address for the machine's outward one unless clusters are switched off. And even
    # with dashboard and usage statistics off, its API server asks cloud metadata services where it runs.
    # No option stops that, and tasks do not need the server.
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with patch.dict(os.environ, settings), ExitStack() as stack:
        try:
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        except (AttributeError, ImportError) as error:
            raise InputError(
                f"Ray {ray.__version__} cannot be kept to this machine, so it was not started. Install Ray "
                f"{_TESTED}, or call ray.init() yourself first."
            ) from error
        yield


@contextmanager
def session(address: str, cpus: int) -> Iterator[None]:
    """Be connected to Ray inside the block. A connection that the caller made is used and left open."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        options = {"num_cpus": cpus, "include_dashboard": False} if address == "local" else {}
        if address == "local" or (address != "auto" and _answering_host(address) in _LOOPBACK):
            stack.enter_context(on_loopback())
        stack.enter_context(_notices_on_stderr())
        # Ray puts its own handler in the program's place, and leaves it there.
        handler = signal.getsignal(signal.SIGTERM)
        if handler is not None and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, handler)
        stack.callback(ray.shutdown)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(f"Cannot use Ray at {address!r}: {error}") from error
        yield


def _notices_on_stderr() -> AbstractContextManager[Any]:
    """Ray reports a dead worker on stdout, where a table or JSON may be on its way."""
    try:
        show = ray._private.worker.print_to_stdstream
    except AttributeError:  # The name is private, and the job can do without it.
        return nullcontext()
    return patch(
        "ray._private.worker.print_to_stdstream",
        lambda notice, *rest, **named: show({**notice, "is_err": True}, *rest, **named),
    )


def _answering_host(address: str) -> str:
    """The address's host, once something there has answered. Ray itself would keep trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"ray must be 'local' or a cluster's address as HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host, port), _SECONDS_TO_ANSWER).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error.strerror or error}). Give the address that "
            "`ray start --head` printed, or 'local' to start Ray on this machine."
        ) from error
    return host

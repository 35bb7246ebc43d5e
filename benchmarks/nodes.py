"""A Ray cluster of one-core nodes on loopback. A process can start only one, as Ray keeps its token."""

import os
import secrets
from contextlib import ExitStack, contextmanager
from unittest.mock import patch


@contextmanager
def one_core_nodes(count, store_bytes):
    """Its address. This process is connected to it."""
    from ray.cluster_utils import Cluster

    from recausal.parallel.ray_session import on_loopback, session

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RAY_AUTH_TOKEN=secrets.token_hex()))
        stack.enter_context(patch("ray._private.utils.write_ray_address"))  # so that nobody else joins
        stack.enter_context(on_loopback())
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        for _ in range(count):
            cluster.add_node(
                num_cpus=1, object_store_memory=store_bytes, include_dashboard=False, no_monitor=True
            )
        stack.enter_context(session(cluster.address, count))
        yield cluster.address

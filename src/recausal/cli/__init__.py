"""The `recausal` command: each subcommand parses, calls the Python function of its name, and prints."""

import atexit
import gc
from collections.abc import Sequence

from recausal.cli.app import main as _run

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # The process is ours. Searching the libraries' objects for garbage, while they load and again on the
        # way out, would take a fifth of a short command.
        gc.set_threshold(5000)
        atexit.register(gc.freeze)
    _run(arguments)

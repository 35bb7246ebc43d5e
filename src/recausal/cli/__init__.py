"""The `recausal` command: each subcommand parses, calls the Python function of its name, and prints."""

from recausal.cli.app import main

__all__ = ["main"]

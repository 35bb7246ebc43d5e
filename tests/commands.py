"""Runs the command line in the test's own process."""

import shlex

from typer.testing import CliRunner

from recausal.cli.app import app


def run(command, code=0):
    """`command` is a line as a shell would read it, or its words. It must exit with `code`."""
    words = shlex.split(command) if isinstance(command, str) else list(command)
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result

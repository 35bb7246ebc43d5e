import io
import sys
import threading

import pytest

from recausal.report import progress as module
from recausal.report.progress import progress


class Stderr(io.StringIO):
    def __init__(self, terminal, awaited):
        super().__init__()
        self.terminal, self.awaited, self.shown = terminal, awaited, threading.Event()

    def isatty(self):
        return self.terminal

    def write(self, text):
        written = super().write(text)
        if all(part in text for part in self.awaited):
            self.shown.set()
        return written


@pytest.mark.parametrize(("quiet_seconds", "enabled"), [(600, True), (0, False)])
def test_short_or_disabled_work_is_silent(monkeypatch, capsys, quiet_seconds, enabled):
    monkeypatch.setattr(module, "QUIET_SECONDS", quiet_seconds)
    with progress(3, enabled) as work:
        work.stage("Fitting")
        work.advance()
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("terminal", [False, True])
def test_long_work_shows_its_stage(monkeypatch, capsys, terminal):
    stderr = Stderr(terminal, ["Fitting [/b]", "2/3"])
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(module, "QUIET_SECONDS", 0)
    monkeypatch.setattr(module, "SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(sys, "stderr", stderr)
    with progress(3) as work:
        work.stage("Fitting [/b]")
        work.advance(2)
        assert stderr.shown.wait(30)
    assert ("\x1b" in stderr.getvalue()) == terminal
    assert capsys.readouterr().out == ""

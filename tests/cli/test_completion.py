"""The completion scripts, each in its real shell where that is installed."""

import os
import re
import select
import shlex
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from recausal.cli.app import app

# What is typed, and the one word that it becomes.
CASES = {
    "recomm": "recommend",
    "audit wat": "watch",
    "train log.csv --user-f": "--user-features",
    "train log.csv --no-tu": "--no-tune",
    "train rat": "ratings.csv",
    "train log.csv --json --random rat": "ratings.csv",
    "train log.csv --method mrd": "mrdr",
    "train log.csv --method=mrd": "mrdr",
    "train log.csv --kind rat": "ratings",
    "methods autod": "autodebias",
    "dataset yah": "yahoo-r3",
    "benchmark rat": "ratings.csv",
    "benchmark coat --protocol idc": "idcf",
    "evaluate a b --metric ndc": "ndcg@10",
    "incentives fit a --method cf-m": "cf-mtl",
    "simulate suite --dial dur": "duration",
    "train log.csv --seed rat": "rat",
}


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ratings.csv").touch()

    def write(shell):
        if not shutil.which(shell):
            pytest.skip(f"{shell} is not installed")
        (tmp_path / "script").write_text(CliRunner().invoke(app, ["completion", shell]).stdout)

    return write


def typed_into(command, keys):
    """What an interactive shell shows after `keys`, which end it."""
    ours, theirs = pytest.importorskip("pty").openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(
        command, **streams, start_new_session=True, env=os.environ | {"TERM": "dumb"}
    ) as shell:
        os.close(theirs)
        shown = b""
        try:
            os.write(ours, keys.encode())
            while b"<end>" not in shown and select.select([ours], [], [], 60)[0]:
                shown += os.read(ours, 4096)
        finally:
            shell.kill()
            os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("command", ["bash --norc -i", "zsh -f -i"])
def test_a_tab_completes(script, command):
    script(command.split()[0])
    # In place of the program, a function that shows its last word.
    keys = """recausal() { for last; do :; done; printf '<%s>\\n' "${last#*=}"; }; source ./script\n"""
    keys += "".join(f"recausal {line}\t\n" for line in CASES) + "recausal end\n"
    shown = typed_into(shlex.split(command), keys)
    assert re.findall(r"<([\w@.-]+)>", shown) == [*CASES.values(), "end"]


def test_fish_completes(script):
    script("fish")
    asked = "".join(f"; complete -C 'recausal {line}'; echo ." for line in CASES)
    shown = subprocess.run(["fish", "-N", "-c", f"source script{asked}"], capture_output=True, text=True)
    assert shown.stderr == ""
    answers = [
        re.sub(r"^--\w+=|[\t\n].*", "", each, flags=re.S) for each in re.split(r"(?m)^\.\n", shown.stdout)
    ]
    assert answers[:-1] == [*list(CASES.values())[:-1], ""]


def test_an_unknown_shell_is_refused():
    result = CliRunner().invoke(app, ["completion", "tcsh"])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "zsh" in result.stderr

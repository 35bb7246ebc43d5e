import json

import typer
from typer.testing import CliRunner

from recausal.cli.loop import loop
from recausal.cli.suite import suite

QUICK = "--seeds 2 --seed 500 --trials 1 --folds 1 --threads 1 --json"


def run(command, line):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, f"{line} {QUICK}".split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_suite():
    (board,) = run(suite, "--dial duration --level 1 --method d2q --set factors=4")["boards"]
    assert (board["dial"], board["level"], board["setting"]["seeds"]) == ("duration", 1, [500, 501])
    assert [each["name"] for each in board["standings"]] == ["d2q", "naive"]


def test_loop():
    found = run(loop, "--method popular,eib --rounds 2 --users 40 --items 30 --position-bias 1")
    assert set(found["overall"]) == {"naive", "popular", "eib", "oracle", "random"}
    assert (found["setting"]["rounds"], found["setting"]["correct"]) == (2, "position")

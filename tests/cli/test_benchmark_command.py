import json
import sys

import pytest

import recausal as rc
from recausal.cli import main

MINE = """
class Odd:
    def fit(self, data): pass
    def predict(self, pairs): return pairs["item"].cast(int) % 2
"""


def test_a_leaderboard_is_written_in_every_form(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    rc.simulate.shop(users=80, items=40, rows_per_user=12).log.write_csv("log.csv", separator=";")
    (tmp_path / "my_models.py").write_text(MINE)
    words = (
        "benchmark log.csv --method ips,my_models:Odd --set factors=2 --seeds 1 --trials 1 --threads 1 --json"
    )
    with pytest.raises(SystemExit, match="0"):
        main(words.split())
    printed = json.loads(capsys.readouterr().out)
    assert {each["name"] for each in printed["standings"]} == {"naive", "ips", "Odd"}
    written = {path.name for path in (tmp_path / "leaderboard").iterdir()}
    assert written == {"trials", *(f"leaderboard.{ending}" for ending in ("csv", "json", "tex", "html"))}

    for wrong, message in (
        ("coat", "Nothing is downloaded"),
        ("leaderboard/leaderboard.csv", "both an input"),
    ):
        with pytest.raises(SystemExit, match="2"):
            main(["benchmark", wrong])
        assert message in capsys.readouterr().err

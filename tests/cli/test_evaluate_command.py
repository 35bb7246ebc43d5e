import json

import numpy as np
import polars as pl
from typer.testing import CliRunner

from recausal.cli.app import app


def test_models_are_compared_corrected_and_broken_down(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    user, item = np.indices((100, 10)).reshape(2, -1)
    cells = pl.DataFrame({"user": user, "item": item, "rating": rng.integers(1, 6, 1000), "exposure": 0.8})
    cells.select("user", "item", "exposure").write_csv("exposure.csv")
    cells.drop("exposure").filter(rng.random(1000) < 0.4).write_csv("test.csv")
    for name, noise in (("a", 0.1), ("b", 1), ("c", 2)):
        cells.select("user", "item", score=pl.col("rating") + rng.normal(0, noise, 1000)).write_csv(
            f"{name}.csv"
        )
    line = "evaluate b.csv test.csv --versus a.csv --versus c.csv --metric mae --exposure exposure.csv --json"
    run = CliRunner().invoke(app, f"{line} --holdout 0.5 --estimator tdr --by popularity")
    found = json.loads(run.stdout)
    assert [each["winner"] for each in found["differences"]] == ["a.csv", "b.csv", "a.csv"]
    best = found["models"]["a.csv"]
    assert (best["metrics"]["mae"]["estimator"], best["exposure"]["holdout"]) == ("tdr", 0.5)
    assert "tail" in best["breakdowns"]["popularity"]

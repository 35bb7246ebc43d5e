import io
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import recausal as rc
from tests.commands import run


def as_text(source):
    return pl.read_csv(io.StringIO(source) if isinstance(source, str) else source, infer_schema=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a small log of ratings and a table of scores for it."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((30, 12)) < 0.5)
    log = pl.DataFrame(
        {"user": [f"{u:03}" for u in user], "item": [f"i{i}" for i in item], "rating": 1 + item % 5}
    )
    log.write_csv("log.csv")
    log.rename({"rating": "score"}).write_csv("scores.csv")
    return tmp_path


@pytest.fixture
def model(folder):
    run("train log.csv --out model --method naive --no-tune --set factors=2")
    return rc.load("model")


def test_version():
    assert run("--version").stdout == f"recausal {rc.__version__}\n"


def test_help_loads_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "recausal", "--help"]
    shown = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "polars", "numpy"}


def test_evaluate_keeps_json_apart_from_remarks(folder):
    result = run("evaluate scores.csv log.csv --metric ndcg@3,auc --metric mae --json --report r.html")
    values = {name: found["value"] for name, found in json.loads(result.stdout)["metrics"].items()}
    assert values == pytest.approx({"ndcg@3": 1, "auc": 1, "mae": 0})
    assert "r.html" in result.stderr
    assert "<svg" in (folder / "r.html").read_text(encoding="utf-8")


def test_split_shares_out_every_row(folder):
    run("split log.csv --train a.csv --test b.csv --share 0.25")
    log, train, test = (as_text(folder / name) for name in ("log.csv", "a.csv", "b.csv"))
    assert sorted(train.rows() + test.rows()) == sorted(log.rows())
    assert test.height / log.height == pytest.approx(0.25, abs=0.08)


def test_dataset_writes_plain_tables(folder):
    (folder / "coat").mkdir()
    (folder / "coat" / "train.ascii").write_text("5 0 0\n0 2 3\n")
    (folder / "coat" / "test.ascii").write_text("0 1 0\n4 0 0\n")
    run("dataset coat coat --out tables")
    assert [as_text(folder / "tables" / name).height for name in ("log.csv", "random.csv")] == [3, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate scores.csv missing.csv", "missing.csv"),
        ("evaluate missing.model log.csv", "missing.model"),
        ("evaluate scores.csv log.csv --metric ndgc@5", "ndcg@5"),
        ("evaluate scores.csv log.csv --report log.csv", "log.csv"),
        ("split log.csv --train a.csv --test ./a.csv", "two outputs"),
        ("split log.csv --train a.csv --test b.nothing", "b.nothing"),
        ("dataset coat nowhere --out tables", "nowhere"),
        ("train log.csv --out log.csv", "log.csv"),
        ("train log.csv --out model --set factors", "KEY=VALUE"),
        ("train log.csv --out model --set seed=1", "--seed"),
        ("train log.csv --out model --method naive --set factrs=2", "factors"),
        ("recommend log.csv", "log.csv"),
        ("recommend model --for 001 --users log.csv", "not both"),
    ],
)
def test_bad_input_exits_with_2_and_touches_nothing(folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(line, code=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_closed_pipe_is_quiet(folder):
    line = [sys.executable, "-m", "recausal", "evaluate", "scores.csv", "log.csv"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_an_interruption_is_quiet(folder, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr("recausal.evaluation.evaluate.evaluate", interrupt)
    assert run("evaluate scores.csv log.csv", code=130).output.strip() == ""


def test_predict_keeps_row_order_and_ids(model, folder):
    (folder / "pairs.csv").write_text("user,item\n007,i4\n001,i0\nnobody,i2\n007,i4\n")
    found = as_text(run("predict model pairs.csv").stdout)
    assert found.drop("score").equals(as_text(folder / "pairs.csv"))
    assert found["score"].cast(float).to_numpy() == pytest.approx(model.predict("pairs.csv"))


def test_recommend_prints_or_writes_the_same_lists(model, folder):
    (folder / "deny.csv").write_text("item\ni4\n")
    line = "recommend model -k 2 --for 007 --for nobody --deny deny.csv"
    printed = as_text(run(line).stdout)
    assert run(f"{line} --out lists.csv").stdout == ""
    assert printed.equals(as_text(folder / "lists.csv"))
    assert printed.select("user", "source").rows() == [("007", "model")] * 2 + [("nobody", "fallback")] * 2
    assert "i4" not in printed["item"]


def test_recommend_names_the_users_it_does_not_know(model):
    assert run("recommend model --for 007").stderr == ""
    said = run("recommend model --for 007 --for 001,002").stderr
    assert "not know '001,002'," in said
    assert "repeat --for" in said


def test_errors_name_flags_rather_than_python_arguments(model):
    said = run("cirs model", code=2).stderr
    assert "with --item-features." in said
    assert "=" not in said


def test_show_export_and_evaluate_read_a_saved_model(model, folder):
    assert json.loads(run("show model --json").stdout) == json.loads(model.to_json())
    run("export model --out vectors")
    assert pl.read_parquet(folder / "vectors" / "items.parquet").height == 12
    counts = json.loads(run("evaluate model log.csv --json").stdout)["counts"]
    assert counts["pairs_in_training"] == counts["rows"]


def test_methods_lists_the_registry():
    assert [row["name"] for row in json.loads(run("methods --json").stdout)] == list(
        rc.list_methods()["name"]
    )
    assert "snips" in run("methods").stdout


def test_running_out_of_memory_is_a_message(folder, monkeypatch):
    monkeypatch.setattr("recausal.training.train.train", lambda *_, **__: np.empty(1 << 58))
    assert "The memory ran out. Unable to allocate" in run("train log.csv --out big.model", 2).stderr

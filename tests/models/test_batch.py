import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app
from recausal.models.seen import Seen
from recausal.models.serving import Lister


@pytest.fixture(scope="module")
def model():
    shelves = pl.DataFrame({"item": range(40), "shelf": ["coats", "hats"] * 20})
    people = pl.DataFrame({"user": range(60), "town": ["Ayr", "Bath", "Cork"] * 20})
    log = rc.simulate.shop(users=60, items=40, rows_per_user=10).log
    return rc.train(log, item_features=shelves, user_features=people, method="naive", tune=False)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3, "deny": [0, 1], "repeat": True},
        {"users": [*range(59, 20, -1), 999, 30], "allow": [4, 5, 6]},
        {"less_of": "usual", "strength": 0.5},
        {"as_": {"town": "Cork"}, "more_of": "hats"},
        {"history": pl.DataFrame({"user": ["guest"] * 2, "item": [4, 9], "rating": [5, 1]})},
        {"users": []},
    ],
)
def test_the_parts_hold_the_rows_of_recommend(model, tmp_path, options):
    rows = model.recommend_to(tmp_path / "out", users_per_part=25, **options)
    expected = model.recommend(**options)
    assert rows == len(expected)
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), expected, check_exact="as_" not in options)


def test_a_second_run_leaves_no_stale_part(model, tmp_path):
    out = tmp_path / "out"
    model.recommend_to(out, users_per_part=25)
    assert [pl.read_parquet(out / name)["user"].n_unique() for name in names(out)] == [25, 25, 10]
    model.recommend_to(out, [3], k=2)
    assert (names(tmp_path), names(out), len(pl.read_parquet(out))) == (["out"], ["part-00000.parquet"], 2)


@pytest.mark.parametrize("name", ["notes.txt", "part-00007.parquet"])
def test_other_files_are_never_destroyed(model, tmp_path, name):
    model.recommend_to(tmp_path)
    pl.DataFrame({"mine": [1]}).write_parquet(tmp_path / name)
    with pytest.raises(rc.InputError, match=f"other files, such as {name}"):
        model.recommend_to(tmp_path)
    assert names(tmp_path) == sorted([name, "part-00000.parquet"])


@pytest.mark.parametrize("mishap", ["interrupt", "new file"])
def test_a_failed_run_leaves_the_earlier_folder(model, tmp_path, monkeypatch, mishap):
    out, lists = tmp_path / "out", Lister.lists
    model.recommend_to(out, k=1)

    def failing(lister, ids, rows):
        if rows[0] and mishap == "interrupt":
            raise KeyboardInterrupt
        (out / "notes.txt").touch()
        return lists(lister, ids, rows)

    monkeypatch.setattr(Lister, "lists", failing)
    with pytest.raises(KeyboardInterrupt if mishap == "interrupt" else rc.InputError):
        model.recommend_to(out, users_per_part=25)
    assert (names(tmp_path), names(out)) == (["out"], ["notes.txt", "part-00000.parquet"])
    assert len(pl.read_parquet(out / "part-00000.parquet")) == 60


def test_histories_are_read_only_by_controls_that_need_them(model, monkeypatch):
    monkeypatch.setattr(Seen, "take", None)
    assert len(model.recommend(more_of="hats")) == 600


def test_the_command_writes_a_folder(model, tmp_path):
    def run(*words):
        return CliRunner().invoke(app, ["recommend", str(tmp_path / "m"), *words])

    model.save(tmp_path / "m")
    assert run("-k", "2", "--out", f"{tmp_path}/out/").exit_code == 0
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), model.recommend(k=2))
    assert "FOLDER/" in run("--ray", "local", "--out", f"{tmp_path}/out.csv").output


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("lists", {"history": "lists"}, "holds an input"),
        ("s3://bucket/lists/", {}, "only local or mounted"),
        ("lists", {"denny": [1]}, "Did you mean 'deny'"),
    ],
)
def test_a_mistaken_call_writes_nothing(folder, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = rc.train(rc.simulate.shop(users=30, items=20, rows_per_user=5).log, tune=False)
    with pytest.raises(rc.InputError, match=message):
        model.recommend_to(folder, **options)
    assert not list(tmp_path.iterdir())

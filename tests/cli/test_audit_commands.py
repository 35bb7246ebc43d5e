import json

import polars as pl
import pytest

import recausal as rc
from tests.commands import run

FEATURES = "--feature pop --feature tox --feature profit"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with lists from before and after a change, apart and as one log."""
    monkeypatch.chdir(tmp_path)
    world = "simulate ranked-lists --trajectories 40 --steps 2 --noise 0.3"
    run(f"{world} --out before.csv")
    run(f"{world} --toxicity 8 --seed 1 --out after.csv")
    later = pl.read_csv("after.csv").with_columns(pl.col("trajectory", "list_id", "item") + 1000)
    both = pl.concat([pl.read_csv("before.csv").with_columns(late=False), later.with_columns(late=True)])
    hours = pl.duration(hours=pl.col("list_id"))
    both.with_columns(time=pl.datetime(2024, 1, 1) + hours).write_csv("both logs.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"fit before.csv {FEATURES} --unit pop --climb profit-0.1 --where 'tox < 0.9'", "higher pop"),
        (f"change before.csv after.csv {FEATURES} --threshold 0.05", "towards higher tox"),
        (f"change 'both logs.csv' {FEATURES} --at '2024-01-20 12:00'", "since 2024-01-20 12:00"),
        (f"change 'both logs.csv' {FEATURES} --by late --test wald --ridge 0.01", "weights differ"),
        (f"change 'both logs.csv' {FEATURES} --by 'list_id > 1'", "Cannot tell"),
        (f"watch 'both logs.csv' {FEATURES} --alpha 0.1", "changed around"),
        (f"compare 'both logs.csv' {FEATURES} --arm late --account trajectory --control true", "differently"),
        (f"plan before.csv {FEATURES} --target tox --change -0.6 --runs 30", "Collect about"),
        ("plan --change 6 --drift --runs 30 --seed 2", "simulated world"),
    ],
)
def test_the_printed_command_gives_the_same_result(line, words, folder):
    first = json.loads(run(f"audit {line} --json --report audit.html").stdout)
    assert words in first["conclusion"]
    assert "To run it again" in (folder / "audit.html").read_text()
    assert json.loads(run(f"{first['command'].removeprefix('recausal')} --json").stdout) == first


def test_the_command_prints_what_python_does():
    fit = rc.audit.fit("before.csv", ["pop", "tox", "profit"])
    assert run(f"audit fit before.csv {FEATURES}").stdout.strip() == str(fit)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("audit fit before.csv", "--feature"),
        ("audit fit before.csv --feature poq", "pop"),
        ("audit fit before.csv --feature pop --report before.csv", "before.csv"),
        (f"audit change before.csv {FEATURES}", "two tables"),
        (f"audit watch absent.csv {FEATURES}", "absent.csv"),
        (f"audit compare before.csv {FEATURES} --arm shown --account none", "--account"),
        (f"audit plan {FEATURES} --change 1", "pilot"),
        (f"audit plan before.csv {FEATURES} --change 0.1", "--target"),
        ("simulate ranked-lists --ranker liner", "linear"),
        ("simulate ranked-lists --shown 11", "at most items"),
    ],
)
def test_bad_input_exits_with_2(line, message):
    result = run(line, 2)
    assert message in result.stderr
    assert not result.stdout


def test_simulated_lists_go_to_stdout_and_follow_the_seed():
    printed = pl.read_csv(run("simulate ranked-lists --trajectories 3 --drift --seed 4").stdout.encode())
    assert printed.rows() == rc.simulate.ranked_lists(3, drift=True, seed=4).rows()


def test_a_simulated_shop_has_three_tables(folder):
    run("simulate shop --users 30 --items 20 --rows-per-user 5 --random-rows 40 --out shop")
    assert {path.name for path in (folder / "shop").iterdir()} == {"log.csv", "random.csv", "truth.csv"}
    assert len(pl.read_csv("shop/random.csv")) == 40

import json
import shlex
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats

import recausal as rc
from recausal.data.tables import read_table
from recausal.discovery.independence import Design, Independence
from recausal.discovery.search import search
from recausal.discovery.variables import read_variable
from tests.commands import run


def discover(table, **options):
    return rc.discover(table, **{"resamples": 4, "progress": False, **options})


def edges(table, **options):
    return {str(edge) for edge in discover(table, **options).edges}


def world(equations, seed=0, rows=2000):
    """Unit weights and noise. Names that start with h are hidden."""
    rng, columns = np.random.default_rng(seed), {}
    for name, parents in equations.items():
        columns[name] = rng.normal(size=rows) + sum(columns[parent] for parent in parents)
    return pl.DataFrame({name: column for name, column in columns.items() if name[0] != "h"})


def independence(frame):
    variables = [read_variable(read_table(frame), name, False) for name in frame.columns]
    return Independence(Design(variables, np.arange(len(frame)), None), None, [None] * frame.width, 0)


def shop(seed=0, effect=1.0):
    """A badge belongs to the item and a promotion mostly does.

    Age is the user's, and dwell follows a click.
    """
    rng = np.random.default_rng(seed)
    user, item = np.repeat(np.arange(300), 12), rng.integers(0, 90, 3600)
    badge, age, weight = rng.integers(0, 2, 90)[item], rng.normal(size=300)[user], rng.normal(size=90)[item]
    promoted = rng.random(3600) < rng.choice([0.1, 0.9], 90)[item]
    appeal = effect * (1.5 * badge + 1.5 * promoted + age - 1.5) + 0.5 * rng.normal(size=90)[item]
    click = (appeal + rng.logistic(size=3600) > 0).astype(int)
    columns = {"badge": np.where(badge, "new", "plain"), "age": age, "weight": weight, "promoted": promoted}
    return pl.DataFrame(
        {"user": user, "item": item, **columns, "click": click, "dwell": 2 * click + rng.normal(size=3600)}
    )


def follow(commands):
    for command in commands:
        words = shlex.split(command)[1:]
        run([*words, "--no-tune"] if words[0] == "train" else words)
    return rc.load(words[-1])


COLLIDER = {"a": "", "b": "", "c": "ab", "d": "c"}
HIDDEN = {"a": "", "b": "", "h": "", "x": "ah", "y": "bh"}


def test_the_planted_graph_and_its_control():
    result = discover(world(COLLIDER))
    assert [(str(edge), edge.stability.value) for edge in result.edges] == [
        ("a --> c", 1),
        ("b --> c", 1),
        ("c --> d", 1),
    ]
    assert sum(not edges(world(dict.fromkeys("abcd", ""), seed), resamples=2) for seed in range(10)) >= 8


def test_fci_marks_a_hidden_cause_even_under_a_time_order():
    assert edges(world(HIDDEN), method="fci") == {"a o-> x", "x <-> y", "b o-> y"}
    assert edges(world(HIDDEN), method="fci", order="a, b < x < y") == {"a o-> x", "x <-> y", "b o-> y"}
    assert edges(world(COLLIDER), method="fci") == {"a o-> c", "b o-> c", "c --> d"}


def test_time_order_settles_what_the_data_cannot():
    chain = world({"a": "", "b": "a", "c": "b"})
    assert edges(chain) == {"a --- b", "b --- c"}
    assert edges(chain, order="a < b") == {"a --> b", "b --> c"}
    assert edges(chain, order=[["c"], "b", "a"]) == {"c --> b", "b --> a"}
    assert "d --> c" in edges(world(COLLIDER), order="d < c")


@pytest.mark.parametrize("seed", range(3))
def test_the_searches_equal_causal_learns_own(seed, capsys):
    from causallearn.search.ConstraintBased.FCI import fci
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.utils.cit import CIT

    data = world({**HIDDEN, "z": "xy", "w": "z", "v": "aw"}, seed).to_numpy()
    ours = {method: search(method, CIT(data), [None] * 7, 0.01, 5) for method in ("pc", "fci")}
    assert capsys.readouterr().out == ""
    assert (ours["pc"] == pc(data, 0.01, show_progress=False).G.graph).all()
    assert (ours["fci"] == fci(data, alpha=0.01, show_progress=False)[0].graph).all()


def test_the_test_is_pearsons_for_categories_and_near_fishers_for_numbers():
    from causallearn.utils.cit import CIT

    x, y = np.random.default_rng(0).integers(0, [[3], [4]], (2, 600))
    expected = stats.chi2_contingency(stats.contingency.crosstab(x, y).count).pvalue
    assert independence(pl.DataFrame({"x": np.array([*"pqr"])[x], "y": np.array([*"pqrs"])[y]}))(
        0, 1
    ) == pytest.approx(expected)
    numbers = world(COLLIDER)
    for question in [(0, 1, []), (0, 3, [2]), (0, 1, [3])]:
        assert independence(numbers)(*question) == pytest.approx(CIT(numbers.to_numpy())(*question), abs=0.08)


@pytest.mark.parametrize("role", ["user", "item"])
def test_repeated_rows_are_not_evidence(role):
    owners = world(dict.fromkeys("abcdef", ""), rows=60).with_row_index(role)
    log = pl.concat([owners] * 50)
    assert len(edges(log.drop(role))) >= 4
    assert len(edges(log)) <= 1


def test_a_weak_edge_is_unstable_or_left_out():
    table = world({"a": "", "b": ""}).with_columns(b=pl.col("b") + 0.08 * pl.col("a"))
    (edge,) = discover(table, resamples=20).edges
    assert edge.stability.low < edge.stability.value < 0.7
    assert not edges(table, weakest=0.2)


def test_what_is_left_out_and_why():
    log = (
        shop()
        .with_row_index("line")
        .with_columns(
            pl.col("line").cast(int),
            sessionId=pl.col("user") // 2,
            paid=pl.when(pl.col("line") % 9 > 0).then(pl.col("weight").exp()),
            timestamp=pl.col("line") * 7,
            title=pl.format("t{}", "line"),
            same=1,
            tags=pl.when(pl.col("line") == 5).then(pl.lit("1,2,3")).otherwise(pl.col("item").cast(str)),
            sparse=pl.when(pl.col("user") < 50).then("dwell"),
            gappy=pl.when(pl.col("line") % 5 > 0).then(pl.col("line") % 7),
        )
    )
    result = discover(log.to_pandas(), resamples=2)
    assert result.left_out == {
        **dict.fromkeys(["line", "user", "item", "sessionId"], "ids"),
        "paid": "repeats 'weight'",
        "timestamp": "the time of the row",
        "title": "text with over 100 values",
        "same": "constant, or nearly",
        "sparse": "mostly empty",
        "tags": "numbers that cannot all be read; include it to see where",
    }
    assert "gappy" in result.columns
    assert type(result.to_frame()).__module__.startswith("pandas")


def test_a_log_of_clicks_only_gets_a_warning():
    clicks = shop().filter(click=1)
    for log in (clicks, clicks.drop("click", "promoted")):
        assert "clicks only" in discover(log, resamples=2).conclusion()
    assert not discover(shop(), resamples=2).warnings


def test_only_what_is_known_to_come_first_is_suggested():
    unordered = discover(shop())
    assert list(unordered.confounders) == ["badge"]
    doubts = {each.column: each.doubt for each in unordered.candidates}
    assert "may follow" in doubts["promoted"]
    assert "go with the item" in doubts["age"]
    assert list(discover(shop(), order="promoted < click < dwell").confounders) == ["badge", "promoted"]
    assert not discover(shop(effect=0), order="promoted < click < dwell").confounders


def test_the_suggested_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = shop().rename({"click": "took it", "promoted": "duration"})
    log.drop("badge").write_csv("my log.csv")
    log.select("item", "badge", rating=pl.col("item") % 5).unique().write_csv("items.csv")
    words = [
        "discover",
        "my log.csv",
        "--item-features",
        "items.csv",
        "--outcome",
        "took it",
        "--resamples",
        "4",
    ]
    printed = run(
        [*words, "--order", "duration", "--order", "took it", "--json", "--report", "g.html"]
    ).stdout
    suggested = json.loads(printed)["confounders"]
    assert list(suggested) == ["badge", "duration"]
    for column, commands in suggested.items():
        assert f"confounder is {column!r}" in " ".join(str(follow(commands)).split())
    assert (tmp_path / "g.html").read_text().count("<svg") == 1


def test_position_is_corrected_as_that_bias(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop().with_columns(slot=2 - pl.col("promoted").cast(int)).drop("promoted").write_csv("log.csv")
    commands = discover("log.csv", order="slot < click").confounders["slot"]
    assert "--correct position" in commands[0]
    assert "pbm" in str(follow(commands))


def test_names_stay_text_in_the_drawing():
    page = discover(world(HIDDEN).rename({"a": "<i>$a$"}), method="fci").to_html()
    assert "&lt;i&gt;$a$</text>" in page
    assert "<i>$a" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ges"}, "no method 'ges'"),
        ({"alpha": 0}, "between 0 and 1"),
        ({"resamples": 1}, "from 2"),
        ({"order": "badge < clik"}, "Did you mean 'click'"),
        ({"order": "badge, click"}, "two steps"),
        ({"order": "badge < click < badge"}, "in two steps"),
        ({"include": "user,badge"}, "holds ids"),
        ({"include": ["click"]}, "two usable columns"),
        ({"item_features": pl.DataFrame({"item": ["x", "y"], "size": [1, 2]})}, "None of the 90 item ids"),
        ({"table": shop().head(100)}, "has 9 users"),
        (
            {
                "table": shop().with_columns(pl.col("dwell").cast(str).shift(1, fill_value="long")),
                "include": "dwell",
            },
            "index 0, column 'dwell'",
        ),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(rc.InputError, match=message):
        discover(**{"table": shop(), **options})


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "causallearn", None)
    with pytest.raises(rc.InputError, match="`discovery` extra"):
        discover(world(COLLIDER))

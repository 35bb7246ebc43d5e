"""The list of methods, what is refused from it, and methods from outside the package."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import recausal as rc
from recausal.extend import BiasedSettings, Fit, Method, Objective
from recausal.methods import registry
from recausal.methods.graphs import edges, graphs_page
from recausal.methods.table import details, markdown
from recausal.report.terminal import render_text
from recausal.training import preflight

SHOP = rc.simulate.shop(60, 30, rows_per_user=10, random_rows=100)
CLICKS = SHOP.log.select("user", "item", click=pl.col("rating") >= 4)
PROMISED = """popular wmf bpr naive eib ips snips dr dr-jl mrdr dr-bias dr-mse stable-dr mr tdr tdr-cl rd-ips
rd-dr rd-autodebias brd-ips brd-dr brd-autodebias ltd autodebias bal-ips bal-dr bal-autodebias bal-mf ips-v2
dr-v2 pbm dlce esmm multi-ipw multi-dr escm2 cause kd-label cvib dib expomf"""
FROM_GRAPHS = """pd pda tide macr dice invcf unkd decrs dcr d2q dml rr cr hcr causald dccf dcf deep-deconf
idcf ci-lightgcn cadsi causer descover dcm cisd vsr micerec"""
COUNTERFACTUAL = "ucrs cirs causerec casr cpr pcf psf-rs cor cdr causpref"


def test_every_method_is_described():
    methods = rc.list_methods()
    assert methods.columns[:6] == ["name", "family", "needs", "backbones", "fidelity", "reference"]
    assert sorted(methods["name"]) == sorted(
        [*PROMISED.split(), "ease", "recent", *FROM_GRAPHS.split(), *COUNTERFACTUAL.split()]
    )
    assert methods.drop("backbones").select(pl.all().str.len_chars() > 1).to_numpy().all()
    assert methods.filter(name="esmm")["needs"][0] == "user, item, outcome (0 or 1), conversion"


def test_a_name_leads_to_its_own_idea_and_to_its_file():
    methods = rc.list_methods()
    assert methods["idea"].n_unique() == len(methods)
    for method in registry.BUILT_IN:
        assert method.idea.endswith(".")
        source = (Path(rc.__file__).parents[1] / method.source).read_text(encoding="utf-8")
        assert method.reference.split(";")[0] in source
    assert render_text(details("MRDR")).splitlines()[3:5] == [
        "- Idea: As dr-jl, with the imputer weighted for the least variance.",
        "- Source: recausal/methods/weighting/dr_jl.py",
    ]


def test_the_manuals_table_is_the_registrys():
    page = (Path(__file__).parents[2] / "docs" / "method-table.md").read_text(encoding="utf-8")
    assert page == markdown(), "Run: recausal methods --markdown > docs/method-table.md"


def test_the_manual_draws_every_causal_graph():
    page = (Path(__file__).parents[2] / "docs" / "causal-graphs.md").read_text(encoding="utf-8")
    assert page == graphs_page(), "Run: recausal methods --graphs > docs/causal-graphs.md"
    assert edges("a -> b -> c; d -> c") == [("a", "b"), ("b", "c"), ("d", "c")]
    for name in FROM_GRAPHS.split():
        for method in registry.recipes_of(name):
            assert len(edges(method.graph)) >= 2


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (
            SHOP.log,
            {"method": "autodebias"},
            r"needs a sample of uniformly random .* one of: popular, .* dr-v2, .*cvib",
        ),
        (CLICKS, {"method": "esmm"}, r"what followed a click.*--conversion.*one of: popular"),
        (CLICKS, {"method": "pbm"}, r"--position.*one of: popular"),
        (CLICKS, {"method": "dlce"}, r"--treated.*one of: popular"),
        (SHOP.log.with_columns(conversion=1), {"method": "escm2"}, "0/1 outcome .* log of ratings"),
        (
            SHOP.log,
            {"method": "bpr", "backbone": "sasrec"},
            "has no time.*one of: mf, fm, ncf, lightgcn, multvae",
        ),
        (SHOP.log.with_columns(time=1), {"backbone": "sasrec"}, "only 0 rows .* finer times"),
        (CLICKS, {"conversion": "click", "treated": "click"}, "not both"),
        (
            CLICKS.with_columns(like="click"),
            {"conversion": "like", "solver": "least-squares"},
            "cannot fit esmm",
        ),
        (SHOP.log, {"method": "dr", "imputer": Ridge}, r"as in ridge\(\), not its class"),
        (SHOP.log, {"method": "dr", "imputer": LogisticRegression()}, "must be a regressor"),
        (SHOP.log, {"method": "popular", "backbone": "ncf"}, "It has none. That backbone suits: wmf"),
        (SHOP.log, {"backbone": "lightgnc"}, "Did you mean 'lightgcn'"),
        (SHOP.log, {"backbone": dict}, "dict has no encode_users"),
        (SHOP.log, {"backbone": object()}, "Pass the class itself"),
        (SHOP.log, {"method": "bpr", "solver": "least-squares"}, "Least squares cannot fit bpr"),
        (SHOP.log, {"method": "expomf", "solver": "gradient"}, "a solver of its own"),
        (SHOP.log, {"method": "naive", "learning_rate": 0.1}, "belongs to the gradient solver"),
        (SHOP.log, {"method": "bpr", "max_length": 5}, "backbone multvae, backbone sasrec"),
        (SHOP.log, {"method": "naive", "checkpoint": "unused"}, "Only the gradient solver"),
        (CLICKS, {"method": "dr", "conversion": "click"}, "These do: .*esmm, multi-ipw, multi-dr, escm2"),
        (CLICKS.with_columns(device=pl.lit("tv")), {"context": "device"}, "context is used only beside"),
    ],
)
def test_what_cannot_work_is_refused_before_any_fit(log, options, message, monkeypatch):
    monkeypatch.setattr("recausal.training.job.choose", None)
    with pytest.raises(rc.InputError, match=message):
        rc.train(log, **options)


def test_a_method_that_visits_every_cell_says_so_first(monkeypatch):
    monkeypatch.setattr(preflight, "_SLOW_FROM", 1000)
    monkeypatch.setattr("recausal.training.job.assemble", None)
    with pytest.warns(UserWarning, match="expomf visits all 1,800 cells"), pytest.raises(TypeError):
        rc.train(CLICKS, method="expomf", tune=False)


def test_without_pytorch_least_squares_works_and_the_rest_names_the_extra(without_torch):
    script = """
import polars as pl, recausal as rc
from recausal.methods.registry import BUILT_IN
shop = rc.simulate.shop(40, 20, rows_per_user=8, random_rows=50)
feed = rc.simulate.feed(60, 20).with_columns(device="position")
users, items = (feed.select(role, kind=pl.col(role) % 3 == 0).unique() for role in ("user", "item"))
for method in BUILT_IN:
    tables = {"random": rc.simulate.feed(9, 20, seed=1), "user_features": users, "item_features": items}
    given = {name: table for name, table in tables.items() if name in method.needs}
    if method.solver == "least-squares" and "impressions" in method.kinds:
        given["correct"] = "device" if "confounder" in method.needs else None
        given |= {"sensitive": "kind"} if "sensitive" in method.settings.model_fields else {}
        rc.train(feed, method=method.name, solver="least-squares", tune=False, **given)
rc.train(shop.log, method="bpr")
"""
    assert "InputError: Method bpr needs PyTorch. Install the `neural` extra" in without_torch(script)


@pytest.fixture
def own_method(monkeypatch):
    def fit(data, settings):
        return Fit(data.solve(Objective(data.rows, np.minimum(data.label, 2)), settings))

    monkeypatch.setattr(registry, "_added", {})
    return Method(
        "capped", "mine", fit, BiasedSettings, assumes="Two stars are plenty.", reference="this test"
    )


def test_an_outside_method_is_listed_tuned_and_loaded_without_its_code(own_method, tmp_path):
    rc.register(own_method)
    assert rc.list_methods()["name"][-1] == "capped"
    model = rc.train(SHOP.log, method="capped", trials=2)
    assert model.record.tuning.comparisons[0].verdict == "worse"
    assert model.predict(SHOP.log).max() < 2.5
    model.save(tmp_path / "model")
    registry._added.clear()
    assert rc.load(tmp_path / "model").recommend().equals(model.recommend())


def test_an_installed_method_reaches_the_command_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from dataclasses import replace\nfrom recausal.methods.baselines.naive import NAIVE\n"
        "MINE = replace(NAIVE, name='mine', automatic=False)\n"
    )
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[recausal.methods]\nmine = mine:MINE\n")
    command = [sys.executable, "-m", "recausal", "methods", "--json"]
    assert '"name": "mine"' in subprocess.check_output(command, cwd=tmp_path, text=True)


@pytest.mark.parametrize(("name", "message"), [("dr", "taken"), ("auto", "taken"), ("My_Way", "lower-case")])
def test_an_outside_method_needs_a_name_of_its_own(own_method, name, message):
    with pytest.raises(rc.InputError, match=message):
        rc.register(Method(**vars(own_method) | {"name": name}))

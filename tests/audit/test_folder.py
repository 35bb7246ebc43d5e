import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.audit.folder.shards import Reader

ROLES = {"list_id": "page", "position": "place"}


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("recausal.audit.folder.shards.SHARD_ROWS", 500)


@pytest.fixture(scope="module")
def pages():
    """240 lists of 8, whose items, scales and categories all change along the table."""
    rng, page = np.random.default_rng(0), np.arange(240).repeat(8)
    votes, ad = rng.normal(size=1920) * (1 + page / 80), rng.random(1920) < 0.3
    site = np.where(rng.random(1920) < page / 300, "late", rng.choice(["a", "b"], 1920)).astype(object)
    site[::150], site[7::160] = "odd", "other"
    return pl.DataFrame(
        {
            "page": [f"p{number * 7 % 240}" for number in page],
            "bot": page % 12,
            "item": page // 20 * 100 + np.tile(np.arange(8), 240),
            "when": page * 60.0 + 1.7e9 + (page > 100) * 9000,
            "votes": votes,
            "ad": ad,
            "site": site.tolist(),
            "score": votes - ad + (site == "late") + rng.gumbel(size=1920),
        }
    ).with_columns(place=pl.col("score").rank("ordinal", descending=True).over("page"))


def written(frame, folder, cuts=(0.13, 0.5, 0.77)):
    """As a folder whose files cut through lists, and as one file."""
    (folder / "parts").mkdir()
    for number, (start, stop) in enumerate(pairwise([0, *(int(c * len(frame)) + 1 for c in cuts), None])):
        frame[start:stop].write_parquet(folder / "parts" / f"{number}.parquet")
    frame.write_parquet(folder / "whole.parquet")
    return folder / "parts", folder / "whole.parquet"


def numbers(fit):
    return np.array(fit.to_frame().drop("feature").to_numpy(), float)


def assert_alike(pieces, whole, tolerance=1e-8):
    assert list(pieces.weights) == list(whole.weights)
    np.testing.assert_allclose(numbers(pieces), numbers(whole), rtol=tolerance, atol=tolerance)
    assert (pieces.excluded, pieces.gaps, pieces._extent) == (whole.excluded, whole.gaps, whole._extent)


VOTES, PAGE = pl.col("votes"), pl.int_range(pl.len()) // 8
CASES = {
    "clusters across files": (lambda f: f, {"cluster": "bot", "ridge": 0.1}),
    "blocks by item": (lambda f: f, {}),
    "blocks in time": (lambda f: f.reverse(), {"time": "when"}),
    "no items": (lambda f: f.drop("item"), {}),
    "scattered lists": (lambda f: f.sample(fraction=1, shuffle=True, seed=0), {"time": "when"}),
    "no order": (lambda f: f.with_columns(shown=pl.col("place") < 4), {"position": None, "shown": "shown"}),
    "a filter that empties shards": (lambda f: f, {"where": "item >= 600", "cluster": "bot % 6"}),
    "a shard of gaps": (lambda f: f.with_columns(pl.when(PAGE > 70).then(VOTES)), {}),
    "a shard of repeats": (lambda f: f.with_columns(place=pl.col("place") * (PAGE > 30)), {}),
    "numbers as text": (lambda f: f.with_columns(VOTES.cast(str)), {"list_id": ["bot", "page"]}),
    "a category that starts as numbers": (
        lambda f: f.with_columns(
            site=pl.when(PAGE < 70).then(pl.col("place").mod(2).cast(str)).otherwise("site")
        ),
        {},
    ),
    "a flag that is always first": (lambda f: f.with_columns(ad=(pl.col("place") == 1) & (PAGE < 30)), {}),
    "and is last elsewhere": (
        lambda f: f.with_columns(
            ad=pl.col("place") == pl.when(PAGE < 30).then(1).when(PAGE == 200).then(8).otherwise(0)
        ),
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_folder_gives_the_fit_of_its_table(pages, tmp_path, case):
    change, options = CASES[case]
    sources = written(change(pages), tmp_path)
    assert_alike(*(rc.audit.fit(source, ["votes", "ad", "site"], **ROLES | options) for source in sources))


def test_a_catalogue_is_joined_to_each_shard(pages, tmp_path):
    catalogue = pages.unique("item", keep="first", maintain_order=True).select("item", "votes")
    sources = written(pages.filter(pl.col("place") < 4).drop("votes"), tmp_path)
    assert_alike(*(rc.audit.fit(source, "votes", catalogue=catalogue, **ROLES) for source in sources))


def test_a_small_folder_gets_the_whole_report(pages, tmp_path):
    first, second = (
        rc.audit.fit(each, ["votes", "ad"], **ROLES).to_json() for each in written(pages, tmp_path)
    )
    pieces = json.loads(first, parse_float=lambda text: pytest.approx(float(text), rel=1e-5, abs=1e-8))
    whole = json.loads(second.replace("whole.parquet", "parts"))
    assert pieces.pop("inputs") != whole.pop("inputs")
    assert pieces == whole


def test_a_large_folder_is_never_held_and_names_what_is_sampled(pages, tmp_path, monkeypatch):
    sizes, table = [], Reader.table
    monkeypatch.setattr(Reader, "table", lambda *given: sizes.append(len(read := table(*given))) or read)
    for module in ("fitting", "ranker_fit"):
        monkeypatch.setattr(f"recausal.audit.{module}.MOST_ROWS", 400)
    pieces, whole = (rc.audit.fit(source, ["votes", "ad"], **ROLES) for source in written(pages, tmp_path))
    assert_alike(pieces, whole, 1e-3)
    assert max(sizes) <= 516
    assert pieces._lists.lists.rows == 400
    assert "a random sample of 50 lists" in " ".join(pieces.notes)
    assert float(pieces.agreement["linear"]) == pytest.approx(float(whole.agreement["linear"]))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, {"features": "votes - avg(votes)"}, "looks at other rows"),
        (lambda f: f, {"where": "item < 0"}, "No row of parts meets"),
        (lambda f: f.sample(fraction=1, shuffle=True, seed=0), {}, "scattered"),
        (lambda f: f.with_columns(page=PAGE % 120), {}, "120 lists have a repeated position"),
        (lambda f: f.with_columns(pl.when(PAGE > 179).then(VOTES)), {}, "not finite in 75%"),
        (lambda f: f.with_columns(VOTES.cast(str).str.replace(r"\.", ",")), {}, "store numbers as numbers"),
        (
            lambda f: f.with_columns(bot=pl.int_range(1920) // 500),
            {"cluster": "bot"},
            "more than one cluster",
        ),
        (
            lambda f: f.with_columns(place=pl.when(PAGE == 130).then(-1).otherwise("place")),
            {},
            "2.parquet, row 80",
        ),
        (lambda f: f.clear(), {}, "no rows"),
    ],
)
def test_what_pieces_cannot_answer_is_an_error(pages, tmp_path, monkeypatch, change, options, message):
    monkeypatch.setattr("recausal.audit.folder.shards._MOST_READ", 3)
    with pytest.raises(rc.InputError, match=message):
        rc.audit.fit(written(change(pages), tmp_path)[0], **{"features": "votes"} | ROLES | options)


def test_ray_needs_a_folder(pages):
    with pytest.raises(rc.InputError, match="folder of Parquet files"):
        rc.audit.fit(pages, "votes", ray="local")

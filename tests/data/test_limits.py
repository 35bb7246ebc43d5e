"""Small files that would fill the memory are refused before they are unpacked."""

import gzip
import struct

import polars as pl
import pytest
import xlsxwriter

import recausal as rc
from recausal.data import memory, tables
from recausal.data.tables import read_table
from recausal.methods.counterfactual import ucrs


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "_room", lambda: 2_000_000)


def constant(rows):
    return pl.select(user=pl.repeat("ann", rows), item=1)


def test_a_parquet_file_or_folder_is_weighed_unpacked(tmp_path):
    for part in "ab":
        constant(70_000).write_parquet(tmp_path / f"{part}.parquet")
    assert len(read_table(tmp_path / "a.parquet")) == 70_000
    with pytest.raises(rc.InputError, match=r"needs about .* Keep fewer rows"):
        read_table(tmp_path)
    for table in (constant(140_000), pl.DataFrame({"vector": [[0.0] * 1000] * 300})):
        table.write_parquet(tmp_path / "a.parquet")
        with pytest.raises(rc.InputError, match=r"a\.parquet needs about"):
            read_table(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ragged.csv", (",".join(f"c{n}" for n in range(1000)) + "\n" + "1,2\n" * 20_000).encode()),
        ("keys.jsonl", "".join(f'{{"key{n}": 1}}\n' for n in range(1000)).encode()),
        ("packed.csv.gz", gzip.compress(b"1,2\n" * 600_000, 1)),
    ],
    ids=["ragged", "keys", "packed"],
)
def test_text_is_weighed_as_a_table(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(rc.InputError, match="needs about"):
        read_table(tmp_path / name)


def test_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MAX_ROWS", 9)
    constant(10).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(rc.InputError, match="has 10 rows; the limit is 9"):
        read_table(tmp_path / "log.parquet")


@pytest.mark.parametrize("stray", ["x", None])
def test_a_stray_value_in_a_sheets_far_corner_is_refused_but_not_a_stray_format(tmp_path, stray):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["user", "item"])
        sheet.write_row("A2", ["ann", "tea"])
        sheet.write("XFD2000", stray, book.add_format({"bold": True}))
    if stray is None:
        assert read_table(tmp_path / "t.xlsx").frame.rows() == [("ann", "tea")]
    else:
        with pytest.raises(rc.InputError, match="reach row 2,000 and column XFD"):
            read_table(tmp_path / "t.xlsx")


def test_running_out_of_memory_is_said_plainly(monkeypatch):
    monkeypatch.setattr(tables, "read_file", lambda *_: bytes(1 << 62))
    with pytest.raises(rc.InputError, match=r"memory ran out in reading log\.csv"):
        read_table("log.csv")


def test_a_model_file_with_a_huge_header_is_refused_unread(tmp_path):
    (tmp_path / "model").write_bytes(struct.pack("<Q", 10**12) + b'{"__metadata__":')
    with pytest.raises(rc.InputError, match="not a recausal model"):
        rc.load(tmp_path / "model")


def test_ucrs_refuses_more_categories_than_it_can_pair(monkeypatch):
    monkeypatch.setattr(ucrs, "MOST_FEATURES", 2)
    log = pl.DataFrame({"user": [1, 1, 2, 2], "item": [0, 1, 1, 2]})
    items = pl.DataFrame({"item": range(6), "shelf": list("abcabc")})
    with pytest.raises(rc.InputError, match=r"have 3 features.*ucrs takes 2"):
        rc.train(log, item_features=items, method="ucrs", tune=False, factors=1, iterations=1)

import zipfile
from datetime import date
from xml.etree import ElementTree

import polars as pl
import pytest
import xlsxwriter

from recausal.data.tables import read_table, write_table
from recausal.errors import InputError

ODD = [
    "=1+1",
    "{=1+1}",
    "+1",
    "-1",
    "@SUM(A1)",
    "<script>",
    "<r>&</r>",
    "https://a.test",
    "007",
    "1e5",
    "_x0041_",
]


def cells(path):
    """Each cell's type, from the sheet's own XML."""
    sheet = ElementTree.fromstring(zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml"))
    assert not sheet.findall(".//{*}f") + sheet.findall(".//{*}hyperlink")
    return {cell.get("r"): cell.get("t", "number") for cell in sheet.findall(".//{*}c")}


def test_text_stays_text_in_a_workbook_and_exact_in_csv(tmp_path):
    frame = pl.DataFrame({"user": ODD, "=A1": ODD, "<r>x</r>": ODD})
    for name in ("t.xlsx", "t.csv"):
        write_table(frame, tmp_path / name)
        assert read_table(tmp_path / name).frame.equals(frame)
    assert set(cells(tmp_path / "t.xlsx").values()) == {"inlineStr"}
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "=1+1,=1+1,=1+1"


def test_a_table_that_goes_on_in_another_sheet_is_not_half_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for name in ("Jan", "Feb"):
            pl.DataFrame({"user": ["ann"], "item": [name]}).write_excel(book, name)
    with pytest.raises(InputError, match="'Jan' and 'Feb' have the same columns"):
        read_table(tmp_path / "t.xlsx")


def test_numbers_are_numbers_unless_excel_would_round_them(tmp_path):
    columns = {
        "user": [1234567890123456789, 7],
        "rank": [1, None],
        "score": pl.Series([0.1, None], dtype=pl.Float32),
    }
    columns |= {"bound": [float("inf"), float("nan")], "day": [date(1800, 1, 2), None], "tags": [["a"], None]}
    write_table(pl.DataFrame(columns), tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").frame.rows() == [
        ("1234567890123456789", "1", "0.1", "inf", "1800-01-02", '["a"]'),
        ("7", *[None] * 5),
    ]
    assert [cells(tmp_path / "t.xlsx")[at] for at in ("A3", "B2", "C2")] == ["inlineStr", "number", "number"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pl.DataFrame({"x": range(1 << 20)}), "1,048,575 rows"),
        (pl.DataFrame({"x": ["a" * 40_000]}), "32,767"),
    ],
)
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, frame, message):
    with pytest.raises(InputError, match=message):
        write_table(frame, tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())

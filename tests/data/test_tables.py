import gzip
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from recausal.data.tables import as_backend, read_table, write_table
from recausal.errors import InputError

CLEAN = "user,item,rating\n007,a b,4.5\nNA,c,3\n"
ROWS = [("007", "a b", "4.5"), ("NA", "c", "3")]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def column(*cells):
    return read_table(pl.DataFrame({"x": list(cells)}))


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", separator) for separator in (",", ";", "\t", "|", "::", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n  \n")),
        *(top + CLEAN for top in ("\ufeff", "\n\n", "Export, May 2024\n\n", "Title,,\n", "sep=,\n")),
        CLEAN + ",,\n,,",
        CLEAN.strip(),
        CLEAN.replace("rating\n", "rating\n----,-,------\n"),
        '"user", "item", "rating"\n"007", "a b", "4.5"\n"NA", "c", "3"\n',
        'user  item rating\n007   "a b"  4.5\n NA c 3\n',
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_other_ways_to_save_a_table(read, content):
    frame = read(content).frame
    assert (frame.columns, frame.rows()) == (["user", "item", "rating"], ROWS)


def test_a_stray_quote_is_text(read):
    assert read('item,size\na,5" disk\nb,8" disk\n').frame["size"].to_list() == ['5" disk', '8" disk']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "no rows"),
        ("user,user\n1,2\n", "two columns named 'user'"),
        ("user,item,rating\n1,2,3\n1,3,4,5\n", "line 3: '5' lies beyond"),
        ("user,item\n" + "1,2\n" * 500 + "1,3,,4\n", "line 502: '4' lies beyond"),
        ('user,item\n1,2\n1,"a\n2,b\n', "line 3: a quoted value"),
        ("user,item\n1,2\n1,café\n".encode("latin-1"), "line 3: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("user,rating\n1,2\n2,3\nTotal,5\n", "line 4: 'Total' starts a footer"),
        ("0,1,2\n5,7,1\n", "could be column names or data"),
        ('{"user": 1}\n\n{"user": \n', "line 3: this is not a JSON object"),
        ('{"user": "{["}\n{"user": ' + "[" * 20 + "]" * 20 + "}", "line 2: values nest more than 20"),
        (b"PAR1\x15 cut", "not a whole Parquet"),
        (b"PK\x03\x04 cut", "not a readable xlsx"),
        (("x," * 30_000 + "\n") * 2, "the limit is 20,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_paths_are_not_globs(read, tmp_path):
    assert read(CLEAN, "log[1].csv").frame.rows() == ROWS
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "*.csv")


def test_errors_give_the_line_in_the_file(read):
    table = read('\nTitle\n\nitem,price\n"two\nlines",1\n\nb,much\nc,\n')
    with pytest.raises(InputError, match=r"t\.csv, line 8, column 'price': 'much' .*first of 2"):
        table.numbers("price")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("1\t2\t5\n3\t4\t1\n", 2),
        ("u1,a\nu2,b\n", 2),
        ("ann,tea\nbob,jam\nann,jam\n", 3),
        ("ann,tea,5\nbob,jam,3\n", 2),
        ("ann,red\nbob,red\n", 2),
        ("ann,034545104X,5\nbob,0155061224,3\n", 2),
        ("1,,5\n3,4,1\n5,6,2\n", 3),
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(read, content, rows):
    table = read(content)
    assert table.headerless
    assert len(table) == rows


def test_columns_names_a_file_without_a_header(read):
    assert read("ann,tea\nbob,jam\n", columns=["item", "user"]).frame["item"].to_list() == ["ann", "bob"]
    assert len(read(CLEAN, columns=["user", "item", "rating"])) == 2
    with pytest.raises(InputError, match="2 columns, but 1 names"):
        read("1,2\n", columns=["user"])


def test_numbered_columns_after_an_id_are_a_header(read):
    assert read("film,0,1,2\na,0.5,1,2\n").frame.columns == ["film", "0", "1", "2"]
    assert read("shop_id,2024\na,5\n").frame.columns == ["shop_id", "2024"]


def test_a_workbook_with_a_cover_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write("A1", "Cover")
        sheet = book.add_worksheet("Rows")
        sheet.write("B2", "Title")
        for place, row in [("B4", ["id", "p", "q"]), ("B5", ["007", 1.5e-12, 1]), ("B6", [7, 0.5, "x"])]:
            sheet.write_row(place, row)
    table = read_table(tmp_path / "t.xlsx")
    assert table.ids("id").to_list() == ["007", "7"]
    assert table.numbers("p").tolist() == [1.5e-12, 0.5]
    with pytest.raises(InputError, match="row 6, column 'q'"):
        table.numbers("q")


def test_json_lines_with_mixed_types_and_nan(read):
    table = read('{"id": 1234567890123456789, "x": NaN}\n\n{"id": "007", "x": 2}\n', "t.jsonl")
    assert table.ids("id").to_list() == ["1234567890123456789", "007"]
    assert table.locate(1) == "t.jsonl, line 3"


def test_column_names_are_resolved_or_suggested():
    table = read_table(pl.DataFrame({"User ID": [1], "rating": [2]}))
    assert table.column("user_id") == "User ID"
    with pytest.raises(InputError, match="Did you mean 'rating'"):
        table.column("ratng")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["4,5", "3"], [4.5, 3]),
        (["0,125", "0,250"], [0.125, 0.25]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\xa0234,5", "\u22122"], [1234.5, -2]),
        (["(1,234.50)", "(7)", "2"], [-1234.5, -7, 2]),
        (["0,07-", "3"], [-0.07, 3]),
        (["\uff14\uff0e\uff15", "3"], [4.5, 3]),
        (["Yes", "FALSE", "1e-3"], [1, 0, 0.001]),
        ([True, False], [1, 0]),
    ],
)
def test_numbers(cells, numbers):
    assert column(*cells).numbers("x").tolist() == numbers


def test_points_in_a_file_with_semicolons_may_group_thousands(read):
    table = read("item;plays;price;share;paid\na;7;1.302;0.125;1.302,5\nb;1.302;2.5;1.125;7\n")
    with pytest.raises(InputError, match=r"line 3, column 'plays': '1\.302' could have a decimal point or"):
        table.numbers("plays")
    assert [table.numbers(name)[0] for name in ("price", "share", "paid")] == [1.302, 0.125, 1302.5]
    assert read("item,plays\na,7\nb,1.302\n").numbers("plays").tolist() == [7, 1.302]


def test_bad_and_missing_numbers():
    with pytest.raises(InputError, match=r"could be 1234 or 1\.234"):
        column("1,234", "5").numbers("x")
    with pytest.raises(InputError, match="'4-' is not a finite number"):
        column("4-", "3").numbers("x")
    with pytest.raises(InputError, match="index 1"):
        column(1.0, np.inf).numbers("x", allow_missing=True)
    assert np.isnan(column("1", "n/a", None).numbers("x", allow_missing=True)).tolist() == [False, True, True]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/01/31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024"),
        *("January 31, 2024", "2024-01-31T01:00:00+01:00", "2024-01-31T00:00Z", "1/31/2024 12:00 AM"),
        *("2024-01-31 00:00:00.000 UTC", date(2024, 1, 31), datetime(2024, 1, 31, tzinfo=UTC)),
    ],
)
def test_date_spellings(cell):
    assert column(cell).times("x").tolist() == [1_706_659_200 * 10**9]


@pytest.mark.parametrize(
    "cells",
    [
        ["1700000000000000001", "1700000000000000002"],
        ["1700000000.000000001", "1700000000.000000002"],
        ["2024-01-31 10:00:00.000000001", "2024-01-31 10:00:00.000000002"],
        ["2024-01-31", "2024-01-31T00:01", "2024-01-31 00:01:01"],
        ["1500-01-01", "9999-12-31"],
        ["02/01/2024", "01/02/2024", "13/02/2024"],
        ["45322,25", "45322,5"],
        [1e-12, 2e-12, 1e40],
        [1700000001.0, 1700000002.0],
    ],
)
def test_times_keep_their_order(cells):
    assert (np.diff(column(*cells).times("x")) > 0).all()


def test_bad_times():
    with pytest.raises(InputError, match="day or the month first"):
        column("01/02/2024", "03/02/2024").times("x")
    with pytest.raises(InputError, match=r"index 0.*'2024-02-30' is not a time"):
        column("2024-02-30", "2024-02-03").times("x")
    with pytest.raises(InputError, match="index 1"):
        column(1.5, None).times("x")


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.parquet", "t.jsonl", "t.csv.gz", "t.jsonl.gz", "t"])
def test_written_ids_come_back_exact(tmp_path, name):
    frame = pl.DataFrame({"user": ["007", "7", "NA", "1234567890123456789", 'a,"b"\tc'], "item": "é"})
    write_table(frame, tmp_path / name)
    assert read_table(tmp_path / name).frame.equals(frame)


def test_an_unknown_output_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"End the name in \.csv"):
        write_table(pl.DataFrame({"x": [1]}), tmp_path / "t.ods")


@pytest.mark.parametrize("backend", ["polars", "pandas", "pyarrow"])
def test_frames_come_back_in_their_kind(backend):
    frame = pl.DataFrame({"user": ["a", "b"], "item": [1, 2]})
    table = read_table(as_backend(frame, backend))
    assert table.backend == backend
    assert table.frame.equals(frame)


def test_unusual_frames():
    mixed = pd.DataFrame({"user": [1, "a"], "band": pd.cut([1, 9], [0, 5, 10])}).set_index("user")
    assert read_table(mixed).frame.rows() == [("1", "(0, 5]"), ("a", "(5, 10]")]
    assert len(read_table(pl.LazyFrame({"x": [1]}))) == 1
    with pytest.raises(InputError, match="log is a list"):
        read_table([1], "log")


def test_a_user_and_their_items_on_each_line_is_named_as_the_problem(read):
    with pytest.raises(InputError, match="one row for each user and item"):
        read("0 4 277 601\n1 479\n2 63 114\n", "train.txt")


def test_a_row_of_totals_is_told_from_a_user_of_that_name(read):
    with pytest.raises(InputError, match="footer"):
        read("user,item,rating\nann,1,4\nbob,2,3\nTotal,3,7\n")
    assert len(read("user,item,rating\nann,a,4\nbob,b,3\nTotal,c,5\n")) == 3

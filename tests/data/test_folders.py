import polars as pl
import pytest

from recausal import InputError
from recausal.data.folders import parquet_parts
from recausal.data.log import read_log
from recausal.data.tables import read_table


def write(folder, name, **columns):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with (folder / name).open("wb") as file:
        pl.DataFrame(columns).write_parquet(file)


def test_parts_are_one_table_in_the_order_of_their_paths(tmp_path):
    write(tmp_path, "day=2/shop=007/b[1].parquet", item=["c"], user=[3.0])
    write(tmp_path, "day=1/shop=a%20b/000_0", user=pl.Series([1, 2], dtype=pl.Int8), item=["a", "b"])
    write(tmp_path, "day=1/shop=a%20b/empty.parquet", user=[], item=[])
    write(tmp_path, "_temporary/half.parquet", other=[1])
    for name in ("_SUCCESS", ".DS_Store", "day=1/part.parquet.crc"):
        (tmp_path / name).write_text("x")
    assert read_table(tmp_path).frame.to_dict(as_series=False) == {
        "user": [1, 2, 3],
        "item": ["a", "b", "c"],
        "day": [1, 1, 2],
        "shop": ["a b", "a b", "007"],
    }
    assert parquet_parts(tmp_path)[0].read(["day"])["day"].to_list() == [1, 1]


def test_partitions_that_polars_writes_come_back(tmp_path):
    frame = pl.DataFrame({"user": [1, 2, 3], "item": [4, 5, 6], "day": ["a", "a", "b"]})
    frame.write_parquet(tmp_path, partition_by="day")
    assert read_table(tmp_path).frame.equals(frame)


def test_a_bad_value_is_found_in_its_part(tmp_path):
    write(tmp_path, "a.parquet", user=[1, 2], item=[1, 2], rating=[1.0, 2.0])
    write(tmp_path, "b.parquet", user=[1, 2], item=[3, 4], rating=[1.0, None])
    with pytest.raises(InputError, match=r"b\.parquet, row 2, column 'rating'"):
        read_log(tmp_path)


@pytest.mark.parametrize(
    ("second", "message"),
    [({"user": [1]}, "a.parquet has a column 'item'"), ({"user": ["x"], "item": [1]}, "same types")],
)
def test_parts_must_agree(tmp_path, second, message):
    write(tmp_path, "a.parquet", user=[1], item=[1])
    write(tmp_path, "b.parquet", **second)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("_SUCCESS", "no Parquet files"),
        ("log.csv", "log.csv is not Parquet"),
        ("a.parquet", "not a whole Parquet file"),
        ("_delta_log", "Delta"),
    ],
)
def test_folders_that_hold_no_table(tmp_path, name, message):
    (tmp_path / name).write_text("user,item")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


@pytest.mark.parametrize(("mark", "kind"), [("_delta_log", "Delta"), (".hoodie", "Hudi")])
@pytest.mark.parametrize("asked", [".", "table", "table/day=1"])
def test_a_table_that_keeps_deleted_rows_is_refused_from_any_level(tmp_path, mark, kind, asked):
    write(tmp_path, "table/day=1/a.parquet", user=[1], item=[1])
    (tmp_path / "table" / mark).mkdir()
    with pytest.raises(InputError, match=f"table is a {kind} table"):
        read_table(tmp_path / asked)

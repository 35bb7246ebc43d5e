from datetime import date

import numpy as np
import polars as pl
import pytest

from recausal.data.encoding import MAX_LEVELS
from recausal.data.features import FeatureEncoder, read_features
from recausal.data.ids import Vocabulary
from recausal.data.tables import write_table
from recausal.errors import InputError

ITEMS = pl.DataFrame(
    {
        "item": [1, 2, 3, 4],
        "author_id": [9.0, 9.0, 5.0, None],
        "new": [True, False, False, True],
        "price": [10.0, None, 30.0, 30.0],
        "released": [date(2020, 1, 1)] * 2 + [date(2021, 1, 1)] * 2,
        "shop": "main",
        "styles": [["a", "b, c"], ["b, c"], [], ["a", "z"]],
        "title": ["Good, the", "Bad, the", "Ugly", "Rest"],
    }
)


def encoded(name, cells):
    features = read_features(pl.DataFrame({"item": range(len(cells)), name: cells}), "item")
    return dict(zip(features.encoder.names, features.matrix.toarray().T.tolist(), strict=True))


def test_each_kind_of_column():
    features = read_features(ITEMS, "item")
    names = ["author_id=9", "new", "price", "price is missing", "released", "styles=a", "styles=b, c"]
    low, high = -(2**0.5), 2**-0.5
    expected = [
        [1, 1, low, 0, -1, 1, 1],
        [1, 0, 0, 1, -1, 0, 1],
        [0, 0, high, 0, 1, 0, 0],
        [0, 1, high, 0, 1, 1, 0],
    ]
    assert features.encoder.names == names
    assert features.matrix.dtype == np.float32
    np.testing.assert_allclose(features.matrix.toarray(), expected, atol=1e-6)
    assert features.notes[-2:] == (
        "Left out (constant): 'shop'.",
        "Left out (free text or unique values): 'title'.",
    )


@pytest.mark.parametrize("name", ["items.csv", "items.jsonl", "items.parquet"])
def test_a_file_gives_the_matrix_of_its_frame(tmp_path, name):
    write_table(ITEMS.reverse()[:, ::-1], tmp_path / name)
    typed, read = read_features(ITEMS, "item"), read_features(tmp_path / name, "item")
    assert read.encoder.names == typed.encoder.names
    np.testing.assert_array_equal(read.matrix.toarray()[::-1], typed.matrix.toarray())
    assert (read_features(ITEMS, "item", encoder=read.encoder).matrix != typed.matrix).nnz == 0


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("tag", ["8,27", "8", "27"]),
        ("x", ["8|27", "8", "27"]),
        ("x", ["8; 27", "8", "27"]),
        ("x", ["[8, 27]", "[8]", "['27']"]),
        ("x", [[8, 27, 8], [8], [27]]),
    ],
)
def test_tag_lists(name, cells):
    assert encoded(name, cells) == {f"{name}=27": [1, 0, 1], f"{name}=8": [1, 1, 0]}


def test_categories():
    assert list(encoded("fans", ["[100,1k)", "[1,10)"] * 2)) == ["fans=[1,10)", "fans=[100,1k)"]
    assert list(encoded("area", ["007", "7"] * 2)) == ["area=007", "area=7"]
    assert encoded("colour", ["Red", "red ", "blue"]) == {"colour=red": [1, 1, 0]}
    assert len(encoded("brandId", list(range(2000)) * 2)) == MAX_LEVELS


def test_numbers():
    assert encoded("x", ["1,5", "2,5"]) == encoded("x", ["$3", "$4"]) == {"x": [-1, 1]}
    tailed = np.array(encoded("x", [*range(99), 10**9])["x"])
    assert tailed.max() == 5
    assert tailed[98] - tailed[0] > 0.5
    with pytest.raises(InputError, match=r"index 3, column 'x': '#REF!'"):
        encoded("x", ["1", "2", "3", "#REF!"])


def test_a_saved_encoder_encodes_new_rows_alike():
    features = read_features(ITEMS, "item")
    encoder = FeatureEncoder.model_validate_json(features.encoder.model_dump_json())
    new = ITEMS[:1].with_columns(author_id=77, styles=pl.lit("a|unseen"))
    expected = features.matrix.toarray()[0] * [0, 1, 1, 1, 1, 1, 0]
    np.testing.assert_array_equal(read_features(new, "item", encoder=encoder).matrix.toarray()[0], expected)
    with pytest.raises(InputError, match="no column 'price'"):
        read_features(new.drop("price"), "item", encoder=encoder)


def test_aligning_with_a_vocabulary():
    features = read_features(ITEMS, "item")
    aligned = features.aligned(Vocabulary.of(pl.Series(["3", "other"]))).toarray()
    assert aligned.tolist() == [features.matrix.toarray()[2].tolist(), [0, 0, 0, 1, 0, 0, 0]]
    with pytest.raises(InputError, match="item_features: None of the 4 item ids"):
        features.aligned(Vocabulary.of(pl.Series(["003"])))


def test_finding_the_id_column():
    table = pl.DataFrame({"size": [1, 2], "coat": ["a", "b"]})
    assert read_features(table, "item", id_column="Coat").ids.name == "coat"
    assert read_features(table.rename({"coat": "ID"}), "item", id_column="coat").ids.name == "ID"
    with pytest.raises(InputError, match="Give it as item features"):
        read_features(ITEMS, "user")


def test_repeated_ids_must_agree():
    assert len(read_features(pl.concat([ITEMS, ITEMS]), "item").ids) == 4
    with pytest.raises(InputError, match=r"index 4.*also at index 0, with another 'shop'"):
        read_features(pl.concat([ITEMS, ITEMS.with_columns(shop=pl.lit("other"))]), "item")


def test_a_table_with_nothing_usable():
    with pytest.raises(InputError, match=r"no usable feature.*'title'"):
        read_features(ITEMS.select("item", "title"), "item")


def test_a_column_that_arrives_empty_is_pointed_out():
    items = pl.DataFrame({"item": range(10), "price": range(10)})
    with pytest.warns(UserWarning, match="no value in 'price'"):
        read_features(items.with_columns(price=None), "item", encoder=read_features(items, "item").encoder)

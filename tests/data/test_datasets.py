import pytest

from recausal.data.datasets import read_dataset
from recausal.data.features import read_features
from recausal.data.log import read_log
from recausal.errors import InputError

YAHOO = "ydata-ymusic-rating-study-v1_0"
KUAIRAND = "user_id,video_id,date,time_ms,is_click,is_like\n0,1,20220408,1,1,0\n1,2,20220408,2,0,0\n"
KUAIREC = "user_id,video_id,time,date,timestamp,watch_ratio\n0,1,2020-07-05 00:08:23.4,20200705,{},1.5\n"
COMEDY = "0|0|0|0|0|1" + "|0" * 13

# Invented rows in each published layout.
LAYOUTS = {
    "coat": {
        "train.ascii": "0 5 0\r\n2 0 0\r\n",
        "test.ascii": "0 0 3\n0 0 0\n",
        "user_item_features/item_features.ascii": "1 0\n1 0\n0 1\n",
        "user_item_features/item_features_map.txt": "color:navy\r\ncolor:red",
    },
    "yahoo-r3": {f"{YAHOO}-train.txt": "1\t2\t3\n2\t1\t5\n", f"{YAHOO}-test.txt": "1\t3\t2\n"},
    "kuairand": {
        "data/log_standard_4_08_to_4_21_pure.csv": KUAIRAND,
        "data/log_standard_4_22_to_5_08_pure.csv": KUAIRAND,
        "data/log_random_4_22_to_5_08_pure.csv": KUAIRAND,
        "data/video_features_basic_pure.csv": 'video_id,tag\n1,"3,4"\n2,3\n3,4\n',
    },
    "kuairec": {
        "data/big_matrix.csv": KUAIREC.format(1593878903.438),
        "data/small_matrix.csv": KUAIREC.format(""),
        "data/item_categories.csv": 'video_id,feat\n1,"[8, 27]"\n2,[8]\n3,[9]\n',
    },
    "movielens 100K": {
        "u.data": "1\t2\t3\t881250949\n",
        "u.user": "1|24|M|artist|01234\n2|53|F|artist|T8H1N\n",
        "u.item": f"1|Café (1995)|||u|{COMEDY}\n2|B (1990)|||u|{COMEDY}\n3|unknown||||1{'|0' * 18}\n",
    },
    "movielens 1M": {
        "ratings.dat": "1::2::3::978300760\n",
        "users.dat": "1::F::1::10::48067\n2::M::56::10::70072\n",
        "movies.dat": '1::"Café": A, B (1995)::Comedy|War\n2::B (1990)::Comedy\n3::C (1991)::Drama\n',
    },
    "movielens latest": {
        "ml/ratings.csv": "userId,movieId,rating,timestamp\n1,2,3.5,964982703\n",
        "ml/movies.csv": 'movieId,title,genres\n1,"A, B (1995)",Comedy|War\n2,B (1990),Comedy\n3,C,Drama\n',
    },
}


def unpack(folder, layout):
    for name, content in LAYOUTS[layout].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode("latin-1"))
    return folder


def summary(dataset):
    """The rows of the log and of the random sample, and the item features' names."""
    log = read_log(dataset.log)
    assert log.exposure is None
    if dataset.user_features is not None:
        read_features(dataset.user_features, "user").aligned(log.users)
    names = None
    if dataset.item_features is not None:
        features = read_features(dataset.item_features, "item")
        features.aligned(log.items)
        names = features.encoder.names
    return len(log), None if dataset.random is None else len(read_log(dataset.random)), names


FILMS = (1, None, ["genres=comedy", "year", "year is missing"])


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("coat", (2, 1, ["color=navy"])),
        ("yahoo-r3", (2, 1, None)),
        ("kuairand", (4, 2, ["tag=3", "tag=4"])),
        ("kuairec", (1, 1, ["feat=8"])),
        ("movielens 100K", FILMS),
        ("movielens 1M", (1, None, ["genres=comedy", "year"])),
        ("movielens latest", FILMS),
    ],
)
def test_published_layouts(tmp_path, layout, expected):
    assert summary(read_dataset(layout.split()[0], unpack(tmp_path / "[x]", layout))) == expected


def test_coat_cells_become_rows(tmp_path):
    assert read_dataset("Coat", unpack(tmp_path, "coat")).log.rows() == [(0, 1, 5), (1, 0, 2)]


def test_wrong_names_and_folders(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'coat'"):
        read_dataset("coats", tmp_path)
    with pytest.raises(InputError, match=r"no file train\.ascii"):
        read_dataset("coat", tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        read_dataset("coat", tmp_path / "absent")
    unpack(tmp_path / "a", "movielens 100K")
    unpack(tmp_path / "b", "movielens 1M")
    with pytest.raises(InputError, match="several copies or editions"):
        read_dataset("movielens", tmp_path)
    (unpack(tmp_path, "coat") / "test.ascii").write_text("0 1\n0\n")
    with pytest.raises(InputError, match=r"test\.ascii is not a matrix"):
        read_dataset("coat", tmp_path)


@pytest.mark.parametrize(
    ("name", "folder", "rows"),
    [
        ("coat", "coat", (6_960, 4_640)),
        ("kuairand", "kuairand_pure", (228_329, None)),
        ("kuairec", "kuairec", (117_113, None)),
    ],
)
def test_real_folders(real_data, name, folder, rows):
    assert summary(read_dataset(name, real_data / folder))[:2] == rows


def test_adressa_has_a_line_of_items_for_each_user(tmp_path):
    (tmp_path / "train.txt").write_text("0 5 6 \r\n1\n\n2 5\n")
    (tmp_path / "test.txt").write_text("1 6\n")
    found = read_dataset("adressa", tmp_path)
    assert (found.log.rows(), found.test.rows()) == ([(0, 5), (0, 6), (2, 5)], [(1, 6)])
    (tmp_path / "test.txt").write_text("user item\n")
    with pytest.raises(InputError, match="not lines of"):
        read_dataset("adressa", tmp_path)


def test_ciao_is_tested_on_its_whole_last_period(tmp_path):
    for user, part in enumerate(("train", "test", "val")):
        text = f"user\titem\trating\ttimestamp\tsplit_idx\n{user}\t7\t4\t100\t9\n"
        (tmp_path / f"{part}_data.csv").write_text(text)
    found = read_dataset("ciao", tmp_path)
    assert (found.log.rows(), found.test["user"].to_list()) == ([(0, 7, 4, 100)], [1, 2])

"""No command writes over one of its inputs, or into a folder that it reads as a table."""

from itertools import product
from pathlib import Path
from typing import get_type_hints

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from recausal.cli.app import app

OUTPUTS = {"out", "report", "sequences", "cache", "train"}
# Text that may name a file.
ALSO_FILES = {"offpolicy": {"target", "propensity", "category"}, "evaluate": {"exposure", "target_category"}}
ALSO_FILES |= {"benchmark": {"data"}, "recommend": {"as_"}}
IN_FOLDER = {"export": "users.parquet", "benchmark": "leaderboard.csv"}


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        elif name != "dataset":
            yield " ".join((*words, name)), command


ROOT = typer.main.get_command(app)
COMMANDS = dict(commands(ROOT))


def files_of(name):
    outputs = OUTPUTS | ({"test"} if name == "split" else set())
    hints, also = get_type_hints(COMMANDS[name].callback), {"out", *ALSO_FILES.get(name, ())}
    paths = [
        each for each in COMMANDS[name].params if "Path" in str(hints.get(each.name)) or each.name in also
    ]
    paths = [each for each in paths if each.name not in ("folder", "checkpoint")]
    return [each for each in paths if each.name not in outputs], [
        each for each in paths if each.name in outputs
    ]


def refusal(name, values, capsys):
    words = name.split()
    for each in COMMANDS[name].params:
        if each.name in values or each.required:
            value = values.get(each.name, "1" if each.name == "change" else f"other_{each.name}.csv")
            words += [value] if not each.opts[0].startswith("-") else [each.opts[0], value]
    assert ROOT(words, standalone_mode=False) == 2, words
    return capsys.readouterr().err


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    pl.DataFrame({"user": [1], "item": [2]}).write_parquet("parts/0.parquet")


@pytest.mark.parametrize("name", [name for name in COMMANDS if all(files_of(name))])
def test_every_output_is_checked_against_every_input(name, capsys):
    for source, output in product(*files_of(name)):
        inside = IN_FOLDER.get(name) if output.name == "out" else None
        Path(same := inside or "same.csv").write_text("mine")
        error = refusal(name, {source.name: same, output.name: "." if inside else f"parts/../{same}"}, capsys)
        assert "both an input and the output" in error, (source.name, output.name)
        error = refusal(name, {source.name: "parts", output.name: "parts/new.csv"}, capsys)
        assert "lies in parts" in error, (source.name, output.name)
    assert [path.name for path in Path("parts").iterdir()] == ["0.parquet"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset kuairec . --out .", "both an input and the output"),
        ("audit llm ask.py:ask --anchors a.txt --report ask.py", "both an input and the output"),
        ("benchmark study.toml --report user_features.csv", "both an input and the output"),
        ("benchmark study.toml --report study.toml", "both an input and the output"),
        ("train parts --out model --checkpoint parts", "lies in parts"),
        ("recommend MODEL --users parts --out parts/lists/", "lies in parts"),
    ],
)
def test_inputs_and_outputs_that_no_single_flag_names(line, message):
    for name in ("user_features.csv", "ask.py"):
        Path(name).write_text("mine")
    Path("study.toml").write_text('data = "log.csv"\nuser_features = "user_features.csv"')
    model = str(Path(__file__).parents[1] / "fixtures/format_1/plain.safetensors")
    result = CliRunner().invoke(app, [model if word == "MODEL" else word for word in line.split()])
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_split_whose_second_file_fails_keeps_the_earlier_pair():
    pl.DataFrame({"user": [1, 2], "item": [1, 2], "note": "x" * 40_000}).write_parquet("log.parquet")
    Path("train.csv").write_text("old")
    result = CliRunner().invoke(app, ["split", "log.parquet", "--train", "train.csv", "--test", "test.xlsx"])
    assert "32,767 characters" in result.stderr
    assert Path("train.csv").read_text() == "old"

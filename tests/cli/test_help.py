"""What holds for every command's help and flags."""

import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from recausal.cli.app import app
from recausal.cli.help import examples

ROOT = get_command(app)
MANUAL = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()


def below(command, path=()):
    yield " ".join(path), command
    for name, each in getattr(command, "commands", {}).items():
        yield from below(each, (*path, name))


COMMANDS = dict(below(ROOT))
# Each has one meaning, but a command may take several values, or more forms, or word it for its job.
ADAPTED = {"--out", "--outcome", "--position", "--exposure", "--propensity", "--list-id", "--category", "-k"}
ADAPTED |= {"--method", "--backbone", "--correct", "--repeat", "--knob", "--history", "--metric", "--alpha"}


def shown(path):
    return CliRunner().invoke(app, [*path.split(), "--help"], catch_exceptions=False).stdout


@pytest.mark.parametrize("path", COMMANDS)
def test_help_has_examples_that_parse(path):
    text, lines = shown(path), examples(COMMANDS[path])
    assert lines
    for line in lines:
        assert line.startswith(f"recausal {path}")
        assert f"\n  {line}\n" in text, "an example is not wrapped, so that it can be copied"
        command, words = ROOT, shlex.split(line.partition(" > ")[0])[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("example", words)
    for each in COMMANDS[path].params:
        assert each.help, each.name
        assert (each.opts[0] if each.param_type_name == "option" else each.metavar.strip("[].")) in text
    assert "--help" in text


def test_the_first_page_lists_every_command_once_under_a_job():
    assert sorted(name for names in ROOT.jobs.values() for name in names) == sorted(ROOT.commands)
    assert re.search(r"Start here:\n +demo +See what", shown(""))
    assert [name for name in ROOT.commands if f"| `{name}" not in MANUAL] == []


def test_a_flag_means_the_same_everywhere_unless_the_manual_says_otherwise():
    forms = defaultdict(set)
    for command in COMMANDS.values():
        for each in command.params:
            if each.param_type_name == "option":
                forms[each.opts[0]].add((each.metavar, each.multiple, each.is_flag, each.help))
    table = MANUAL.split("## Flags that depend on the command")[1].split("\n## ")[0]
    excepted = set(re.findall(r"^\| `(.*?)` \|", table, re.M))
    assert {flag for flag in forms if len(forms[flag]) > 1} == excepted | ADAPTED


def test_a_missing_flag_is_explained():
    result = CliRunner().invoke(app, ["train", "log.csv"])
    assert result.exit_code == 2
    assert "'--out'. Where to save the model." in result.stderr

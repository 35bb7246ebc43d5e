"""The README and the manual: their examples run, their commands parse, and the site builds."""

import inspect
import re
import runpy
import shlex
from functools import cache
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ROOT_COMMAND = get_command(app)
# Added to an `sh` example that takes them, since the examples show the default budgets.
BRIEFLY = {
    "train": "--no-tune --set iterations=2",
    "benchmark": "--seeds 1 --trials 1 --folds 1 --threads 1",
    "suite": "--seeds 1 --trials 1 --folds 1 --threads 1 --level 1",
    "loop": "--seeds 1 --trials 1 --folds 1 --threads 1 --rounds 1 --users 40 --items 30",
}


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def calls(script):
    """The arguments of each `recausal` in a shell script."""
    lines = re.findall(r"(?:^|&& )recausal (.*)", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(re.split(r" (?:>|\||&&) (?![^'\"]*['\"])", line)[0], comments=True) for line in lines]


def command_of(words):
    command = ROOT_COMMAND
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    return command, words


@cache
def simulated():
    """What stands in for the reader's own files."""
    shop, tiring = rc.simulate.shop(120, 60, rows_per_user=15), rc.simulate.tiring(40, 60, turns=20)
    log, test = rc.split(shop.log)
    user = pl.int_range(120, eager=True)
    users = pl.DataFrame({"user": user, "gender": ["f", "m"] * 60, "age": 20 + user % 47})
    items = pl.DataFrame({"item": range(60), "shelf": ["coats", "hats", "shoes"] * 20})
    model = rc.train(log, None, users, items, "naive", tune=False)
    return {
        "log.csv": log,
        "test.csv": test,
        "today.csv": test,
        "random.csv": shop.random,
        "events.csv": log.select("user", "item"),
        "reports.csv": log.select("user", "item", reported=(pl.col("item") % 7 == 0).cast(int)),
        "users.csv": users,
        "users_now.csv": users.with_columns(pl.col("age") + 5),
        "items.csv": items,
        "feed.csv": tiring.log,
        "videos.csv": tiring.item_features,
        "shown.csv": rc.simulate.bandit().log,
        "impressions.csv": rc.simulate.feed(users=60, items=30),
        "small.csv": model.recommend(),
        "large.csv": model.recommend(more_of="hats"),
        "chances.csv": items.select("item", exposure=0.25),
        "shop.model": model,
        "directors.txt": "".join(f"Director {n}\n" for n in range(20)),
        "ask.py": "def recommend(prompt):\n    return [f'Film {len(prompt) + n}' for n in range(25)]\n",
    }


def provide(name):
    match stand_in := simulated()[name]:
        case str():
            Path(name).write_text(stand_in)
        case pl.DataFrame():
            stand_in.write_csv(name)
        case _:
            stand_in.save(name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recausal.methods.registry._added", {})  # an example registers a method
    names = {}
    for example in blocks(page, "python"):
        exec(compile(example, page.name, "exec"), names)
    assert "rc" in names
    assert rc.list_methods()["source"].null_count() == 0


@pages_with("sh")
def test_shell_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in calls("".join(blocks(page, "sh"))):
        for before, word in pairwise(words):
            name = word.partition(":")[0]
            if name in simulated() and before != "--out" and not Path(name).exists():
                provide(name)
        result = CliRunner().invoke(app, words + BRIEFLY.get(command_of(words)[0].name, "").split())
        assert result.exit_code == 0, f"{shlex.join(words)}\n{result.output}\n{result.exception!r}"


@every_page
def test_commands_parse(page):
    for words in calls("".join(blocks(page, r"\w*"))):
        command, arguments = command_of(words)
        command.make_context(shlex.join(words), arguments)


@every_page
def test_commands_and_flags_in_the_text_exist(page):
    def flags(command):
        own = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        return own.union(["--help"], *map(flags, getattr(command, "commands", {}).values()))

    prose = re.sub(r"^```.*?^```", "", text_of(page), flags=re.DOTALL | re.MULTILINE)
    for span in re.findall(r"`([^`]+)`", prose):
        command, rest = command_of(span.removeprefix("recausal ").split())
        if span.startswith("recausal ") and command is ROOT_COMMAND:
            assert not rest[0][0].islower(), span
        if command is not ROOT_COMMAND or span.startswith(("-", "recausal ")):
            assert set(re.findall(r"(?<!\S)--[a-z][\w-]*", span)) <= flags(command), span


@every_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_has_every_public_name_with_a_docstring():
    hooks = runpy.run_path(str(ROOT / "docs" / "hooks.py"))
    sections = re.findall(r"<!-- reference: (\S+) -->", text_of(ROOT / "docs" / "api.md"))
    packages = [f"rc.{name}" for name in rc.__all__ if inspect.ismodule(getattr(rc, name))]
    assert set(sections) >= {"rc", *packages}
    entries = {name: each for section in sections for name, each in hooks["documented"](section).items()}
    for name, each in entries.items():
        assert each.__doc__, name
        assert not each.__doc__.startswith(f"{each.__name__}("), name  # a dataclass's stand-in for one


def test_the_site_builds_and_loads_nothing_from_other_hosts(tmp_path):
    pytest.importorskip("mkdocs")
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    build(load_config(str(ROOT / "mkdocs.yml"), strict=True, site_dir=str(tmp_path)))
    for page in tmp_path.glob("*.html"):
        html = text_of(page)
        assert not re.findall(r"<(?:script|link|img|iframe)\b[^>]*=\"(?:https?:)?//", html), page.name
        assert 'class="mermaid"' not in html, page.name  # for which the theme would fetch a script
    assert ">rc.audit.fit<" in text_of(tmp_path / "api.html")
    assert 'aria-label="interest causes click; popularity causes conformity;' in text_of(
        tmp_path / "causal-graphs.html"
    )


def test_the_papers_figures_are_drawn():
    example = runpy.run_path(str(ROOT / "examples" / "paper_figures.py"))
    wald, robust = example["draw"]({"small": ((2.0,), [60, 80])}, runs=2).axes[0].lines
    assert (list(wald.get_ydata()), list(robust.get_ydata())) == ([1, 1], [1, 1])

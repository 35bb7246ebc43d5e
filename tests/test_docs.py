"""The Python examples of the README and the manual run, each page from top to bottom in an empty folder."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), {}
    for example in examples:
        exec(compile(example, page.name, "exec"), names)
    assert "rc" in names


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_papers_figures_are_drawn():
    example = runpy.run_path(str(ROOT / "examples" / "paper_figures.py"))
    wald, robust = example["draw"]({"small": ((2.0,), [60, 80])}, runs=2).axes[0].lines
    assert (list(wald.get_ydata()), list(robust.get_ydata())) == ([1, 1], [1, 1])

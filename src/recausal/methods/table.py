"""The registry as text: a line for each method, all about one method, and the manual's table."""

from itertools import groupby

from recausal.methods.method import Method
from recausal.methods.registry import every_method, list_methods, recipes_of
from recausal.methods.settings import Among, Tuned
from recausal.models.backbones.catalogue import BACKBONES
from recausal.report.blocks import Block, Grid, Heading, Notes, Text

Row = dict[str, str]
_ABOUT = """# Table of methods

Written by `recausal methods --markdown`. `recausal methods NAME` adds a method's assumption and settings.
[Choosing a method](biases.md) starts from the bias instead.

Every method also needs a user and an item. PyTorch is needed where marked, and for backbones other than `mf`
and `ease`. Files are under `src/recausal/methods/`.
Below each table are the papers, and where each method departs from its own.
"""


def _needs(row: Row) -> str:
    needs = row["needs"].split(", ")[2:] + ["PyTorch"] * (row["solver"] == "gradient")
    return ", ".join(needs) or "nothing more"


def _backbones(row: Row) -> str:
    return "all" if row["backbones"] == ", ".join(BACKBONES) else row["backbones"] or "none"


def overview() -> list[Block]:
    rows = [
        [row["name"], row["idea"], row["corrects"], _needs(row)]
        for row in list_methods().iter_rows(named=True)
    ]
    return [
        Grid(["Method", "Idea", "Corrects", "Needs, with user and item"], rows),
        Text("`recausal methods NAME` gives the backbones, reference, source file, fidelity and settings."),
    ]


def details(name: str) -> list[Block]:
    blocks: list[Block] = []
    for method in recipes_of(name):
        facts = [f"Idea: {method.idea}"] * bool(method.idea)
        facts += [
            f"Source: {method.source}",
            f"Corrects: {method.corrects}.",
            f"Assumes: {method.assumes}",
            f"Needs: {', '.join(['user', 'item', *method.needs])}.",
            f"Backbones: {', '.join(method.backbones) or 'none'}.",
            f"Reference: {method.reference}.",
            f"Fidelity: {method.fidelity}.",
        ]
        facts += [f"Causal graph: {method.graph}."] * bool(method.graph)
        facts += [f"Serving knob: {method.knob.setting}, {method.knob.about}."] if method.knob else []
        blocks += [Heading(f"{method.name}, on {' or '.join(method.kinds)}"), Notes(facts)]
        if rows := _settings(method.on(method.natural_backbone)):
            blocks.append(Grid(["Setting", "Default", "Tuned over"], rows))
    return blocks


def _settings(method: Method) -> list[list[str]]:
    rows = []
    for name, field in method.settings.model_fields.items():
        spans = [f"{mark.low:g} to {mark.high:g}" for mark in field.metadata if isinstance(mark, Tuned)]
        spans += [", ".join(mark.choices) for mark in field.metadata if isinstance(mark, Among)]
        rows.append([name, "automatic" if field.default is None else str(field.default), "".join(spans)])
    return rows


def _when_tried(method: Method) -> str:
    if method.problem in (None, "position", "nothing"):
        return "yes"
    problem = "COLUMN" if method.problem == "confounder" else method.problem
    return f"with `--correct {problem}`" + " and a backbone" * (method.solver == "gradient")


def _line(row: Row, tried: str) -> list[str]:
    files = ", ".join(
        f"[{source.removeprefix('recausal/methods/')}](../src/{source})" if "/" in source else source
        for source in row["source"].split(", ")
    )
    idea = f"{row['idea']}<br><small>{files}</small>"
    return [f"`{row['name']}`", idea, row["corrects"], _needs(row), _backbones(row), tried]


def _papers(rows: list[Row]) -> list[str]:
    lines = []
    for (reference, fidelity), alike in groupby(rows, lambda row: (row["reference"], row["fidelity"])):
        names = ", ".join(f"`{row['name']}`" for row in alike)
        lines.append(f"- {names} ({reference}): {fidelity}.")
    return lines


def markdown() -> str:
    automatic = {method.name: _when_tried(method) for method in every_method() if method.automatic}
    columns, lines = ["Method", "Idea and file", "Corrects", "Needs", "Backbones", "In `auto`"], [_ABOUT]
    for family in list_methods().partition_by("family"):
        rows = family.to_dicts()
        body = [_line(row, automatic.get(row["name"], "")) for row in rows]
        lines += [f"## {rows[0]['family'].capitalize()}", ""]
        lines += [f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *body)]
        lines += ["", *_papers(rows), ""]
    return "\n".join(lines)

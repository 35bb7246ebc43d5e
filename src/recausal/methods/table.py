"""The registry as text: a line for each method, all about one method, and the manual's table."""

from recausal.methods.method import Method
from recausal.methods.registry import every_method, list_methods, recipes_of
from recausal.methods.settings import Among, Tuned
from recausal.models.backbones.catalogue import BACKBONES
from recausal.report.blocks import Block, Grid, Heading, Notes, Text


def _brief(row: dict[str, str]) -> list[str]:
    backbones = "all" if row["backbones"] == ", ".join(BACKBONES) else row["backbones"] or "none"
    needs = row["needs"].removeprefix("user, item").removeprefix(", ") or "nothing more"
    return [row["name"], row["corrects"], needs, backbones, "yes" if row["solver"] == "gradient" else "no"]


_BRIEF = ["Method", "Corrects", "Needs, with user and item", "Backbones", "PyTorch by default"]


def overview() -> list[Block]:
    return [
        Grid(_BRIEF, [_brief(row) for row in list_methods().iter_rows(named=True)]),
        Text(
            f"Backbones: {', '.join(BACKBONES)}. `recausal methods NAME` gives the reference, fidelity "
            "and settings."
        ),
    ]


def details(name: str) -> list[Block]:
    blocks: list[Block] = []
    for method in recipes_of(name):
        facts = [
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


def markdown() -> str:
    automatic = {method.name: _when_tried(method) for method in every_method() if method.automatic}
    columns = [*_BRIEF, "In `auto`", "Reference", "Fidelity"]
    rows = [
        [
            f"`{row['name']}`",
            *_brief(row)[1:],
            automatic.get(row["name"], ""),
            row["reference"],
            row["fidelity"],
        ]
        for row in list_methods().iter_rows(named=True)
    ]
    lines = [f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows)]
    about = "Written by `recausal methods --markdown`. [Methods](methods.md) says what holds for them all."
    return "\n".join(["# Table of methods", "", about, "", *lines, ""])

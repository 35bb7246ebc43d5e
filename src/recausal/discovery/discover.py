"""`discover`: a causal graph over a log's columns."""

import os
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from recausal.data.files import check_output
from recausal.data.log import KINDS, ROLES, read_log
from recausal.data.roles import ITEM, OUTCOME, TIME, USER, listed, option
from recausal.data.tables import TableLike, check_format, read_table, write_table
from recausal.discovery.confounders import Call, candidates
from recausal.discovery.edges import causal_order, edges_of
from recausal.discovery.independence import Design, Independence
from recausal.discovery.ordering import Order, read_order, standing
from recausal.discovery.reading import Sample, read_sample
from recausal.discovery.result import Discovery
from recausal.discovery.search import METHODS, require_library, search
from recausal.errors import InputError, suggestion, whole_number
from recausal.evaluation.diagnosis.commands import path_of
from recausal.parallel.local import workers
from recausal.report import progress as meters

_COLLIDER = (
    "Two things that each make a click likelier then seem to depend on each other, so edges may be false. "
    "Add the rows that were shown and not clicked."
)


def discover(
    log: TableLike,
    *,
    order: Order | None = None,
    method: str = "pc",
    include: Sequence[str] | str | None = None,
    exclude: Sequence[str] | str | None = None,
    categorical: Sequence[str] | str | None = None,
    user_features: TableLike | None = None,
    item_features: TableLike | None = None,
    alpha: float = 0.01,
    weakest: float = 0.03,
    depth: int = 3,
    resamples: int = 30,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: bool = True,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
) -> Discovery:
    """Learn which columns of `log` act on which, and suggest confounders for `train`.

    Args:
        log: A log, or any table with one row for each independent unit.
        order: What comes before what, as "price, position < click" or [["price", "position"], "click"].
        method: "pc", or "fci" to allow for hidden common causes.
        include, exclude: The only columns to use beside the outcome, and columns to leave out.
        categorical: Columns whose numbers are codes with no order.
        user_features, item_features: Tables whose columns join the graph.
        alpha: The level of each test of independence. A lower one gives fewer edges.
        weakest: A partial correlation under this is no edge, however many rows show it.
        depth: The most columns that a test holds fixed.
        resamples: How many random halves of the users judge each edge's stability.
        out: Where to write the log with the features joined, which `train --correct` can read.
    """
    _check_settings(
        method, kind, alpha, weakest, {"depth": (depth, 0), "resamples": (resamples, 2), "seed": (seed, 0)}
    )
    if out is not None:
        check_format(out)
        check_output(out, log, user_features, item_features)
    require_library()
    rng, features = np.random.default_rng(seed), {USER: user_features, ITEM: item_features}
    roles = {USER: user, ITEM: item, OUTCOME: outcome, TIME: time}
    chosen = {"include": _names(include), "exclude": _names(exclude), "categorical": _names(categorical)}
    with workers(1), meters.progress(resamples + 1, progress) as work:
        work.stage("Reading the tables")
        sample = read_sample(read_table(log, "log", columns=columns), features, roles, rng=rng, **chosen)
        known, notes = _time_order(order, sample)
        tiers, design = (
            [known.get(name) for name in sample.names],
            Design(sample.variables, sample.user, sample.item),
        )

        def graph(rows: np.ndarray | None) -> np.ndarray:
            marks = search(
                method, Independence(design, rows, tiers, weakest), tiers, float(alpha), int(depth)
            )
            work.advance()
            return marks

        work.stage("Searching for the graph")
        # Halves, since a bootstrap's repeated users would pass for evidence.
        users = int(sample.user.max()) + 1
        halves = [
            graph(np.flatnonzero((rng.permutation(users) < users // 2)[sample.user]))
            for _ in range(resamples)
        ]
        edges = edges_of(graph(None), np.array(halves), sample.names, known)
        call = Call(
            path_of(log, "log.csv"),
            None if out is None else path_of(out, ""),
            {
                role: path_of(table, f"{role}_features.csv")
                for role, table in features.items()
                if table is not None
            },
            {"kind": kind, "columns": ",".join(_names(columns)) or None, **roles},
            {key: ",".join(names) or None for key, names in chosen.items()},
        )
        found = candidates(sample, edges, known, call)
    if out is not None:
        write_table(sample.table.as_named(), out)
    if any(each.commands for each in found) and not isinstance(log, str | os.PathLike):
        notes.append(f"The commands expect the log to be saved as {call.log}.")
    ordered, cyclic = causal_order(sample.names, edges, known)
    place = ordered.index
    return Discovery(
        name=sample.table.name,
        method=method,
        columns=ordered,
        edges=sorted(edges, key=lambda edge: (place(edge.start), place(edge.end))),
        outcome=sample.roles.get(OUTCOME),
        candidates=found,
        left_out=sample.left_out,
        warnings=_selection(sample, kind)
        + ["The arrows form a cycle, so some are wrong. Give a time order."] * cyclic,
        notes=[*sample.notes, *notes],
        resamples=resamples,
        unit="user" if USER in sample.roles else "row",
        backend=sample.table.backend,
    )


def _names(given: Sequence[str] | str | None) -> list[str]:
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else list(given or [])


def _check_settings(
    method: str, kind: str | None, alpha: float, weakest: float, counts: dict[str, tuple[int, int]]
) -> None:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r} of discovery. {suggestion(str(method), METHODS)}")
    if kind is not None and kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of log. {suggestion(str(kind), KINDS)}")
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise InputError(f"{option('alpha')} must lie between 0 and 1, not {alpha!r}.")
    if not (isinstance(weakest, Real) and 0 <= weakest < 1):
        raise InputError(f"{option('weakest')} must be at least 0 and under 1, not {weakest!r}.")
    for name, (value, least) in counts.items():
        whole_number(option(name), value, least)


def _time_order(order: Order | None, sample: Sample) -> tuple[dict[str, int], list[str]]:
    """The user's order. Beside it, what belongs to a user or an item is as early as the first step."""
    tiers, outcome = read_order(order, sample), sample.roles.get(OUTCOME)
    fixed = [name for name in standing(sample) if name not in tiers and name != outcome]
    before = "the order's second step"
    if not tiers and fixed:
        tiers, before = {name: 2 for name in sample.names if name not in fixed}, "the other columns"
    elif outcome is not None and tiers.get(outcome) == 1:
        tiers, before = {name: tier + 1 for name, tier in tiers.items()}, "the order's first step"
    notes = [f"Fixed for a user or an item, so placed before {before}: {listed(fixed, 40)}."] if fixed else []
    return tiers | dict.fromkeys(fixed, 1), notes


def _selection(sample: Sample, kind: str | None) -> list[str]:
    """A warning for a log that has a row only where the user acted."""
    outcome = sample.roles.get(OUTCOME)
    if outcome is None:
        if kind == "events" or {USER, ITEM} <= sample.roles.keys():
            advice = f"If a column says whether the user responded, name it with {option(OUTCOME)}."
            return [f"Warning: with no outcome, this seems to be a log of clicks only. {_COLLIDER} {advice}"]
        return []
    roles: dict[str, Any] = {role: sample.roles.get(role, "none") for role in ROLES}
    try:
        kind = kind or read_log(sample.table, **roles).kind
    except InputError:  # not a log of users and items
        kind = "events" if sample.table.frame[outcome].n_unique() == 1 else None
    if kind == "events":
        return [f"Warning: this is a log of clicks only. {_COLLIDER}"]
    if kind == "ratings":
        return [
            "Warning: if users chose what to rate, two causes of that choice may be joined by a false edge."
        ]
    return []

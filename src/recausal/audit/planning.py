"""`audit plan`: how many trajectories it takes to find a given change, by running the test on simulations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from recausal.audit.detection.power import FEWEST, needed, paper_world, pilot_world, simulate
from recausal.audit.reading.columns import find_column
from recausal.audit.reading.panel import Panel, build_panel
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import Sightings, read_sightings
from recausal.audit.result import AuditResult, check_number
from recausal.data.roles import option
from recausal.data.tables import TableLike
from recausal.errors import InputError
from recausal.parallel.local import workers
from recausal.report.blocks import Block, Cell, Grid, Heading, Lines, Notes, Series
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import mean_estimate

MOST_ROWS = 300_000  # in one simulated audit


def plan(
    lists: TableLike | None = None,
    features: Sequence[str] | str | None = None,
    *,
    change: float,
    target: str | None = None,
    power: float = 0.8,
    alpha: float = 0.05,
    noise: float = 0.0,
    drift: bool = False,
    runs: int = 150,
    seed: int = 0,
    list_id: Sequence[str] | str | None = None,
    position: str | None = None,
    shown: str | None = None,
    cluster: str | None = None,
    time: str | None = None,
    item: str | None = None,
    catalogue: TableLike | None = None,
    where: str | None = None,
) -> "Plan":
    """How many trajectories (independent clusters of lists) each episode needs for `change` to find a change.

    With pilot `lists`, `change` is a share of the spread of the ranker's scores, such as 0.05, towards the
    feature `target`. Without, it is the weight given to toxicity in the world of `rc.simulate.ranked_lists`,
    which `noise` and `drift` vary. `runs` simulated audits are made near the answer: the size at which
    the change is found with chance `power`, at the false-alarm rate `alpha`. The rest is as in `fit`.
    """
    limits = {"change": (change, -1e3, 1e3), "power": (power, 0.5, 0.99), "alpha": (alpha, 0.001, 0.2)}
    for name, (value, low, high) in (limits | {"runs": (runs, 30, 1e5), "seed": (seed, 0, 2**63)}).items():
        check_number(name, value, low, high)
    if not change:
        raise InputError("`change` must not be 0.")
    options = {"change": change, "target": target, "power": power, "alpha": alpha}
    options |= {"noise": noise or None, "drift": bool(drift), "runs": int(runs), "seed": int(seed)}
    roles = {
        "position": position,
        "shown": shown,
        "cluster": cluster,
        "time": time,
        "item": item,
        "where": where,
    }
    with workers():
        if lists is None:
            if features or list_id or target or catalogue is not None or any(roles.values()):
                raise InputError(
                    "Features, a target and columns describe pilot lists. Give those too, or none."
                )
            request = Request("plan", [], [], [], catalogue=None, options=options, **roles)
            sightings, pilot = Sightings(pl.DataFrame(), False, None, {}, []), None
            world, rows = paper_world(change, noise, drift), 50.0
            what = f"toxicity gaining a weight of {change:g} in the simulated world"
        else:
            if noise or drift:
                raise InputError(
                    "`noise` and `drift` shape the simulated world; pilot lists bring their own."
                )
            request = Request.of("plan", {"lists": lists}, features, list_id, catalogue, options, **roles)
            pilot = build_panel(request, sightings := read_sightings(request))
            if pilot.cluster_count < FEWEST:
                raise InputError(
                    f"A pilot needs {FEWEST} independent clusters of lists to show how they vary, but this "
                    f"has {pilot.cluster_count}."
                )
            if target is None or len(pilot.columns) < 2 or abs(change) > 1:
                raise InputError(
                    "With pilot lists, give two features or more, the one that changes as "
                    f"{option('target')}, and a change of at most 1."
                )
            world = pilot_world(pilot, find_column(pilot.columns, target), change)
            rows = pilot.lists.rows / pilot.cluster_count
            what = f"a change of {abs(change):.1%} of the scores' spread in {target}"
        outcomes = simulate(
            world, max(int(MOST_ROWS / 2 / rows), 2 * FEWEST), power, alpha, int(runs), int(seed)
        )
    return Plan(request, sightings, pilot, what, rows, outcomes)


class Plan(AuditResult):
    """`trajectories` is the number needed in each episode, as an Estimate."""

    def __init__(
        self,
        request: Request,
        sightings: Sightings,
        pilot: Panel | None,
        what: str,
        rows_each: float,
        outcomes: dict[int, list[bool]],
    ) -> None:
        super().__init__(request, sightings, pilot)
        self.what, self.rows_each, self.outcomes = what, rows_each, outcomes
        self.power, self.alpha = request.options["power"], request.options["alpha"]

    @property
    def trajectories(self) -> Estimate:
        return needed(self.outcomes, self.power).map(lambda size: float(np.ceil(size)))

    @property
    def title(self) -> str:
        return "How much to collect"

    def conclusion(self) -> str:
        if (size := self.trajectories).value is None:
            return f"Cannot tell how many trajectories it takes to find {self.what}: {size.reason}."
        return (
            f"Collect about {size:,.0f} trajectories in each episode, of {self.rows_each:,.0f} rows "
            "each. That finds "
            f"{self.what} {self.power:.0%} of the time, with a {100 * self.alpha:g}% chance of a false alarm."
        )

    def _curve(self) -> dict[int, Estimate]:
        return {size: mean_estimate(self.outcomes[size], bounds=(0, 1)) for size in sorted(self.outcomes)}

    def blocks(self) -> list[Block]:
        frame = self._frame()
        sizes = frame["trajectories"].to_numpy()
        series = {
            "simulated": Series(
                sizes, frame["power"].to_numpy(), frame["low"].to_numpy(), frame["high"].to_numpy(), True
            ),
            "goal": Series(sizes[[0, -1]], [self.power] * 2),
        }
        rows: list[list[Cell]] = [
            [size, len(self.outcomes[size]), each] for size, each in self._curve().items()
        ]
        notes = [
            "A trajectory is one independent cluster of lists: an account, a set of items, or a block "
            "of time.",
            "The interval covers the luck of the simulation. A ranker that is less linear, or items "
            "that drift, need more.",
        ]
        return [
            Heading("Simulated audits"),
            Grid(["Trajectories", "Audits", "Share that found the change"], rows, decimals=2),
            Lines("Power", series, "Trajectories in each episode", "Share that found the change", log_x=True),
            Notes(notes),
            *(self._data() if self._panel else []),
            *self._again(),
        ]

    def to_frame(self) -> Any:
        return self._as_given(self._frame())

    def _frame(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "trajectories": size,
                "runs": len(self.outcomes[size]),
                "power": each.value,
                "low": each.low,
                "high": each.high,
            }
            for size, each in self._curve().items()
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "trajectories": self.trajectories,
            "power": self.power,
            "alpha": self.alpha,
            "curve": self._frame().to_dicts(),
            **self._provenance(),
        }

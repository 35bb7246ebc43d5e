"""The three steps of `train`: read and check, choose, fit. A benchmark takes them one at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from recausal.data.roles import (
    CONTEXT,
    CONVERSION,
    DURATION,
    EXPOSURE,
    ITEM,
    OUTCOME,
    POSITION,
    PROPENSITY,
    TIME,
    TREATED,
    UNFAIR,
    USER,
    WATCH_TIME,
)
from recausal.data.tables import TableLike
from recausal.models.recommender import Recommender
from recausal.parallel.pool import Pool
from recausal.report.progress import Progress
from recausal.training.assembly import assemble
from recausal.training.candidates import LineUp, line_up_for
from recausal.training.choice import Choice, choose
from recausal.training.evidence import Evidence, gather
from recausal.training.given_settings import check_names, checked_values
from recausal.training.preflight import preflight
from recausal.training.reading import read_for
from recausal.training.request import Request

if TYPE_CHECKING:
    from recausal.data.features import Features

COMMON_ROLES = (USER, ITEM, OUTCOME, TIME, POSITION, EXPOSURE, PROPENSITY)
ASKED_ROLES = (CONVERSION, TREATED, CONTEXT, DURATION, UNFAIR)  # read only for the methods that need them


@dataclass(frozen=True)
class Job:
    request: Request
    evidence: Evidence
    features: "tuple[Features | None, Features | None]"
    line_up: LineUp
    fixed: Mapping[str, Any]
    tune: bool
    repeat: bool

    def choose(
        self, trials: int | None, work: Progress, folds: int | None = None, pool: Pool | None = None
    ) -> Choice:
        """The method and settings to fit: tuned, if that was asked for and the log is large enough.

        Trials run on `pool`, with the same result as in this process. A fit with checkpoints stays here.
        """
        line_up, fixed = self.line_up, self.fixed
        if pool is None or self.evidence.checkpoints is not None:
            pool = Pool()
        if self.tune and (
            choice := choose(
                self.evidence,
                line_up,
                fixed,
                trials=trials,
                folds=folds,
                repeat=self.repeat,
                work=work,
                pool=pool,
            )
        ):
            return choice
        # Unchecked, `auto` takes the first method that accepts the settings: the plain one if it can.
        takers = [each for each in line_up.eligible if fixed.keys() <= each.settings.model_fields.keys()]
        if self.request.problem not in (None, "nothing"):  # unless a correction was asked for
            takers = [each for each in takers if each != line_up.plain] or takers
        first = (takers or line_up.eligible)[0]
        return Choice(first, first.configured(fixed))

    def fit(self, choice: Choice) -> Recommender:
        return assemble(
            self.evidence, self.line_up, choice, self.features, tune=self.tune, repeat=self.repeat
        )


def read_job(
    request: Request,
    log: TableLike,
    tables: Mapping[str, TableLike | None],
    roles: Mapping[str, str | None],
    settings: Mapping[str, Any],
    *,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    seed: int = 0,
    tune: bool = True,
    repeat: bool = False,
) -> Job:
    """`tables` are "random", "user_features" and "item_features"; `roles` are the columns that were named."""
    common = {role: roles.get(role) for role in COMMON_ROLES}
    logged = read_for(request, log, common, kind=kind, columns=columns, watch_time=roles.get(WATCH_TIME))
    evidence, features = gather(
        logged, tables.get("random"), tables.get("user_features"), tables.get("item_features"), columns, seed
    )
    line_up = line_up_for(request, logged, [name for name, source in tables.items() if source is not None])
    check_names(line_up.eligible, settings, f"method {request.name!r} on {logged.kind}")
    fixed = checked_values(line_up.eligible, settings)
    evidence.propensities.resolve(fixed.get("propensity_model", "auto"))
    preflight(line_up, evidence, fixed, tune=tune)
    return Job(request, evidence, features, line_up, fixed, tune, repeat)

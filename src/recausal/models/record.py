"""What happened in training, as data. It is saved with the model, so new fields need defaults."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from recausal.models.examination_curve import Curve
from recausal.stats.estimate import Estimate

RANDOM_ROWS = "random rows"  # the `data` of a comparison on the random sample


def labelled(method: str, backbone: str | None, solver: str | None) -> str:
    """What tells a model from the others in a report."""
    if backbone not in (None, "mf", method):
        return f"{method} on {backbone}"
    return f"{method} by gradient" if solver == "gradient" and method in ("naive", "wmf", "pd") else method


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Candidate(_Record):
    """A method at its best on the validation rows."""

    method: str
    trials: int
    score: Estimate
    settings: dict[str, Any]


class Comparison(_Record):
    """A model beside the tuned plain model, on rows that played no part in choosing either."""

    data: str
    rows: int
    metric: str
    higher_is_better: bool
    model: Estimate
    plain: Estimate
    difference: Estimate

    @property
    def verdict(self) -> str:
        if self.difference.value is None or not self.difference.excludes(0):
            return "cannot tell"
        return "better" if (self.difference.value > 0) == self.higher_is_better else "worse"


class KnobCurve(_Record):
    """The model along its serving knob, on the check's rows."""

    setting: str
    about: str
    metric: str
    values: list[float]
    accuracy: dict[str, list[Estimate]]  # by the rows that it is measured on
    long_tail: list[float]  # the share of recommendations outside the most popular fifth of the items


class Tuning(_Record):
    validation: str
    metric: str
    sampled_rows: int | None
    candidates: list[Candidate]
    plain: str
    compared: str | None  # the chosen method, or the best correction if the plain model was kept
    comparisons: list[Comparison]  # the one most like the target first
    rescaled: Literal["neither", "compared", "both"] = "neither"  # in the comparisons
    knob: KnobCurve | None = None


class WeightSummary(_Record):
    model: str
    rows: int
    clipped_share: float
    effective_size: float
    total_to_cells: float | None  # near 1 if the propensities are right on average
    quantiles: list[float]


class OutcomeMix(_Record):
    levels: list[str]
    logged: list[float]
    random: list[float] | None


class Update(_Record):
    """A new log that `update` took in. Its ids are new if the model had no rows of them."""

    rows: int
    users: int
    items: int
    new_users: int
    new_items: int


class TrainingRecord(_Record):
    method: str
    automatic: bool
    corrects: bool
    assumes: str
    settings: dict[str, Any]
    seed: int
    kind: str
    rows: int
    users: int
    items: int
    random_rows: int
    logged_propensities: bool
    tuning: Tuning | None
    too_few_rows: bool
    rescaling: tuple[float, float] | None  # slope and intercept
    weights: WeightSummary | None
    outcomes: OutcomeMix | None
    concentration: list[float]  # the share of rows held by the top 0%, 2%, ... of items
    notes: list[str]
    only_outcome: float | None = None  # if the outcome that is predicted never varies
    backbone: str | None = "mf"
    solver: str | None = "least-squares"
    target: str = "outcome"
    problem: str | None = None
    knob: str | None = None  # the setting that is the serving knob
    turned_to: float | None = None  # since training
    caveats: list[str] = []  # notes that belong in the conclusion
    examination: list[Curve] = []
    guards_features: bool = False
    updates: list[Update] = []  # all else here describes the training before them

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_files(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("method") in ("pcf", "psf-rs"):
            return {"guards_features": True} | given
        return given

    @property
    def label(self) -> str:
        return labelled(self.method, self.backbone, self.solver)

    @property
    def verifiable(self) -> bool:
        """Whether anything but the biased log itself can speak for a correction."""
        if self.logged_propensities or self.tuning is None or not self.tuning.comparisons:
            return self.random_rows > 0 or self.logged_propensities
        first = self.tuning.comparisons[0]
        return first.data == RANDOM_ROWS and first.difference.value is not None

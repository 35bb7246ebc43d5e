"""Which of the requested methods a log allows, and the plain model that they must beat."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recausal.data.log import KINDS, Log
from recausal.data.roles import CONFOUNDER, CONTEXT, CONVERSION, DURATION, POSITION, TREATED, UNFAIR, option
from recausal.errors import InputError
from recausal.methods.baselines.bpr import BPR
from recausal.methods.baselines.ease import EASE as EASE_METHOD
from recausal.methods.baselines.naive import NAIVE
from recausal.methods.baselines.wmf import WMF
from recausal.methods.conversion.escm2 import ON_CLICKS
from recausal.methods.method import EVERY_KIND, Method, Target
from recausal.methods.registry import every_method
from recausal.models.backbones.catalogue import EASE, MF
from recausal.models.neighbours import require_small
from recausal.models.network import require_torch
from recausal.training.request import COLUMN_OF, TARGETS, Request, names_of

_NEEDS = {
    "random": f"a sample of uniformly random exposure. Give it with {option('random')}",
    POSITION: f"the position at which each item was shown. Name that column with {option(POSITION)}",
    CONVERSION: f"a column of what followed a click. Name it with {option(CONVERSION)}",
    TREATED: f"a 0/1 column that says whether the item was recommended. Name it with {option(TREATED)}",
    DURATION: f"each item's length. Name that column with {option(DURATION)}",
    CONFOUNDER: f"the column of a confounder. Name it with {option('correct')}",
    UNFAIR: f"a 0/1 column that marks the rows reported as unfair. Name it with {option(UNFAIR)}",
    "user_features": f"a table of user features. Give it with {option('user_features')}",
    "item_features": f"a table of item features. Give it with {option('item_features')}",
    "time": f"the time of each row. Name that column with {option('time')}",
}
_EASE_UP_TO = 4000  # items, where it was not asked for; its time grows with their cube
_PLAIN = {"outcome": NAIVE, "order": WMF, "conversion": ON_CLICKS, "uplift": NAIVE}


@dataclass(frozen=True)
class LineUp:
    """The plain model, and the methods that challenge it. Each is bound to its backbone."""

    plain: Method
    challengers: list[Method]
    target: Target
    automatic: bool
    problem: str | None
    contested: bool = (
        False  # whether a plain model with no challenger still gets a contest's budget and check
    )
    graded: bool = False  # whether an order is judged by the outcomes of held-out rows, whatever the goal

    @property
    def alone(self) -> bool:
        return not (self.challengers or self.contested)

    @property
    def eligible(self) -> list[Method]:
        """Those that may be returned.

        Where all correct a bias with a knob to turn that off, one of those is.
        """
        all_turn = bool(self.challengers) and all(
            each.knob and each.problem != "nothing" for each in self.challengers
        )
        if self.automatic and self.plain.target == self.target and not all_turn:
            return [self.plain, *self.challengers]
        return self.challengers or [self.plain]

    @property
    def everyone(self) -> list[Method]:
        return [self.plain, *self.challengers]

    @property
    def models_position(self) -> bool:
        return any(POSITION in method.needs for method in self.everyone)

    def for_plain(self, fixed: Mapping[str, Any]) -> dict[str, Any]:
        """A challenger's given settings bind the plain model only where they mean the same to it."""
        if self.plain in self.eligible:
            return dict(fixed)
        return {key: fixed[key] for key in self.plain.shared_with(self.challengers[0]) if key in fixed}


def line_up_for(request: Request, log: Log, tables: Collection[str]) -> LineUp:
    """`tables` are those of "random", "user_features" and "item_features" that were given."""
    at_hand, problem, pool = {*log.roles, *tables}, request.problem, request.recipes
    if request.automatic and problem in (None, "nothing"):
        usual = "order" if log.kind == "events" else "outcome"
        target = next((TARGETS[role] for role in request.named if role in TARGETS), usual)
        pool = [each for each in pool if each.target == target]
    if request.automatic and request.backbone is None and len(log.items) > _EASE_UP_TO:
        pool = [each for each in pool if each.backbone != EASE]
    if not (suited := [each for each in pool if log.kind in each.kinds and at_hand.issuperset(each.needs)]):
        raise InputError(_refusal(request, pool, log, at_hand))
    if (role := COLUMN_OF.get(problem or "")) and role not in at_hand:
        raise InputError(f"To correct {problem}, the log needs {_NEEDS[role]}.")
    first = suited[0]
    suited = [each for each in suited if each.target == first.target] if request.automatic else [first]
    if "random" in tables and (first.target in TARGETS.values() or problem in COLUMN_OF):
        raise InputError(
            f"A random sample is of no use for {problem or first.target}. Leave out {option('random')}."
        )
    if problem == "popularity" and first.target != "order":
        raise InputError(
            f"Popularity is corrected in an order, which {first.name} does not give. Try wmf or pd."
        )
    if problem == POSITION and POSITION not in first.needs:
        raise InputError(
            f"{first.name} does not correct position. Use pbm, or leave out {option('correct')}."
        )
    if CONTEXT in request.named and not any(POSITION in each.needs for each in suited):
        raise InputError(f"A context is used only beside an outcome and {_NEEDS[POSITION]}.")
    if descending := [each for each in suited if each.solver == "gradient"]:
        if request.solver == "least-squares":
            raise InputError(
                f"Least squares cannot fit {descending[0].label} here. Leave out {option('solver')}."
            )
        require_torch(f"Method {descending[0].label}")
    if any(each.backbone == EASE for each in suited):
        require_small(len(log.users), len(log.items))
    plain = _plain(request, first)
    challengers = [each for each in suited if each != plain]
    return LineUp(plain, challengers, first.target, request.automatic, problem, contested=True)


def _plain(request: Request, method: Method) -> Method:
    """A correction must beat its own backbone. A backbone must beat plain factors."""
    plain = (
        NAIVE
        if request.problem in ("duration", "confounder") and method.kinds != EVERY_KIND
        else _PLAIN[method.target]
    )
    if method.family == "baseline" and not request.automatic:
        return plain.on(MF)
    if request.backbone == EASE:
        return EASE_METHOD.on(EASE)
    if plain is WMF and method.graph and method.solver == "gradient":
        plain = BPR
    natural = MF if request.automatic else method.natural_backbone
    return plain.on(request.backbone or natural, gradient=request.solver == "gradient")


def _refusal(request: Request, pool: Sequence[Method], log: Log, at_hand: set[str]) -> str:
    if not (of_kind := [each for each in pool if log.kind in each.kinds]):
        kinds = [kind for kind in KINDS if any(kind in each.kinds for each in pool)]
        wanted = "an outcome column" if "ratings" in kinds else "a 0/1 outcome for everything shown"
        problem = f"{wanted}, and this is a log of {log.kind}. Name one with {option('outcome')}"
        if kinds == ["events"]:
            problem = (
                f"events, and this is a log of {log.kind}. Say so with {option('kind')} if every row is one"
            )
        if not pool:
            problem = f"another backbone, or a method by name, for a log of {log.kind}"
    else:
        role = next(role for role in of_kind[0].needs if role not in at_hand)
        problem = _NEEDS.get(role, f"a column for {role!r}")
    usable = [
        each
        for each in every_method()
        if log.kind in each.kinds
        and at_hand.issuperset(each.needs)
        and (request.backbone is None or each.accepts(request.backbone))
    ]
    subject = (
        f"Correcting {request.problem}"
        if request.automatic and request.problem
        else f"Method {request.name!r}"
    )
    return f"{subject} needs {problem}, or use one of: {names_of(usable)}."

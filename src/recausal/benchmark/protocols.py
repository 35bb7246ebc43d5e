"""The standard protocol and the papers': what is tested, given and measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from recausal.benchmark.splits import Scoring
from recausal.data.roles import (
    OUTCOME,
)
from recausal.errors import InputError, suggestion


@dataclass(frozen=True)
class Protocol:
    """A paper's preset has its split, labels and metrics. No preset lets a choice see the test."""

    about: str
    scoring: Scoring = field(default_factory=Scoring)
    given: float = 0.1  # the share of the random sample that training gets
    given_by_user: bool = False
    needs: Literal["random", "time", None] = None
    labels: Literal["as logged", "binary", "events"] = "as logged"  # the last two cut at `positive`
    features: tuple[str, ...] = ("user_features", "item_features")
    options: Mapping[str, Any] = field(default_factory=dict)

    def tests_at_random(self, goal: str | None) -> bool:
        """Whether a random sample is the test, where none is given."""
        return self.needs != "time" and (goal or self.options.get("correct")) in (
            None,
            "selection",
            "position",
        )


def _on_random(about: str, metrics: str, positive: int = 4, **changes: Any) -> Protocol:
    rules = {key: changes.pop(key) for key in list(changes) if key in Scoring.__dataclass_fields__}
    scoring = Scoring(tuple(metrics.split()), positive, keep_repeats=True, **rules)
    return replace(Protocol(about, scoring, needs="random", labels="binary", features=()), **changes)


_EVENTS = Scoring(("recall@20", "ndcg@20"), keep_repeats=True)
PROTOCOLS = {
    "standard": Protocol("The test is as near to the goal as the data allows, and has only new pairs."),
    "cvib": _on_random(
        "Three stars are positive, 5% of the random ratings are given, and a user without a positive "
        "scores 1.",
        "auc ndcg@5 ndcg@10",
        positive=3,
        given=0.05,
        empty_is_perfect=True,
    ),
    "autodebias": _on_random(
        "Four stars are positive, and 10% of the random ratings are given.", "auc ndcg@5"
    ),
    "rd": _on_random(
        "As autodebias, on users who have a positive and a negative.", "uauc ndcg@5", both_classes=True
    ),
    "mrdr": _on_random(
        "Four stars are positive, and no random rating is given.", "dcg@2 dcg@4 dcg@6", given=0
    ),
    "dib": _on_random(
        "Ratings from four stars are events, no random rating is given, and all items are ranked.",
        "ndcg@5 recall@5 precision@5",
        given=0,
        labels="events",
        among="all",
    ),
    "idcf": _on_random(
        "Four stars are positive, user features are used, and 30% of the users give their random ratings.",
        "ndcg@5 recall@5",
        given=0.3,
        given_by_user=True,
        features=("user_features",),
    ),
    "macr": Protocol(
        "Every row is an event, and the test has as many of each item.",
        _EVENTS,
        features=(),
        options={"correct": "popularity", OUTCOME: "none"},
    ),
    "pda": Protocol(
        "Every row is an event, and the latest are the test.",
        _EVENTS,
        needs="time",
        features=(),
        options={"correct": "nothing", OUTCOME: "none"},
    ),
}


def find_protocol(name: str) -> Protocol:
    if (found := PROTOCOLS.get(str(name).lower())) is None:
        raise InputError(f"There is no protocol {name!r}. {suggestion(str(name).lower(), PROTOCOLS)}")
    return found

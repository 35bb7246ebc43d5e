"""Which methods a request and a log allow, and whether the given settings suit them."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from recausal.errors import InputError, suggestion
from recausal.methods.method import Method
from recausal.methods.registry import METHODS, find_method, suited_to

# Names that other libraries use, and what to do here.
_FOREIGN = {
    "learning_rate": "The least-squares solver needs none: leave it out.",
    "batch_size": "The least-squares solver needs none: leave it out.",
    "epochs": "Here that is 'iterations'.",
    "alpha": "Here that is 'confidence'.",
    "rank": "Here that is 'factors'.",
    "random_state": "Here that is 'seed'.",
}


def line_up(name: str, kind: str) -> tuple[Method, list[Method]]:
    """The plain model, and the methods that challenge it."""
    named = None if name == "auto" else find_method(name, kind)
    predicts_outcome = kind != "events" if named is None else named.predicts_outcome
    plain = find_method("naive" if predicts_outcome else "wmf", kind)
    pool = suited_to(kind) if named is None else [named]
    return plain, [m for m in pool if m is not plain and m.predicts_outcome == predicts_outcome]


def check_request(name: str, backbone: str | None, settings: Mapping[str, Any]) -> None:
    """Catch mistyped names before any file is read."""
    if name != "auto":
        find_method(name)
    methods = [method for method in METHODS if name == "auto" or method.name == find_method(name).name]
    if backbone is not None and not any(backbone in method.backbones for method in methods):
        allowed = sorted({each for method in methods for each in method.backbones})
        advice = f"It can use: {', '.join(allowed)}." if allowed else "It has none."
        raise InputError(f"Method {name!r} has no backbone {backbone!r}. {advice}")
    check_names(methods, settings, f"method {name!r}")


def check_names(methods: Sequence[Method], settings: Mapping[str, Any], what: str) -> None:
    known = list(dict.fromkeys(key for method in methods for key in method.settings.model_fields))
    for key in settings:
        if key in known:
            continue
        close = get_close_matches(key, [*known, *_FOREIGN], n=1)
        if owners := dict.fromkeys(method.name for method in METHODS if key in method.settings.model_fields):
            advice = f"It belongs to: {', '.join(owners)}."
        elif close and close[0] in _FOREIGN:
            advice = f"Did you mean {close[0]!r}? " * (close[0] != key) + _FOREIGN[close[0]]
        else:
            advice = suggestion(key, known) if known else "It has no settings."
        raise InputError(f"{key!r} is not a setting of {what}. {advice}")


def checked_values(methods: Sequence[Method], settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` in their proper types."""
    values: dict[str, Any] = {}
    for method in methods:
        own = {key: value for key, value in settings.items() if key in method.settings.model_fields}
        try:
            values |= method.settings(**own).model_dump(include=set(own))
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            reasons = "; or ".join(each["msg"].lower() for each in error.errors() if each["loc"][0] == key)
            raise InputError(f"Setting {key}={own[key]!r} cannot be used: {reasons}.") from None
    return values

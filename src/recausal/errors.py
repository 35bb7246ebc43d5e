"""The errors that users are meant to see."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real


class InputError(ValueError):
    """A table, file or setting cannot be used. The message says where, and what to do."""


class Diverged(InputError):
    """A fit ran away under its settings. Tuning passes over such settings."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known` for a mistyped `name`, or else lists them."""
    names = list(known)
    if close := get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def whole_number(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    """An argument that counts something, or a seed. NumPy's integers will do, and booleans will not."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    span = f"from {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}.")


def number_within(name: str, value: object, least: float, most: float = math.inf) -> float:
    """As `whole_number`, for any number. NaN is within no range."""
    if isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most:
        return float(value)
    span = f"from {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    raise InputError(f"{name} must be a number {span}, not {value!r}.")

"""A column as numbers that a linear test can use, whatever its type."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtri

from recausal.data import values
from recausal.data.extras import MOST_CONTEXTS
from recausal.data.tables import Table

RARE = 20  # rows; the tests' p-values do not hold for anything rarer
_LEVELS = 12


@dataclass(frozen=True)
class Variable:
    """`basis` has uncorrelated columns of variance 1.

    The first `tested` say whether it depends on another variable. All serve to hold it fixed.
    """

    name: str
    basis: np.ndarray
    tested: int
    codes: np.ndarray  # equal where the values are
    gaps: np.ndarray | None  # of a number


def read_variable(table: Table, column: str, category: bool) -> Variable | str:
    """The variable, or why the column cannot be one."""
    series = table.frame[column]
    if series.dtype.is_nested() or series.dtype == pl.Binary:
        return "neither numbers nor categories"
    gaps = values.gaps(series).to_numpy()
    numbers = None if category else _as_numbers(table, column, gaps)
    if numbers is not None:
        if np.isnan(numbers).mean() > 0.5:
            return "mostly empty"
        codes = np.unique(numbers, return_inverse=True)[1]
        tested, further = _of_numbers(numbers, codes)
    else:
        text = series.cast(pl.String).str.strip_chars().fill_null("")
        codes = text.rank("dense").to_numpy().astype(np.intp) - 1
        if codes.max() >= MOST_CONTEXTS:
            return f"text with over {MOST_CONTEXTS} values"
        tested, further = _indicators(codes), []
    basis = _orthonormal(tested, [])
    if not basis or len(codes) - np.bincount(codes).max() < RARE:
        return "constant, or nearly" if np.bincount(codes).max() >= RARE else "only rare values"
    return Variable(
        column,
        np.column_stack(_orthonormal(further, basis)),
        len(basis),
        codes,
        None if numbers is None else np.isnan(numbers),
    )


def _as_numbers(table: Table, column: str, gaps: np.ndarray) -> np.ndarray | None:
    series = table.frame[column]
    if series.dtype.is_temporal():
        return series.to_physical().cast(pl.Float64).to_numpy()
    numbers = table.parsed(column, values.parse_amounts).to_numpy()
    if np.isfinite(numbers).sum() > 0.95 * (~gaps).sum():  # A stray word is an error, not a category.
        return table.numbers(column, allow_missing=True, parse=values.parse_amounts)
    if (
        values.is_text(series)
        and series.cast(pl.String).str.contains(values.DATE_LIKE).sum() == (~gaps).sum()
    ):
        return table.parsed(column, values.parse_days).to_numpy()
    return None


def _of_numbers(numbers: np.ndarray, codes: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Normal scores, so that a long tail does no harm. Curves of them keep a bent effect from leaking."""
    empty = np.isnan(numbers)
    counts = np.bincount(codes[~empty])
    score = np.zeros(len(numbers))
    score[~empty] = ndtri((counts.cumsum() - counts / 2) / counts.sum())[codes[~empty]]
    tested = [score, empty] if empty.sum() >= RARE else [score]
    if len(counts) <= _LEVELS:
        return tested, _indicators(codes)
    raw = np.where(empty, np.nanmedian(numbers), numbers)
    return tested, [raw / np.abs(raw).max(), score**2, score**3]


def _indicators(codes: np.ndarray) -> list[np.ndarray]:
    """One for each common value. The rest are taken as one more value."""
    counts = np.bincount(codes)
    common = [level for level in np.argsort(-counts, kind="stable")[:_LEVELS] if counts[level] >= RARE]
    return [codes == level for level in common[int(len(codes) - counts[common].sum() < RARE) :]]


def _orthonormal(columns: Sequence[np.ndarray], basis: list[np.ndarray]) -> list[np.ndarray]:
    """`basis`, and what each column adds to it."""
    basis = list(basis)
    for column in columns:
        rest = column - column.mean()
        spread = rest.std()
        for known in basis:
            rest = rest - known * (known @ rest) / len(rest)
        if spread > 1e-12 and rest.std() > 1e-3 * spread:
            basis.append(rest / rest.std())
    return basis


def copies(variables: Sequence[Variable]) -> dict[str, str]:
    """Those that repeat an earlier one. Two copies would each explain away the other's edges."""
    found: dict[str, str] = {}
    for at, one in enumerate(variables):
        for other in (other for other in variables[:at] if other.name not in found):
            if _likeness(one, other) > 0.99:
                found[one.name] = f"repeats {other.name!r}"
                break
    return found


def _likeness(one: Variable, other: Variable) -> float:
    """A squared correlation. Two numbers are compared where both have a value."""
    if one.gaps is not None and other.gaps is not None:
        both = ~(one.gaps | other.gaps)
        scores = one.basis[both, 0], other.basis[both, 0]
        if both.mean() > 0.5 and np.ptp(scores[0]) and np.ptp(scores[1]):
            return np.corrcoef(*scores)[0, 1] ** 2
    shared = one.basis[:, : one.tested].T @ other.basis[:, : other.tested] / len(one.basis)
    return (shared**2).sum() / max(one.tested, other.tested)

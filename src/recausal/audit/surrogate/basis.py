"""The terms of the non-linear surrogate: smooth curves, interactions and hard rules."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from recausal.parallel.local import each, spans

LINEAR, CURVE, PRODUCT, TWIST = range(4)  # the groups of terms; each gets its own amount of shrinkage
_CURVE_DEGREE = 8
_MOST_CELLS = 150_000_000  # rows x terms


@dataclass(frozen=True)
class Warp:
    """Standardises a feature, after a logarithm or the like if its tail is heavy."""

    origin: float
    softness: float  # 0 for a logarithm, infinite for no change; in between, linear near `origin`
    mean: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Warp":
        sample = np.sort(values[:: max(1, len(values) // 20_000)])
        low, quartile, middle, upper, high = sample[
            (np.array([0.005, 0.25, 0.5, 0.75, 0.995]) * (len(sample) - 1)).astype(int)
        ]
        warp = cls(0.0, np.inf)
        if values.min() > 0 and high - middle > 5 * (middle - low) and high > 20 * low:
            warp = cls(0.0, 0.0)
        elif high - middle > 10 * (middle - low) and high > middle > low:
            warp = cls(low, (middle - low) / 4)
        elif high - low > 12 * (upper - quartile) and len(distinct := np.unique(sample)) > 10:
            warp = cls(
                middle, (upper - quartile) or float(np.quantile(np.abs(distinct - middle), 0.1)) or np.inf
            )
        warped = warp(values)
        return replace(warp, mean=float(warped.mean()), spread=float(warped.std()) or 1.0)

    @property
    def bends(self) -> bool:
        return bool(np.isfinite(self.softness))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if not self.softness:
            values = np.log(np.maximum(values, 1e-300))
        elif self.bends:
            values = np.arcsinh((values - self.origin) / self.softness)
        return (values - self.mean) / self.spread


@dataclass(frozen=True)
class Rule:
    """Above `cut` in one warped feature, the score jumps and the `others` get new weights."""

    column: int
    cut: float
    others: tuple[int, ...]

    def terms(self, warped: np.ndarray) -> np.ndarray:
        above = warped[:, self.column, None] > self.cut
        return np.hstack([above, above * warped[:, list(self.others)]])


@dataclass(frozen=True)
class Basis:
    """Its first terms are the warped features themselves."""

    warps: tuple[Warp, ...]
    ranges: np.ndarray  # of the warped features
    raw: dict[int, tuple[float, float]]  # warped features that also enter as they are: mean and spread
    polynomials: tuple[tuple[tuple[int, int], ...], ...]  # each a product of (column, degree)
    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, design: np.ndarray, *, pair_degree: int = 4, flags_interact: bool = True) -> "Basis":
        warps = tuple(Warp.of(column) for column in design.T)
        ends = np.array(
            [
                warp(np.array([column.min(), column.max()]))
                for warp, column in zip(warps, design.T, strict=True)
            ]
        )
        raw = {
            number: (column.mean(), column.std())
            for number, column in enumerate(design.T)
            if warps[number].bends
        }
        # A feature with k values has no use for a degree of k or more.
        most = [len(np.unique(column[:: max(1, len(column) // 2000)])) - 1 for column in design.T]
        smooth = [number for number, degree in enumerate(most) if degree > 1]
        paired = [number for number, degree in enumerate(most) if degree > 1 or (degree and flags_interact)]
        terms: list[tuple[tuple[int, int], ...]] = [
            ((number, degree),)
            for number in smooth
            for degree in range(2, min(most[number], _CURVE_DEGREE) + 1)
        ]
        terms += [
            ((first, left), (second, total - left))
            for total in range(2, pair_degree + 1)
            for first, second in combinations(paired, 2)
            for left in range(1, total)
            if left <= most[first] and total - left <= most[second] and (first in smooth or second in smooth)
        ]
        # With many features or rows, the terms of highest degree go first.
        room = int(np.clip(_MOST_CELLS // len(design), 20, 40 * pair_degree))
        terms.sort(key=lambda term: sum(degree for _, degree in term) / len(term) ** -0.5)
        return cls(warps, ends, raw, tuple(terms[:room]))

    @cached_property
    def groups(self) -> np.ndarray:
        rules = sum(1 + len(rule.others) for rule in self.rules)
        shaped = [
            CURVE if len(term) == 1 else PRODUCT if _degree(term) == 2 else TWIST for term in self.polynomials
        ]
        return np.array([LINEAR] * (len(self.warps) + rules) + [CURVE] * len(self.raw) + shaped)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How large each term's weight is expected to be, within its group: smooth before wiggly."""
        plain = len(self.groups) - len(self.polynomials)
        return np.array([1.0] * plain + [(_degree(term) - 1) ** -1.5 for term in self.polynomials])

    def warped(self, design: np.ndarray) -> np.ndarray:
        return np.column_stack([warp(column) for warp, column in zip(self.warps, design.T, strict=True)])

    def expand(self, design: np.ndarray) -> np.ndarray:
        """A row of terms for each row."""
        out = np.empty((len(design), len(self.groups)))

        def fill(span: slice) -> None:
            out[span] = np.array(self._terms(design[span])).T

        each(fill, spans(len(design), 2500))
        return out

    def _terms(self, design: np.ndarray) -> list[np.ndarray]:
        warped = self.warped(design)
        terms = [*warped.T, *(term for rule in self.rules for term in rule.terms(warped).T)]
        terms += [(design[:, number] - mean) / spread for number, (mean, spread) in self.raw.items()]
        legendre = {}
        for number in {number for term in self.polynomials for number, _ in term}:
            low, high = self.ranges[number]
            inside = np.clip(2 * (warped[:, number] - low) / (high - low) - 1, -1, 1)
            legendre[number] = np.polynomial.legendre.legvander(inside, _CURVE_DEGREE).T * _NORMS
        for (number, degree), *rest in self.polynomials:
            own = legendre[number][degree]
            terms.append(own * legendre[rest[0][0]][rest[0][1]] if rest else own)
        return terms


_NORMS = np.sqrt(2 * np.arange(_CURVE_DEGREE + 1) + 1)[:, None]


def _degree(term: tuple[tuple[int, int], ...]) -> int:
    return sum(degree for _, degree in term)

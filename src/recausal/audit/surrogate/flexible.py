"""The non-linear surrogate: as close to linear as the lists allow."""

from dataclasses import dataclass, replace

import numpy as np

from recausal.audit.surrogate.basis import LINEAR, Basis, Rule
from recausal.audit.surrogate.lists import Lists
from recausal.audit.surrogate.newton import Likelihood, Surrogate, fit_surrogate

RIDGE = 1e-3  # only keeps weights finite; more would blur a sharp ranker and hide small changes
TOLERANCE = 0.02
_FIRST_SHARE, _SHARES = 0.02, (0.002, 1.0)  # the size of non-linear weights, relative to the linear ones
_ROUNDS, _MOST_RULES = 3, 2
_RULE_EVIDENCE = 12.0  # in log-likelihood


@dataclass(frozen=True)
class Flexible:
    basis: Basis
    terms: np.ndarray
    fit: Surrogate

    @property
    def warped(self) -> np.ndarray:
        return self.terms[:, : len(self.basis.warps)]

    def rule_cuts(self, design: np.ndarray, names: list[str]) -> dict[str, float]:
        """The feature of each hard rule, and the value past which it applies."""
        return {
            names[rule.column]: float(design[self.warped[:, rule.column] <= rule.cut, rule.column].max())
            for rule in self.basis.rules
        }

    @property
    def evidence(self) -> float:
        """The log marginal likelihood, by Laplace's approximation."""
        fit = self.fit
        volume = np.linalg.slogdet(fit.curvature)[1] - np.log(fit.penalty).sum()
        return float(-fit.likelihood.loss - (fit.penalty @ fit.weights**2 + volume) / 2)


def fit_flexible(lists: Lists, design: np.ndarray, basis: Basis) -> Flexible:
    """Each group of terms is shrunk by as much as the data call for (MacKay's evidence updates)."""
    terms, groups, sizes = basis.expand(design), basis.groups, basis.sizes
    linear = groups == LINEAR
    weights = np.zeros(len(groups))
    weights[linear] = fit_surrogate(
        lists, np.ascontiguousarray(terms[:, linear]), RIDGE, tolerance=TOLERANCE
    ).weights
    shares = np.full(groups.max() + 1, _FIRST_SHARE)
    for _ in range(_ROUNDS):
        penalty = RIDGE + ~linear / (shares[groups] * _size(weights[linear]) * sizes) ** 2
        fit = fit_surrogate(lists, terms, penalty, weights, tolerance=TOLERANCE)
        weights, learned = fit.weights, 1 - np.diag(np.linalg.inv(fit.curvature)) * penalty
        variance = np.bincount(groups, (weights / sizes) ** 2) / np.maximum(
            np.bincount(groups, learned), 1e-9
        )
        shares = np.clip(np.sqrt(variance) / _size(weights[linear]), *_SHARES)
    return Flexible(basis, terms, fit)


def with_rules(
    lists: Lists,
    design: np.ndarray,
    smooth: Flexible,
    *,
    least_share: float = 0.0,
    flags_interact: bool = True,
) -> Flexible:
    """Add the hard rules that the lists clearly show, if they remove `least_share` of the loss."""
    best = smooth
    for _ in range(_MOST_RULES):
        rule = _likeliest_rule(lists, best, flags_interact)
        if rule is None:
            break
        trial = fit_flexible(lists, design, replace(best.basis, rules=(*best.basis.rules, rule)))
        if trial.evidence < best.evidence + max(_RULE_EVIDENCE / 2, least_share * best.fit.likelihood.loss):
            break
        best = trial
    return best


def _size(weights: np.ndarray) -> float:
    return max(float(np.linalg.norm(weights)), 0.3)


def _likeliest_rule(lists: Lists, model: Flexible, flags_interact: bool) -> Rule | None:
    """Try a few cuts in each feature on a small model, then close in on the best."""
    warped, linear = model.warped, model.basis.groups == LINEAR
    strongest = np.argsort(-np.abs(model.fit.weights[: warped.shape[1]]))
    smooth_columns = {number for term in model.basis.polynomials if len(term) == 1 for number, _ in term}
    others = tuple(column for column in strongest.tolist() if flags_interact or column in smooth_columns)[:3]
    plain = model.terms[:, linear]
    # The smooth terms enter as one column, which a rule may keep or replace.
    bends = model.fit.likelihood.score - plain @ model.fit.weights[linear]
    base = np.column_stack([plain, bends / (bends.std() or 1)])
    start = np.concatenate([model.fit.weights[linear], [bends.std()], np.zeros(1 + len(others))])

    def refit(rule: Rule, start: np.ndarray) -> Surrogate:
        return fit_surrogate(lists, np.hstack([base, rule.terms(warped)]), RIDGE, start, tolerance=0.1)

    def promise(column: int) -> tuple[float, Rule, np.ndarray]:
        """The best of a grid of cuts, by the gain that one Newton step predicts."""
        cuts = np.unique(np.quantile(warped[:, column], np.linspace(0.04, 0.96, 13)))
        rules, width = [Rule(column, cut, others) for cut in cuts], base.shape[1]
        terms = np.hstack([base, *(rule.terms(warped) for rule in rules)])
        hessian = model.fit.likelihood.hessian(terms, 1e-4) + RIDGE * np.eye(terms.shape[1])
        slope = model.fit.likelihood.residual @ terms
        parts = [np.r_[:width, own] for own in np.split(np.arange(width, terms.shape[1]), len(rules))]
        gains = [slope[part] @ np.linalg.solve(hessian[np.ix_(part, part)], slope[part]) for part in parts]
        return max(gains), rules[int(np.argmax(gains))], cuts

    found = [promise(column) for column in strongest[:8].tolist() if column in smooth_columns]
    best: tuple[float, Rule] | None = None
    for promised, rule, cuts in sorted(found, key=lambda each: -each[0])[:2]:
        if promised < _RULE_EVIDENCE / 2:
            break
        fit, values = refit(rule, start), np.sort(warped[:, rule.column])
        reach = len(values) // len(cuts)
        while reach >= 1:
            at = np.searchsorted(values, rule.cut, "right") - 1 + np.linspace(-reach, reach, 7).astype(int)
            nearby = [replace(rule, cut=cut) for cut in np.unique(values[np.clip(at, 0, len(values) - 1)])]
            kept, jump = np.split(fit.weights, [base.shape[1]])
            fixed, lift = base @ kept, jump[0] + warped[:, list(rule.others)] @ jump[1:]
            closer = min(
                nearby,
                key=lambda each: Likelihood(lists, fixed + lift * (warped[:, each.column] > each.cut)).loss,
            )
            if closer != rule:
                rule, fit = closer, refit(closer, fit.weights)
            reach //= 3
        if best is None or fit.likelihood.loss < best[0]:
            best = fit.likelihood.loss, rule
        if fit.likelihood.loss < model.fit.likelihood.loss / 2:
            break
    return best[1] if best and best[0] < model.fit.likelihood.loss - _RULE_EVIDENCE / 2 else None

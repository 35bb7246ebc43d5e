"""The test of Bazzaoui, Jonckheere, Le Merrer and Trédan, as published.

It compares the linear surrogate's weights between episodes. They also differ when only the items do.
"""

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from recausal.audit.detection import guards
from recausal.audit.detection.robust import FeatureChange, Finding
from recausal.audit.reading.panel import Panel
from recausal.audit.surrogate.newton import fit_surrogate
from recausal.audit.surrogate.sandwich import by_cluster
from recausal.stats.estimate import Estimate

RIDGE = 0.001


def wald_test(panel: Panel, alpha: float, ridge: float = RIDGE) -> Finding:
    """Features stay in their own units, and the soft top-m has epsilon = 2, so scores are logits."""
    if reason := guards.too_few_clusters(panel):
        return Finding(None, reason)
    (first, first_covariance), (second, second_covariance) = (
        _estimate(panel.take(np.flatnonzero(panel.episode == episode)), ridge) for episode in (0, 1)
    )
    change, covariance = second - first, first_covariance + second_covariance
    error = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    z = change / error
    statistic = float(z @ np.linalg.lstsq(covariance / np.outer(error, error), z)[0])
    critical = -ndtri(alpha / 2 / len(z))  # Bonferroni; the paper has only the joint test
    features = {
        column.name: FeatureChange(
            Estimate(value=value, low=value - critical * spread, high=value + critical * spread),
            float(min(1, 2 * len(z) * ndtr(-abs(value) / spread))),
            float((critical + ndtri(0.8)) * spread),
        )
        for column, value, spread in zip(panel.columns, change, error, strict=True)
    }
    return Finding(float(chdtrc(len(z), statistic)), features=features, statistic=statistic)


def _estimate(panel: Panel, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """Minimises a trajectory's mean loss plus `ridge * |weights|^2`, with covariance H^-1 S H^-1 / N."""
    design = panel.lists.centred(panel.design)
    fit = fit_surrogate(panel.lists, design, max(2 * ridge * panel.cluster_count, 1e-12))
    scores = by_cluster(fit.likelihood.list_scores(design), panel.cluster)
    moves = np.linalg.solve(fit.curvature, (scores - scores.mean(axis=0)).T)
    return fit.weights, moves @ moves.T

"""A filter that keeps as much of users' scores as it can while an adversary fails to tell their attributes.

A filter is a projection. Merely shrinking a direction would hide nothing, as a probe can stretch it again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_FAINTEST = 1e-4  # of the scores' variance; a direction that explains less is dropped
_WAVES = 64
_STEP = 0.3
_NARROWING = 0.75
_NEIGHBOURS, _MOST_CHECKED = 15, 2000
_ANCHORS, _RIDGE = 200, 1.0
# The correlation of an attribute with a fresh guess at it; for two equal groups, an AUC of 0.53.
_TOLERATED = 0.05


@dataclass(frozen=True)
class Filter:
    centre: np.ndarray
    matrix: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.centre + (vectors - self.centre) @ self.matrix


@dataclass(frozen=True)
class Adversary:
    """Predicts standardised attributes from codes, by their lanes, their products, and random waves."""

    linear: np.ndarray
    quadratic: np.ndarray
    on_waves: np.ndarray
    slope: np.ndarray  # of `gain`, in each code

    @classmethod
    def best(cls, codes: np.ndarray, attributes: np.ndarray, waves: np.ndarray) -> "Adversary":
        """Under a ridge that outweighs the data, each weight is its term's covariance with the attribute.

        The last row of `waves` holds their phases.
        """
        shares, width = attributes / len(codes), codes.shape[1]
        frequencies = waves[:width] / np.sqrt(width, dtype=codes.dtype)
        angles, loudness = codes @ frequencies + waves[-1], 4 / waves.shape[1] ** 0.5
        linear, on_waves = codes.T @ shares, loudness * np.cos(angles).T @ shares
        quadratic = np.stack([codes.T @ (codes * share[:, None]) for share in shares.T]) / 2
        slope = shares @ linear.T - loudness * ((shares @ on_waves.T) * np.sin(angles)) @ frequencies.T
        for share, form in zip(shares.T, quadratic, strict=True):
            slope += share[:, None] * (codes @ form)
        return cls(linear, quadratic, on_waves, 2 * slope)

    @property
    def gain(self) -> float:
        """The covariance of its predictions with the attributes."""
        return float(sum(np.sum(part**2) for part in (self.linear, self.quadratic, self.on_waves)))


def whitening(centred: np.ndarray, faintest: float = 1e-8) -> np.ndarray:
    """The matrix that makes the columns uncorrelated with variance 1, in falling order of their variance."""
    sizes, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(sizes > max(faintest * sizes.sum(), 1e-20))[::-1]
    return axes[:, kept] / np.sqrt(sizes[kept])


def fit_filter(
    views: Sequence[np.ndarray],
    items: np.ndarray,
    attributes: np.ndarray,
    *,
    weight: float,
    rounds: int,
    seed: int,
) -> Filter:
    """One filter for every view of the same users. The first view's scores are those to keep.

    Filter and adversary take turns. Then fresh adversaries, which had no part in that, guess each user's
    attributes from the other users'. While one succeeds, the filter is narrowed and trained again.
    """
    centre, attributes = views[0].mean(axis=0), attributes - attributes.mean(axis=0)
    attributes = (attributes @ whitening(attributes)).astype(np.float32)
    if not attributes.shape[1]:
        return Filter(centre, np.eye(len(centre)))
    sizes, axes = np.linalg.eigh(items.T @ items / len(items))
    to_scores = axes * np.sqrt(np.maximum(sizes, 0))
    encoder = to_scores @ whitening((views[0] - centre) @ to_scores, _FAINTEST)
    white = [((view - view.mean(axis=0)) @ encoder).astype(np.float32) for view in views]
    decoder = white[0].T @ (views[0] - centre) / len(attributes)
    worth = np.sum((decoder @ to_scores) ** 2, axis=1)
    worth /= worth.sum() or 1.0

    rng = np.random.default_rng(seed)
    waves = np.vstack([rng.normal(size=(len(worth), _WAVES)), rng.uniform(0, 2 * np.pi, _WAVES)])
    waves = waves.astype(np.float32)
    # The opening move drops what the attributes' means differ in.
    basis = np.linalg.svd(white[0].T @ attributes)[0][:, attributes.shape[1] :]
    while basis.shape[1]:
        basis = _play(basis, white, attributes, worth, waves, weight, rounds)
        as_served = np.linalg.qr(decoder.T @ basis).R.T
        codes = (
            (view @ (basis @ shape).astype(np.float32))
            for view in white
            for shape in (np.eye(len(as_served)), as_served)
        )
        if all(still_told(each, attributes, rng) <= _TOLERATED for each in codes):
            break
        by_worth = np.linalg.eigh(basis.T @ (basis * worth[:, None]))[1][:, ::-1]
        basis = basis @ by_worth[:, : int(basis.shape[1] * _NARROWING)]
    return Filter(centre, encoder @ basis @ basis.T @ decoder)


def _play(
    basis: np.ndarray,
    views: Sequence[np.ndarray],
    attributes: np.ndarray,
    worth: np.ndarray,
    waves: np.ndarray,
    weight: float,
    rounds: int,
) -> np.ndarray:
    """Minimise the share of the scores' variance that is lost, plus `weight` times the adversary's gain."""
    momentum, size = np.zeros_like(basis), 0.0
    for turn in range(rounds):
        slope = -2 * worth[:, None] * basis
        for view in views:
            codes = view @ basis.astype(np.float32)
            spread = np.maximum(codes.std(axis=0), 1e-3)
            slope += weight * view.T @ Adversary.best(codes / spread, attributes, waves).slope / spread
        slope -= basis @ (basis.T @ slope)  # only a turn out of the subspace changes the filter
        momentum = 0.8 * momentum + 0.2 * slope
        size = max(0.9 * size, float(np.linalg.norm(momentum, 2)), 1e-6)
        left, _, right = np.linalg.svd(basis - _STEP * (1 - turn / rounds) * momentum / size, False)
        basis = left @ right
    return basis


def still_told(codes: np.ndarray, attributes: np.ndarray, rng: np.random.Generator) -> float:
    """The highest correlation of an attribute with a guess by nearest neighbours or by kernel regression."""
    best = -1.0
    for guess in (_by_neighbours(codes, attributes), _by_kernel(codes, attributes, rng)):
        truth, centred = attributes[: len(guess)], guess - guess.mean(axis=0)
        best = max(best, np.max(np.mean(centred * truth, axis=0) / np.maximum(centred.std(axis=0), 1e-9)))
    return float(best)


def _by_neighbours(codes: np.ndarray, attributes: np.ndarray) -> np.ndarray:
    codes = codes[:_MOST_CHECKED]
    distance = np.sum(codes**2, axis=1) - 2 * codes @ codes.T
    np.fill_diagonal(distance, np.inf)
    count = min(_NEIGHBOURS, len(codes) - 1)
    return attributes[np.argpartition(distance, count - 1, axis=1)[:, :count]].mean(axis=1)


def _by_kernel(codes: np.ndarray, attributes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each user is left out of their own fit. Some of the users anchor a Gaussian kernel."""
    codes = codes / np.sqrt(max(np.sum(codes.var(axis=0)), 1e-30))
    anchors = codes[rng.permutation(len(codes))[:_ANCHORS]].astype(np.float64)

    def kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(
            2 * points @ anchors.T - np.sum(points**2, axis=1)[:, None] - np.sum(anchors**2, axis=1)
        )

    design = kernel(codes)
    penalty = _RIDGE * kernel(anchors) + 1e-5 * np.eye(len(anchors))
    solved = design @ np.linalg.inv(design.T @ design + penalty)
    leverage = np.sum(solved * design, axis=1, keepdims=True)
    return (solved @ (design.T @ attributes) - leverage * attributes) / (1 - leverage)

"""Half a sweep of the least-squares solver: the users' vectors given the items', or the reverse."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from recausal.models.factors import padded, stacked
from recausal.models.kernels import rows as kernels
from recausal.parallel.local import each, spans, thread_count

_DENSE_BLOCK = 4096  # vectors
_ROW_BLOCK = 100_000  # logged rows
_FEATURE_STEPS = 4
_CACHE_BYTES, _TILE_BYTES = 32 << 20, 2 << 20
_BUSY_ROWS = 4000  # with fewer, a vector's partners stay in the cache from one step to the next
_ROWS_IN_TILE = 16  # on average, to be worth the visit


def cross(left: np.ndarray, right: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`left' diag(weight) right`, summed over blocks in a fixed order."""
    uniform = weight.min() == weight.max()

    def block(span: slice) -> np.ndarray:
        if uniform:
            return (left[span].T @ right[span]) * weight[0]
        return left[span].T @ (right[span] * weight[span, None])

    return np.array(each(block, spans(len(left), _DENSE_BLOCK)), np.float64).sum(axis=0)


def _run(kernel: Callable[..., None], indptr: np.ndarray) -> None:
    """Call `kernel(start, stop)` on ranges of about equal work; each vector costs a few rows itself."""
    if indptr[-1] + 8 * len(indptr) <= _ROW_BLOCK:
        kernel(0, len(indptr) - 1)
        return
    work = indptr + 8 * np.arange(len(indptr))
    edges = np.unique([*np.searchsorted(work, np.arange(0, work[-1], _ROW_BLOCK)), len(indptr) - 1])
    each(lambda edge: kernel(*edge), pairwise(edges.tolist()))


@dataclass(frozen=True)
class _Sparse:
    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> "_Sparse":
        csr = matrix.tocsr()
        return cls(csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data.astype(np.float32))

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        out, parts = (
            np.zeros((len(self.indptr) - 1, dense.shape[1]), np.float32),
            (self.indptr, self.indices, self.values),
        )
        _run(lambda start, stop: kernels.multiply(start, stop, parts, dense, out), self.indptr)
        return out


class SideFeatures:
    """A feature matrix in the three forms that the solver multiplies by."""

    def __init__(self, matrix: Any) -> None:
        self.forward, self.backward = _Sparse.of(matrix), _Sparse.of(matrix.T)
        self.squares = _Sparse(self.backward.indptr, self.backward.indices, self.backward.values**2)

    def pool(self, values: np.ndarray) -> np.ndarray:
        """For each feature, the total of `values` over those who have it."""
        return (self.squares @ stacked(values[:, None]))[:, 0]


@dataclass(frozen=True)
class Move:
    """All that half a sweep needs of the other side, apart from its turned vectors. It is small."""

    rotation: np.ndarray
    diagonal: np.ndarray  # of the turned Gram matrix
    arrows: np.ndarray  # the rest of its bias rows
    spread: np.ndarray  # each lane's mean square over the logged rows
    imputed: np.ndarray | None  # takes a pseudo-vector to its pull on the vector
    steps: int
    overshoot: float


@dataclass
class Side:
    """The users or the items. Their vectors are shrunk towards `centre + features @ feature_weights`."""

    vectors: np.ndarray
    centre: np.ndarray  # a vector for each, or one for all that is 0 except for the bias
    rows: tuple[np.ndarray, ...]  # indptr, partner, curvature, target, and each vector's total curvature
    rows_weight: np.ndarray
    cell_weight: np.ndarray
    pseudo_vectors: np.ndarray | None
    row_ridge: np.ndarray
    factor_lanes: np.ndarray
    bias_ridge: np.ndarray
    free: np.ndarray  # 0 on the lane that holds a constant 1, and on padding
    features: SideFeatures | None = None
    feature_weights: np.ndarray | None = None
    feature_ridge: np.ndarray | None = None

    def rotate(self, rotation: np.ndarray) -> None:
        def turn(span: slice) -> None:
            self.vectors[span] = self.vectors[span] @ rotation

        each(turn, spans(len(self.vectors), _DENSE_BLOCK))
        self.centre = self.centre @ rotation
        if self.feature_weights is not None:
            self.feature_weights = self.feature_weights @ rotation

    def prior(self) -> np.ndarray:
        if self.features is None or self.feature_weights is None:
            return self.centre
        return self.features.forward @ self.feature_weights + self.centre

    @property
    def mass(self) -> np.ndarray:
        return self.rows[-1]

    @cached_property
    def ridge(self) -> np.ndarray:
        return self.row_ridge[:, None] * self.factor_lanes + self.bias_ridge

    def gram(self, has_cells: bool) -> np.ndarray:
        return cross(self.vectors, self.vectors, self.cell_weight if has_cells else self.mass)

    def follow(self, other: "Side", move: Move) -> None:
        """Turn as `other` has, and improve every vector."""
        self.settle(other.vectors, move)

    def settle(self, other: np.ndarray, move: Move) -> None:
        self.rotate(move.rotation)
        cells, linear = (self.cell_weight, move.diagonal, move.arrows), None
        if self.pseudo_vectors is not None and move.imputed is not None:
            linear = self.pseudo_vectors @ move.imputed
            linear *= self.cell_weight[:, None]
        prior = self.centre
        if self.features is not None:
            prior = _move_feature_weights(self, other, cells, move.spread, linear)
        pull = self.ridge * prior if prior.ndim == 2 else self.bias_ridge * prior[None]
        term = pull if linear is None else np.add(linear, pull, out=linear)

        ridge, guess = (self.row_ridge, self.factor_lanes, self.bias_ridge), (move.spread, self.free)
        given = _read_only((self.rows, other, cells, ridge, guess, term))
        _solve((*given, self.vectors, move.steps, np.float32(move.overshoot)))


def _solve(given: tuple) -> None:
    """`kernels.solve` for all vectors. Where the other side outgrows the cache, the busiest go in tiles."""
    indptr, other = given[0][0], given[1]
    width, tile = other.shape[1], max(1, _TILE_BYTES // other[:1].nbytes)
    busy = np.empty(0, np.intp)
    if other.nbytes > _CACHE_BYTES:
        counts = np.diff(indptr)
        busy = np.flatnonzero(counts >= max(_BUSY_ROWS, _ROWS_IN_TILE * len(other) // tile))

        def in_tiles(chosen: np.ndarray) -> None:
            count = len(chosen)
            scratch = padded(5 * count, width).reshape(count, 5, width)
            state = np.zeros(count, np.int64), np.zeros(count, np.float32), np.zeros(count, np.float32)
            kernels.solve_in_tiles(np.sort(chosen), given, scratch, tile, state)

        ranked, threads = busy[np.argsort(counts[busy])], min(thread_count(), len(busy))
        each(in_tiles, [ranked[first::threads] for first in range(threads)])

    def the_rest(start: int, stop: int) -> None:
        scratch, done = padded(5, width), busy[slice(*busy.searchsorted([start, stop]))].tolist()
        for before, end in pairwise([start - 1, *done, stop]):
            kernels.solve(before + 1, end, *given, scratch)

    _run(the_rest, indptr)


def _read_only(arrays: Any) -> Any:
    """As arrays in an object store are. Numba would compile anew for each mix of read-only and writable."""
    if isinstance(arrays, tuple):
        return tuple(map(_read_only, arrays))
    view = arrays.view()
    view.flags.writeable = False
    return view


def improve(own: Side, other: Side, fixed_lanes: int, steps: int, overshoot: float = 1.0) -> np.ndarray:
    """Lower the objective over `own`. Both sides are first rotated; the rotation is returned.

    Turning both sides alike changes no score and no penalty. Turned so that the other side's Gram
    matrix is diagonal, the all-cell term costs one multiplication a lane, and a diagonal
    preconditioner is close to exact. The first `fixed_lanes` (the biases) do not turn.
    """
    has_cells = bool(own.cell_weight.any())
    gram = other.gram(has_cells)
    turning = slice(fixed_lanes, fixed_lanes + int(own.factor_lanes @ own.free))
    sizes, axes = np.linalg.eigh(gram[turning, turning])
    rotation = np.eye(len(gram), dtype=np.float32)
    # A factor that the ridge has all but removed is set to 0, before it reaches the slow subnormal floats.
    rotation[turning, turning] = (axes * (np.abs(sizes) > 1e-18))[:, ::-1]
    other.rotate(rotation)
    gram = rotation.T @ gram @ rotation
    diagonal = np.maximum(np.diag(gram), 0).astype(np.float32)
    arrows = np.triu(gram, 1)[: fixed_lanes if has_cells else 0].astype(np.float32)

    if has_cells:  # the logged rows weigh the other side differently from the cells
        spread = np.sum(
            each(
                lambda span: other.mass[span] @ np.square(other.vectors[span]),
                spans(len(other.vectors), _DENSE_BLOCK),
            ),
            axis=0,
        )
    else:
        spread = diagonal
    spread = (spread / max(other.mass.sum(), 1e-30)).astype(np.float32)

    imputed = None
    if other.pseudo_vectors is not None:
        imputed = cross(other.pseudo_vectors, other.vectors, other.cell_weight).astype(np.float32)
    own.follow(other, Move(rotation, diagonal, arrows, spread, imputed, steps, overshoot))
    return rotation


def _move_feature_weights(
    own: Side, other: np.ndarray, cells: tuple, spread: np.ndarray, linear: np.ndarray | None
) -> np.ndarray:
    """One Newton step on feature weights and vectors together; returns the new prior.

    Solving for one and then the other crawls, as each holds the other in place. The step's
    direction assumes a diagonal Hessian for each vector; its length is exact, so it cannot overshoot.
    """
    features, weights, prior, ridge = own.features, own.feature_weights, own.prior(), own.ridge
    assert features is not None and weights is not None  # noqa: PT018

    def descent(vectors: np.ndarray, targets: float) -> np.ndarray:
        out, share = np.empty_like(vectors), np.float32(targets)
        given = _read_only((own.rows, other, cells))
        _run(lambda start, stop: kernels.descend(start, stop, *given, vectors, out, share), own.rows[0])
        return out

    strain = ridge * (own.vectors - prior) * own.free
    slope = descent(own.vectors, 1) - strain
    if linear is not None:
        slope += linear
    follows = own.free * ridge / (ridge + own.mass[:, None] * spread + own.cell_weight[:, None] * cells[1])
    stiffness = ridge * (own.free - follows)
    decay = own.feature_ridge * weights
    step = conjugate_gradients(
        lambda trial: (
            features.backward @ (stiffness * (features.forward @ trial)) + own.feature_ridge * trial
        ),
        features.backward @ (strain + follows * slope) - decay,
        features.squares @ stiffness + own.feature_ridge,
    )
    prior_step = features.forward @ step
    vector_step = follows * (prior_step + slope / ridge)
    gap = vector_step - prior_step
    gain = np.vdot(slope, vector_step) + np.vdot(strain, prior_step) - np.vdot(decay, step)
    bend = np.vdot(ridge * gap, gap) + np.vdot(own.feature_ridge * step, step)
    bend -= np.vdot(descent(vector_step, 0), vector_step)
    length = gain / bend if bend > 1e-20 else np.float32(0)
    own.vectors += length * vector_step
    own.feature_weights = weights + length * step
    return prior + length * prior_step


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray], residual: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """A few steps on every column's own system at once."""
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    previous = np.zeros(residual.shape[1], np.float32)
    for _ in range(_FEATURE_STEPS):
        scaled = residual / diagonal
        size = np.einsum("ij,ij->j", scaled, residual)
        direction = scaled + _ratio(size, previous) * direction
        change = apply(direction)
        length = _ratio(size, np.einsum("ij,ij->j", direction, change))
        solution += length * direction
        residual = residual - length * change
        previous = size
    return solution


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 for a column that has converged so far that single precision has only noise left."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 1e-20)

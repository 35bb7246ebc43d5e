"""The least-squares solver's passes over the observed rows.

Every vector is a whole number of packs wide. One side's problem is, for each of its vectors x,

    minimise  sum_j (curvature_j * (x . other_j)^2 - 2 * target_j * x . other_j)  +  cell_weight * x' G x

plus a ridge and a linear term. The Gram matrix G comes as its diagonal and `arrows`, the rest of its
first rows: the caller has rotated everything else away.
"""

import numpy as np
from numpy import float32, ndarray

from recausal.models.factors import LANES
from recausal.models.kernels.simd import divide, fma, kernel, load, prefetch, splat, store, total

_AHEAD = 12  # rows; far enough to hide a fetch from memory
_ZERO, _ONE = float32(0), float32(1)


@kernel
def _dot(left: ndarray, at: int, right: ndarray, right_at: int, width: int) -> float32:
    summed = splat(_ZERO)
    for lane in range(0, width, LANES):
        summed = fma(load(left, at + lane), load(right, right_at + lane), summed)
    return total(summed)


@kernel
def _add(scale: float32, source: ndarray, at: int, out: ndarray, out_at: int, width: int) -> None:
    for lane in range(0, width, LANES):
        store(out, out_at + lane, fma(splat(scale), load(source, at + lane), load(out, out_at + lane)))


@kernel
def _from_cells(row: int, gram: tuple, x: ndarray, out: ndarray) -> None:
    cell_weight, diagonal, arrows = gram
    width, zero, weight = len(x), splat(_ZERO), -cell_weight[row]
    for lane in range(0, width, LANES):
        store(out, lane, fma(splat(weight), fma(load(diagonal, lane), load(x, lane), zero), zero))
    for lane in range(len(arrows)):
        _add(weight * x[lane], arrows, lane * width, out, 0, width)
        out[lane] += weight * _dot(arrows, lane * width, x, 0, width)


@kernel
def _from_rows(
    rows: tuple, start: int, stop: int, other: ndarray, x: ndarray, out: ndarray, targets: float32, cold: bool
) -> None:
    """`cold` says that the partners' vectors are unlikely to be in the nearest caches."""
    _, indices, curvature, target, _ = rows
    width, zero = other.shape[1], splat(_ZERO)
    fours = stop - (stop - start) % 4
    # Four rows at a time keep the arithmetic units busy while each sum of lanes completes.
    for j in range(start, fours, 4):
        if j + _AHEAD + 4 <= len(indices) and cold:
            for ahead in range(j + _AHEAD, j + _AHEAD + 4):
                for lane in range(0, width, LANES):
                    prefetch(other, indices[ahead] * width + lane)
        a, b = indices[j] * width, indices[j + 1] * width
        c, d = indices[j + 2] * width, indices[j + 3] * width
        dot_a = dot_b = dot_c = dot_d = zero
        for lane in range(0, width, LANES):
            own = load(x, lane)
            dot_a, dot_b = fma(load(other, a + lane), own, dot_a), fma(load(other, b + lane), own, dot_b)
            dot_c, dot_d = fma(load(other, c + lane), own, dot_c), fma(load(other, d + lane), own, dot_d)
        pull_a = splat(targets * target[j] - curvature[j] * total(dot_a))
        pull_b = splat(targets * target[j + 1] - curvature[j + 1] * total(dot_b))
        pull_c = splat(targets * target[j + 2] - curvature[j + 2] * total(dot_c))
        pull_d = splat(targets * target[j + 3] - curvature[j + 3] * total(dot_d))
        for lane in range(0, width, LANES):
            half = fma(pull_a, load(other, a + lane), fma(pull_b, load(other, b + lane), load(out, lane)))
            store(out, lane, fma(pull_c, load(other, c + lane), fma(pull_d, load(other, d + lane), half)))
    for j in range(fours, stop):
        at = indices[j] * width
        _add(targets * target[j] - curvature[j] * _dot(other, at, x, 0, width), other, at, out, 0, width)


@kernel
def _descent(
    rows: tuple, row: int, other: ndarray, gram: tuple, x: ndarray, out: ndarray, targets: float32
) -> None:
    """Set `out` to `targets` times the row's linear term, less its Hessian (without ridge) times `x`."""
    _from_cells(row, gram, x, out)
    if targets or rows[4][row]:  # doubly robust rows have no curvature
        start, stop = rows[0][row], rows[0][row + 1]
        _from_rows(rows, start, stop, other, x, out, targets, targets != 0 or stop - start > 256)


@kernel
def descend(
    start: int,
    stop: int,
    rows: tuple,
    other: ndarray,
    gram: tuple,
    x: ndarray,
    out: ndarray,
    targets: float32,
) -> None:
    """`_descent` for a range of vectors."""
    for row in range(start, stop):
        _descent(rows, row, other, gram, x[row], out[row], targets)


@kernel
def _begin(
    row: int,
    mass: ndarray,
    gram: tuple,
    ridge: tuple,
    guess: tuple,
    linear: ndarray,
    x: ndarray,
    own: ndarray,
) -> None:
    """Complete the residual, which `_descent` began, and set up the rest of a vector's `own` scratch."""
    row_ridge, factor_lanes, bias_ridge = ridge
    (spread, free), (cell_weight, diagonal, _) = guess, gram
    width, zero = len(x), splat(_ZERO)
    residual, direction, penalty, inverse = own[0], own[1], own[3], own[4]
    _add(_ONE, linear, row * width if len(linear) > 1 else 0, residual, 0, width)
    for lane in range(0, width, LANES):
        shrink = fma(splat(row_ridge[row]), load(factor_lanes, lane), load(bias_ridge, lane))
        rough = fma(splat(mass[row]), load(spread, lane), shrink)
        rough = fma(splat(cell_weight[row]), load(diagonal, lane), rough)
        store(inverse, lane, divide(load(free, lane), rough))
        store(penalty, lane, fma(shrink, splat(-_ONE), zero))
        store(residual, lane, fma(load(penalty, lane), load(x, lane), load(residual, lane)))
        store(direction, lane, zero)


@kernel
def _aim(own: ndarray, step: int, previous: float32, enough: float32) -> tuple[float32, float32]:
    """Set the next direction. Returns the residual's size, or 0 once that is `enough`; and `enough`."""
    residual, direction, change, inverse, width = own[0], own[1], own[2], own[4], own.shape[1]
    for lane in range(0, width, LANES):
        store(change, lane, fma(load(inverse, lane), load(residual, lane), splat(_ZERO)))
    size = _dot(change, 0, residual, 0, width)
    if step == 0:
        enough = size * float32(1e-12) + float32(1e-24)
    if not size > enough:
        return _ZERO, enough
    for lane in range(0, width, LANES):
        store(direction, lane, fma(splat(size / previous), load(direction, lane), load(change, lane)))
    return size, enough


@kernel
def _advance(own: ndarray, size: float32, overshoot: float32, x: ndarray) -> bool:
    """Move along the direction, whose `_descent` is in the scratch. False if nothing can be gained."""
    residual, direction, change, penalty, width = own[0], own[1], own[2], own[3], len(x)
    for lane in range(0, width, LANES):
        store(change, lane, fma(load(penalty, lane), load(direction, lane), load(change, lane)))
    bend = -_dot(change, 0, direction, 0, width)
    if not bend > 0:
        return False
    _add(overshoot * size / bend, direction, 0, x, 0, width)
    _add(size / bend, change, 0, residual, 0, width)
    return True


@kernel
def solve(
    start: int,
    stop: int,
    rows: tuple,
    other: ndarray,
    gram: tuple,
    ridge: tuple,
    guess: tuple,
    linear: ndarray,
    vectors: ndarray,
    steps: int,
    overshoot: float32,
    scratch: ndarray,
) -> None:
    """Improve a range of `vectors` in place by preconditioned conjugate gradients.

    A vector's ridge is `row_ridge[row] * factor_lanes + bias_ridge`, and its Hessian's diagonal is
    guessed as `mass[row] * spread`. Lanes where `free` is 0 stay as they are. `linear` has a row for
    each vector, or one for all. The whole move is multiplied by `overshoot`.
    """
    for row in range(start, stop):
        x = vectors[row]
        _descent(rows, row, other, gram, x, scratch[0], _ONE)
        _begin(row, rows[4], gram, ridge, guess, linear, x, scratch)
        size, enough = _ONE, _ZERO
        for step in range(steps):
            size, enough = _aim(scratch, step, size, enough)
            if not size:
                break
            _descent(rows, row, other, gram, scratch[1], scratch[2], _ZERO)
            if not _advance(scratch, size, overshoot, x):
                break


@kernel
def solve_in_tiles(chosen: ndarray, given: tuple, scratch: ndarray, tile: int, state: tuple) -> None:
    """`solve` for the `chosen` vectors, bit for bit, where `other` is too large for the cache.

    They all take their rows in one `tile` of other vectors before any goes on to the next, so that a pass
    fetches each tile from memory once. `scratch` and the arrays of `state` have an entry for each.
    `given` are the arguments of `solve` from `rows` to `overshoot`.
    """
    rows, other, gram, ridge, guess, linear, vectors, steps, overshoot = given
    indptr, indices, _, _, mass = rows
    cursor, size, enough = state
    for step in range(-1, steps):  # The first pass is for the residual.
        targets = _ONE if step < 0 else _ZERO
        for at, row in enumerate(chosen):
            own = scratch[at]
            if step < 0:
                size[at] = _ONE
                for lane in range(0, len(own[1]), LANES):
                    store(own[1], lane, load(vectors[row], lane))
            elif size[at]:
                size[at], enough[at] = _aim(own, step, size[at], enough[at])
            _from_cells(row, gram, own[1], own[0 if step < 0 else 2])
            cursor[at] = indptr[row] if size[at] and (targets or mass[row]) else indptr[row + 1]
        for edge in range(tile, len(other) + tile, tile):
            for at, row in enumerate(chosen):
                start, stop = cursor[at], indptr[row + 1]
                if edge < len(other):  # Whole fours, so that sums round as in `solve`.
                    end, stop = stop, start
                    while stop + 4 <= end and indices[stop + 3] < edge:
                        stop += 4
                own, cursor[at] = scratch[at], stop
                _from_rows(rows, start, stop, other, own[1], own[0 if step < 0 else 2], targets, True)
        for at, row in enumerate(chosen):
            if step < 0:
                _begin(row, mass, gram, ridge, guess, linear, vectors[row], scratch[at])
            elif size[at] and not _advance(scratch[at], size[at], overshoot, vectors[row]):
                size[at] = _ZERO


@kernel
def multiply(start: int, stop: int, sparse: tuple, dense: ndarray, out: ndarray) -> None:
    """Add a range of rows of `sparse @ dense` to `out`."""
    indptr, indices, values = sparse
    width = dense.shape[1]
    for row in range(start, stop):
        for j in range(indptr[row], indptr[row + 1]):
            _add(values[j], dense, indices[j] * width, out, row * width, width)


@kernel
def pair_dots(user: ndarray, item: ndarray, users: ndarray, items: ndarray, out: ndarray) -> None:
    width = users.shape[1]
    for j in range(len(out)):
        out[j] = _dot(users, user[j] * width, items, item[j] * width, width)


@kernel
def group(owner: ndarray, partner: ndarray, cursor: ndarray, order: ndarray, partners: ndarray) -> None:
    """Counting sort by `owner`; `cursor` holds where each owner's rows begin."""
    for j in range(len(owner)):
        place = cursor[owner[j]]
        cursor[owner[j]] = place + 1
        order[place], partners[place] = np.int32(j), partner[j]

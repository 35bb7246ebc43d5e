"""Symmetric trees: all nodes of a level ask the same question, so a leaf's number is a row of bits.

`bins` has one row for each feature. Vectors are a whole number of packs wide.
"""

import numpy as np

from recausal.models.factors import LANES
from recausal.models.kernels.simd import fma, kernel, load, splat, store

CHUNK = 256  # rows whose vectors are in the nearest cache at a time


@kernel
def count_edges_below(values: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    for row in range(values.shape[0]):
        for feature in range(values.shape[1]):
            value, below = values[row, feature], np.int32(0)
            for edge in range(edges.shape[1]):
                below = np.int32(below + (edges[feature, edge] < value))
            bins[row, feature] = below


@kernel
def _descend(column: np.ndarray, cut: int, leaf: np.ndarray) -> None:
    for row in range(len(leaf)):
        leaf[row] = np.uint8(leaf[row] + leaf[row] + (column[row] > np.uint8(cut)))


@kernel
def _add_up(columns: tuple, leaf: np.ndarray, slopes: np.ndarray, sums: np.ndarray, nodes: int) -> None:
    """For each of two columns, `sums[which, node, bin]` becomes the total slope in that bin and those before.

    Two at a time halve the reading of the slopes, and each fills the other's waits.
    """
    (left, right), firsts, seconds = columns, sums[0], sums[1]
    count, width, one = sums.shape[2], sums.shape[3], splat(np.float32(1))
    for at in range(0, nodes * count * width, LANES):
        store(firsts, at, splat(np.float32(0)))
        store(seconds, at, splat(np.float32(0)))
    for lane in range(0, width, LANES):
        for row in range(len(leaf)):
            slope, node = load(slopes, row * width + lane), np.intp(leaf[row]) * count
            at = (node + np.intp(left[row])) * width + lane
            store(firsts, at, fma(slope, one, load(firsts, at)))
            at = (node + np.intp(right[row])) * width + lane
            store(seconds, at, fma(slope, one, load(seconds, at)))
    for node in range(nodes):
        for at in range((node * count + 1) * width, (node + 1) * count * width, LANES):
            store(firsts, at, fma(load(firsts, at - width), one, load(firsts, at)))
            store(seconds, at, fma(load(seconds, at - width), one, load(seconds, at)))


@kernel
def _take_away(rows: np.ndarray, leaf: np.ndarray, slopes: np.ndarray, sums: np.ndarray, nodes: int) -> None:
    """Each node's first bin becomes the total in its last, less the slopes of these rows."""
    count, width, less = sums.shape[1], sums.shape[2], splat(np.float32(-1))
    for lane in range(0, width, LANES):
        for node in range(nodes):
            store(sums, node * count * width + lane, splat(np.float32(0)))
        for row in rows:
            at = np.intp(leaf[row]) * count * width + lane
            store(sums, at, fma(load(slopes, np.intp(row) * width + lane), less, load(sums, at)))
        for node in range(nodes):
            at = node * count * width + lane
            store(sums, at, fma(load(sums, at + (count - 1) * width), splat(np.float32(1)), load(sums, at)))


@kernel
def _best_cut(sums: np.ndarray, cuts: int, nodes: int, ridge: np.ndarray) -> tuple[np.float32, int]:
    """The greatest gain, and the first cut that has it."""
    outputs, last, best, chosen = len(ridge), sums.shape[1] - 1, np.float32(-1), 0
    for cut in range(cuts):
        gain = np.float32(0)
        for node in range(nodes):
            for out in range(outputs):
                pull, mass = sums[node, cut, out], sums[node, cut, outputs + out]
                rest = sums[node, last, out] - pull
                gain += pull * pull / (abs(mass) + ridge[out])
                gain += rest * rest / (abs(sums[node, last, outputs + out] - mass) + ridge[out])
        if gain > best:
            best, chosen = gain, cut
    return best, chosen


@kernel
def grow(
    batch: tuple,
    cut_counts: np.ndarray,
    slopes: np.ndarray,
    ridge: np.ndarray,
    leaf: np.ndarray,
    sums: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Choose each level's feature and cut, and give the leaves their Newton steps.

    `batch` is a `design.Searched`. A row of `slopes` holds each output's pull, then each output's curvature.
    `leaf` starts as zeros.
    """
    bins, order, dense, starts, flagged = batch
    outputs, last = len(ridge), sums.shape[2] - 1
    for level in range(len(splits)):
        best, nodes = np.float32(-1), 1 << level
        for at in range(len(order)):
            feature, own = order[at], sums[at % 2 if at < dense else 0]
            if at >= dense:  # the nodes' totals are still there, from the features before
                _take_away(flagged[starts[at - dense] : starts[at - dense + 1]], leaf, slopes, own, nodes)
            elif at % 2 == 0:
                _add_up((bins[feature], bins[order[min(at + 1, dense - 1)]]), leaf, slopes, sums, nodes)
            gain, cut = _best_cut(own, cut_counts[feature], nodes, ridge)
            if gain > best:
                best, splits[level, 0], splits[level, 1] = gain, feature, cut
        _descend(bins[splits[level, 0]], splits[level, 1], leaf)
    _add_up((bins[0], bins[0]), leaf, slopes, sums, len(leaves))
    for node in range(len(leaves)):
        for out in range(outputs):
            leaves[node, out] = sums[0, node, last, out] / (sums[0, node, last, outputs + out] + ridge[out])


@kernel
def pack_slopes(pull: np.ndarray, curvature: np.ndarray, live: np.ndarray, slopes: np.ndarray) -> None:
    """From a row for each output to `grow`'s row for each case.

    An output that is not `live` pulls no more.
    """
    outputs, size = pull.shape
    for start in range(0, size, CHUNK):
        for out in range(outputs):
            pulls, bends = pull[out, start : start + CHUNK], curvature[out, start : start + CHUNK]
            own, weight = slopes[start:], np.float32(live[out])
            for row in range(len(pulls)):
                own[row, out], own[row, outputs + out] = pulls[row] * weight, bends[row]


@kernel
def add_trees(
    bins: np.ndarray, splits: np.ndarray, leaves: np.ndarray, scratch: tuple, scores: np.ndarray
) -> None:
    """`scores` has a row for each output.

    `scratch` is a leaf and a padded vector for each of `CHUNK` rows.
    """
    (leaf, sums), width, one = scratch, leaves.shape[2], splat(np.float32(1))
    for start in range(0, scores.shape[1], CHUNK):
        stop = min(start + CHUNK, scores.shape[1])
        own = leaf[: stop - start]
        for at in range(0, len(own) * width, LANES):
            store(sums, at, splat(np.float32(0)))
        for tree in range(len(splits)):
            for row in range(len(own)):
                own[row] = 0
            for level in range(splits.shape[1]):
                _descend(bins[splits[tree, level, 0]][start:stop], splits[tree, level, 1], own)
            for lane in range(0, width, LANES):
                first = tree * leaves.shape[1] * width + lane
                for row in range(len(own)):
                    at = row * width + lane
                    store(sums, at, fma(load(leaves, first + np.intp(own[row]) * width), one, load(sums, at)))
        for out in range(len(scores)):
            added = scores[out, start:stop]
            for row in range(len(added)):
                added[row] += sums[row, out]

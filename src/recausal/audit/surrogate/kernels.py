"""Passes over lists. A list's rows are adjacent; its first `shown` rows were shown, best first if ranked.

Both likelihoods leave, for each row, its `residual` (minus the loss's slope in the row's score) and two
numbers that give the Hessian in one form: the sum over rows of

    weight * (x - mean)(x - mean)',   where `mean` runs up from the list's end as  mean += pull * (x - mean).
"""

import math

from numpy import ndarray

from recausal.models.kernels.simd import kernel

_MOST_LOGIT = 200.0  # beyond it the loss goes on linearly, and nothing overflows


@kernel
def soft_top_m(
    starts: ndarray, shown: ndarray, score: ndarray, residual: ndarray, weight: ndarray, pull: ndarray
) -> float:
    """Each item is shown with chance sigmoid(score - threshold); the chances add up to the number shown."""
    loss = 0.0
    for number in range(len(shown)):
        start, stop = starts[number], starts[number + 1]
        cut = start + shown[number]
        lowest, highest = math.inf, -math.inf
        for row in range(start, cut):
            lowest = min(lowest, score[row])
        for row in range(cut, stop):
            highest = max(highest, score[row])
        for row in range(start, stop):  # the odds of the outcome that did not happen
            logit = (score[row] - (lowest + highest) / 2) * (-1.0 if row < cut else 1.0)
            loss += max(logit - _MOST_LOGIT, 0.0)
            pull[row] = math.exp(min(max(logit, -_MOST_LOGIT), _MOST_LOGIT))

        # Expected misses among the shown must equal expected hits among the rest. On the log scale
        # that is nearly linear in the threshold, even when both are tiny.
        shift, factor, low, high = 0.0, 1.0, -_MOST_LOGIT, _MOST_LOGIT
        for _ in range(60):
            missed = missed_slope = extra = extra_slope = 0.0
            inverse = 1 / factor
            for row in range(start, cut):
                rest = 1 / (1 + pull[row] * inverse)
                residual[row] = pull[row] * inverse * rest
                weight[row] = residual[row] * rest
                missed, missed_slope = missed + residual[row], missed_slope + weight[row]
            for row in range(cut, stop):
                rest = 1 / (1 + pull[row] * factor)
                residual[row] = -pull[row] * factor * rest
                weight[row] = -residual[row] * rest
                extra, extra_slope = extra - residual[row], extra_slope + weight[row]
            if abs(missed - extra) <= 1e-9 * missed:
                break
            low, high = (shift, high) if missed > extra else (low, shift)
            shift += math.log(missed / extra) / (missed_slope / missed + extra_slope / extra)
            if not low < shift < high:
                shift = (low + high) / 2
            factor = math.exp(shift)

        product, later = 1.0, 0.0
        for row in range(stop - 1, start - 1, -1):
            product *= 1 + pull[row] * (inverse if row < cut else factor)
            if product > 1e100:
                loss, product = loss + math.log(product), 1.0
            total = later + weight[row]
            pull[row] = weight[row] / total
            weight[row], later = pull[row] * later, total
        loss += math.log(product)
    return loss


@kernel
def rank_ordered(
    starts: ndarray, shown: ndarray, score: ndarray, residual: ndarray, weight: ndarray, pull: ndarray
) -> float:
    """Plackett-Luce: each position goes to one of the items left, in proportion to exp(score)."""
    loss = 0.0
    for number in range(len(shown)):
        start, stop = starts[number], starts[number + 1]
        cut = start + shown[number]
        # The items from a row on have the total exp(top) * mass.
        top, mass, product = score[stop - 1], 1.0, 1.0
        pull[stop - 1], weight[stop - 1] = 1.0, 0.0
        for row in range(stop - 2, start - 1, -1):
            own, small = 1.0, math.exp(-min(abs(score[row] - top), _MOST_LOGIT))
            if score[row] > top:
                top, mass = score[row], mass * small
            else:
                own = small
            total = own + mass
            pull[row], weight[row], mass = own / total, mass / total, total
            if row < cut:
                loss, product = loss + top - score[row], product * total
                if product > 1e100:
                    loss, product = loss + math.log(product), 1.0
        loss += math.log(product)
        contests = 0.0  # over the positions so far, the chance of this row or a later one
        for row in range(start, stop):
            placed, rest = 1.0 if row < cut else 0.0, weight[row]
            residual[row] = placed * rest - pull[row] * contests
            contests = (contests + placed) * rest
            weight[row] = pull[row] * contests
    return loss


@kernel
def whiten(
    starts: ndarray,
    design: ndarray,
    weight: ndarray,
    pull: ndarray,
    floor: float,
    mean: ndarray,
    out: ndarray,
) -> int:
    """Fill `out` with rows whose Gram matrix is the Hessian, skipping weights below `floor`; count them."""
    count = 0
    for number in range(len(starts) - 1):
        last = starts[number + 1] - 1
        for column in range(len(mean)):
            mean[column] = design[last, column]
        for row in range(last - 1, starts[number] - 1, -1):
            share, root, own, kept = pull[row], math.sqrt(weight[row]), design[row], out[count]
            if weight[row] > floor or share > floor:
                for column in range(len(mean)):
                    gap = own[column] - mean[column]
                    kept[column] = root * gap
                    mean[column] += share * gap
                count += weight[row] > floor
    return count


@kernel
def list_sums(starts: ndarray, design: ndarray, weight: ndarray, out: ndarray) -> None:
    """Add each list's weighted sum of rows to `out`."""
    for number in range(len(out)):
        total = out[number]
        for row in range(starts[number], starts[number + 1]):
            own = design[row]
            for column in range(len(total)):
                total[column] += weight[row] * own[column]


@kernel
def agreeing_pairs(
    starts: ndarray, shown: ndarray, ranked: bool, score: ndarray, agreeing: ndarray, pairs: ndarray
) -> None:
    """For each list, the pairs whose order is known, and how many of them `score` puts in that order."""
    for number in range(len(shown)):
        start, stop = starts[number], starts[number + 1]
        cut, stride = start + shown[number], 1 + shown[number] // 300  # very long lists are thinned
        for row in range(start, cut, stride):
            for later in range(row + 1 if ranked else cut, stop):
                agreeing[number] += (score[row] > score[later]) + 0.5 * (score[row] == score[later])
                pairs[number] += 1

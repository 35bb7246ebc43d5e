"""Where a few scores stand among a user's many, by counting. That is quicker than sorting the many."""

from numpy import int32, ndarray

from recausal.models.kernels.simd import kernel


@kernel
def count_places(scores: ndarray, row: ndarray, wanted: ndarray, above: ndarray, tied: ndarray) -> None:
    """For each of `wanted`, how many in its `row` of `scores` are higher, and how many the same."""
    for j in range(len(wanted)):
        own, bar, higher, same = scores[row[j]], wanted[j], int32(0), int32(0)
        for at in range(len(own)):
            higher, same = int32(higher + (own[at] > bar)), int32(same + (own[at] == bar))
        above[j], tied[j] = higher, same

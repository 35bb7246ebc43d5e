"""Finds blocks of lists that can be taken as independent, when the auditor names no clusters."""

import numpy as np

from recausal.audit.surrogate.lists import Lists

_SIGNATURE = 16  # random signs for each item
_MOST_ROWS = 400_000  # looked at to measure the memory
_FEWEST_FEATURE_BLOCKS = 20


def leading_lists(lists: Lists) -> np.ndarray:
    """Those that are looked at to measure the memory."""
    return np.arange(max(int(np.searchsorted(lists.starts[1:], _MOST_ROWS, "right")), min(len(lists), 200)))


def find_blocks(
    lists: Lists,
    design: np.ndarray,
    item: np.ndarray | None,
    episode: np.ndarray,
    series: np.ndarray,
    notes: list[str],
    lives: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """A block for each list, with a note if they are not single lists. Lists are in order within a `series`.

    Given `lives`, each item's first and last list, `design` and `item` need only cover `leading_lists`.

    Summing random signs over a list's items gives a signature whose autocorrelation is the share of
    items that two lists have in common, beyond what all lists share. Without item ids, the mean
    features of the shown items stand in.
    """
    sample, rows = lists.take(leading_lists(lists))
    groups, shown = episode[: len(sample)], sample.is_shown[:, None]
    length, share = 1, 0.0
    if item is not None:
        code = np.unique(item[rows], return_inverse=True)[1]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (code.max() + 1, _SIGNATURE))
        length, share = _block_length(
            sample.sums(signs[code] * (shown & (item[rows, None] >= 0))), groups, np.mean
        )
    if length > 1:
        assert item is not None
        why = f"nearby lists share their items (about {share:.0%} of them, beyond what all lists share)"
        breaks = _natural_breaks(len(lists), *(lives or _lives(lists, item)))
        series = np.cumsum((np.diff(series, prepend=-1) != 0) | breaks)
    else:
        means = sample.sums(design[rows] * shown) / sample.shown[:, None]
        length, _ = _block_length(means, groups, np.max)
        # A slow trend in the features' level looks like a very long memory, and is harmless.
        length = min(length, max(len(lists) // _FEWEST_FEATURE_BLOCKS, 50))
        why = "nearby lists show items with much the same features"
    if length == 1:
        return np.arange(len(lists))
    _, first, run, size = np.unique(series, return_index=True, return_inverse=True, return_counts=True)
    pieces = np.maximum(np.rint(size / length), 1).astype(np.int64)
    block = (pieces.cumsum() - pieces)[run] + (np.arange(len(lists)) - first[run]) * pieces[run] // size[run]
    usual = len(lists) / (block[-1] + 1)
    notes.append(f"The lists are not independent: {why}. Blocks of about {usual:,.0f} lists are the units.")
    return block


def _block_length(signal: np.ndarray, episode: np.ndarray, pool: "np.ufunc | object") -> tuple[int, float]:
    """Several times the series' memory, and its largest autocorrelation."""
    count = len(signal)
    for each in np.unique(episode):
        signal[episode == each] -= signal[episode == each].mean(axis=0)
    signal = signal[:, signal.std(axis=0) > 1e-12]
    if count < 8 or not signal.size:
        return 1, 0.0
    covariance = np.fft.irfft(np.abs(np.fft.rfft(signal, 2 * count, axis=0)) ** 2, axis=0)[: count // 3 + 1]
    correlation = pool(covariance[1:] / covariance[0], axis=1)  # type: ignore[operator]
    noise = 1 / np.sqrt(count * (signal.shape[1] if pool is np.mean else 1))
    strong = np.flatnonzero(correlation > max(0.15, 4 * noise))
    if not len(strong):
        return 1, 0.0
    # Series that take turns, one for each query or account, repeat at a later lag than 1.
    reach = 1 + strong[np.argmax(np.diff(strong, append=count * 9) > strong[0] + 1)]
    return int(np.ceil(max(3 * reach, 4 * (1 + correlation[:reach].sum())))), float(correlation.max())


def _lives(lists: Lists, item: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of a known item, its list and the item's last one."""
    number, item = lists.spread(np.arange(len(lists)))[item >= 0], item[item >= 0]
    last = np.zeros(item.max() + 1, np.int64)
    last[item] = number
    return number, last[item]


def _natural_breaks(count: int, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Lists before which every earlier item has been seen for the last time."""
    needed_until = np.arange(count)
    np.maximum.at(needed_until, first, last)
    return np.concatenate([[True], np.maximum.accumulate(needed_until)[:-1] < np.arange(1, count)])

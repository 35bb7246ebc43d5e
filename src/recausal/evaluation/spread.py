"""How widely the lists spread over the catalogue."""

import numpy as np

from recausal.evaluation.influence import Influence
from recausal.evaluation.lists import Lists
from recausal.evaluation.measure import Measurement, cannot_tell
from recausal.evaluation.metrics import Metric

_POPULAR_SHARE = 0.2


def long_tail(events: np.ndarray) -> np.ndarray:
    """Which items are outside the most popular fifth."""
    return events < np.quantile(events, 1 - _POPULAR_SHARE)


def measure_spread(metric: Metric, lists: Lists, item_count: int) -> Measurement:
    """Coverage or Gini of these users' lists. More users would cover more, so compare like with like."""
    user, item, share = lists.user, lists.item, lists.worth(metric)
    if not share.any():
        return cannot_tell("no test user has a list")
    users = np.bincount(user, share) > 0
    if metric.family == "coverage":
        absent = np.log(np.clip(1 - share, 1e-300, 1))  # the log chance that ties keep the item off this list
        never = np.bincount(item, absent, item_count)
        value = 1 - np.exp(never).mean()
        pulls = np.bincount(user, share * np.exp(never[item] - absent)) / item_count  # what only they add
    else:
        shown = np.bincount(item, share, item_count)
        ordered = np.sort(shown)
        below = np.append(0, ordered.cumsum())

        def distances(count: np.ndarray) -> np.ndarray:
            """The mean distance from each count to those of all items."""
            at = ordered.searchsorted(count)
            return (count * (2 * at - item_count) + below[-1] - 2 * below[at]) / item_count

        value = distances(shown).sum() / (2 * below[-1])
        # Each user is left out in turn. A derivative would miss the step between 0 and 1 showing.
        added = distances(shown)[item] - distances(shown[item] - share) + share / item_count
        pulls = np.bincount(user, added - share * value) / below[-1]
    found = Influence(float(value), (pulls - pulls[users].mean()) * users, int(users.sum()))
    return Measurement(found.estimate((0, 1)), found.users, influence=found)

"""How widely the lists spread over the catalogue."""

import numpy as np

from recausal.evaluation.influence import Influence
from recausal.evaluation.lists import Lists
from recausal.evaluation.measure import Measurement, cannot_tell
from recausal.evaluation.metrics import Metric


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
        lead = (ordered.searchsorted(shown) + ordered.searchsorted(shown, "right")) / item_count - 1
        value = lead @ shown / shown.sum()
        pulls = np.bincount(user, share * (lead[item] - value)) / shown.sum()
    found = Influence(float(value), (pulls - pulls[users].mean()) * users, int(users.sum()))
    return Measurement(found.estimate((0, 1)), found.users, influence=found)

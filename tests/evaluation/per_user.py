from recausal.evaluation.metrics import Metric
from recausal.evaluation.ranking import place


def per_user_metrics(user, score, relevant, metrics):
    """By name, for each distinct user in ascending order. A score of -inf is in no list."""
    placement = place(user, score, relevant)
    return {name: placement.per_user(Metric.parse(name)) for name in metrics}

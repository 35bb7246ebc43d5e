"""One ranker's metrics over all pairs, by every estimator."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recausal.data.roles import option
from recausal.evaluation.correction.exposure import Exposure
from recausal.evaluation.correction.totals import Cells, Imputers, Total, require_enough
from recausal.evaluation.estimators import ESTIMATORS, CannotTell
from recausal.evaluation.influence import Influence
from recausal.evaluation.lists import Lists
from recausal.evaluation.measure import Measurement, cannot_tell, loss, measure_calibration
from recausal.evaluation.metrics import ERRORS, Metric
from recausal.evaluation.pairs import PairValues
from recausal.evaluation.rankers import Ranker
from recausal.evaluation.sensitivity import Stakes
from recausal.stats.estimate import Estimate

MOST_CELLS = 500_000  # beyond these each user's items are sampled, and the users' spread counts that noise
_FEWEST_DRAWS = 16
_OWN_ITEMS = f'it needs a ranking of unlogged items too; set {option("among")} to "all"'
_NO_NEGATIVES = "the test holds only positives, so nothing can be imputed or averaged"


@dataclass
class Corrected:
    """`ranker` sees the exposure's world. `relevant` marks the test's positive rows."""

    ranker: Ranker
    exposure: Exposure
    relevant: np.ndarray
    among: str
    estimator: str | None
    depth: int  # the longest list that any metric needs
    seed: int
    _totals: dict[Metric, Total] = field(default_factory=dict)

    def measure(self, metric: Metric) -> Measurement:
        if metric.family == "calibration":
            weighted, naive = self._calibration(True), self._calibration(True, weighted=False).estimate
            others = dict.fromkeys(ESTIMATORS, Estimate.cannot_tell("calibration is corrected by SNIPS only"))
            return replace(
                weighted, estimator="snips", estimates=others | {"naive": naive, "snips": weighted.estimate}
            )
        estimates, found = {}, {}
        for name in ESTIMATORS:
            try:
                found[name] = self._by(name, metric)
                estimates[name] = self._estimate(found[name][0], metric)
            except CannotTell as reason:
                estimates[name] = Estimate.cannot_tell(str(reason))
        imputed = not isinstance(self._total(metric).cells, str)
        fallback = "ips" if self._only_positives and metric.family != "recall" else "snips"
        name = self.estimator or ("dr" if imputed else fallback)
        if estimates[name].value is None:
            return Measurement(estimates[name], estimator=name, estimates=estimates)
        influence = found[name][0]
        # Only IPS and DR are linear in the weights, and each leads wherever its relatives do.
        linear = found.get("dr" if ESTIMATORS[name].imputers else "ips", found[name])
        return Measurement(
            estimates[name],
            influence.users,
            influence=influence.root() if metric.family == "rmse" else influence,
            stakes=linear[1] if ESTIMATORS[name].weighted else None,
            estimator=name,
            estimates=estimates,
        )

    def within(self, metric: Metric, rows: np.ndarray) -> Measurement:
        """Self-normalised, on a group of the test's rows, since the groups of unlogged cells are unknown."""
        if metric.family == "calibration":
            return self._calibration(rows)
        pairs, total = self.exposure.pairs, self._total(metric)
        chosen = pairs.any(rows)
        try:
            self._require_contrast(metric)
            if metric.family == "recall":
                weight = self.exposure.inverse * chosen * self._likes.value
                require_enough(weight, pairs.user, self.exposure)
                found = Influence.mean(total.worth, pairs.user, weight)
            elif self._only_positives:
                raise CannotTell(_NO_NEGATIVES)
            else:
                found = total.mean_within(chosen)
        except CannotTell as reason:
            return cannot_tell(str(reason))
        top = metric.bounds[1] if metric.family == "dcg" else 1
        found = replace(found, value=top * found.value, pulls=top * found.pulls)
        return Measurement(self._estimate(found, metric), found.users)

    def protocol(self, metrics: list[Metric]) -> str:
        world = self.exposure.world
        text = (
            f"Corrected figures speak for all {len(world.users):,} users and {len(world.items):,} items, "
            "logged or not."
        )
        if any(metric.k for metric in metrics):
            ranked = "the user's own test items, which the log chose, so some bias remains"
            ranked = ranked if self.among == "test" else self.ranker.all_items
            text += (
                f" Corrected ranking metrics rank {ranked}. Ties are averaged, users with no positive count, "
                "and recall is the share of all users' positives."
            )
        return text

    def _by(self, name: str, metric: Metric) -> tuple[Influence, Stakes]:
        total = self._total(metric)
        if name != "naive":
            self._require_contrast(metric)
        if metric.family == "recall":
            if not ESTIMATORS[name].imputers:  # a ratio of two weighted sums is self-normalised already
                return self._recall(total, weighted=ESTIMATORS[name].weighted)
            (hits, stakes), (likes, _) = total.by(name), self._all_likes.by(name)
            if likes.value <= 0:
                raise CannotTell("it finds no positives")
            return hits.over(likes), stakes
        if self._only_positives and name != "naive":
            if name != "ips":
                raise CannotTell(_NO_NEGATIVES)
            if self.exposure.fitted:
                raise CannotTell("exposure guessed from positives has no scale; recall needs none")
        if self.among == "test" and metric.k and name == "ips":
            raise CannotTell(_OWN_ITEMS)
        return total.by(name)

    def _require_contrast(self, metric: Metric) -> None:
        if metric.k and self._only_positives and self.among == "test":
            raise CannotTell("only positives are ranked, so any order of them scores the same")

    def _recall(self, total: Total, *, weighted: bool) -> tuple[Influence, Stakes]:
        name = "ips" if weighted else "naive"
        if not self._likes.value.any():
            raise CannotTell("no user has a positive outcome")
        # The hits may be few; what must suffice is the logged part of the lists, and the positives.
        hits, stakes = (total if weighted else replace(total, all_worth=None)).by(name)
        likes, _ = replace(self._all_likes, all_worth=None, worth=self._likes.value).by(name)
        return hits.over(likes), stakes

    def _calibration(self, rows: np.ndarray | bool, *, weighted: bool = True) -> Measurement:
        world, pairs, rows = self.exposure.world, self.exposure.pairs, rows & (self.ranker.scores > -np.inf)
        assert world.outcome is not None
        weight = pairs.spread(self.exposure.inverse if weighted else np.ones(len(pairs.user)), len(world))[
            rows
        ]
        try:
            if weighted:
                require_enough(weight, world.user[rows], self.exposure)
        except CannotTell as reason:
            return cannot_tell(str(reason))
        return measure_calibration(world.user[rows], self.ranker.scores[rows], world.outcome[rows], weight)

    def _estimate(self, found: Influence, metric: Metric) -> Estimate:
        estimate = found.estimate(metric.bounds)
        return estimate.map(np.sqrt) if metric.family == "rmse" else estimate

    def _total(self, metric: Metric) -> Total:
        if metric not in self._totals:
            self._totals[metric] = self._errors(metric) if metric.family in ERRORS else self._gains(metric)
        return self._totals[metric]

    def _errors(self, metric: Metric) -> Total:
        world, pairs = self.exposure.world, self.exposure.pairs
        assert world.outcome is not None
        scored = self.ranker.scores > -np.inf
        errors = pairs.mean(np.where(scored, loss(metric, self.ranker.scores, world.outcome), 0))
        cells: Cells | str = "it needs a score for every user and item, not only for the test's pairs"
        if (self._grid.scored[2] > -np.inf).all() and scored.all():
            cells = self._grid
        worth = scored[pairs.first] / len(world.items)
        imputers = Imputers(self._likes.scored, errors, self.exposure)
        return Total(self.exposure, imputers, worth, np.ones(len(world.users)), cells)

    def _gains(self, metric: Metric) -> Total:
        lists, pairs, own = self._lists, self.exposure.pairs, self.among == "test"
        worth = lists.worth(metric) / (metric.k if metric.family == "precision" else 1)
        logged = PairValues(lists.user, lists.item, worth, 0)(pairs.user, pairs.item)
        unseen_only = self.ranker.omits_training and not own
        if self._only_positives:
            return Total(self.exposure, self._likes, logged, None, _NO_NEGATIVES, unseen_only)
        user, item, worth = (column[worth > 0] for column in (lists.user, lists.item, worth))
        cells = _OWN_ITEMS if own else Cells((user, item, self.ranker.score(user, item)), worth)
        all_worth: np.ndarray = np.bincount(user, worth, len(self.exposure.world.users))
        if own and all_worth.any():  # users with no test items have no list, so the others stand for them
            all_worth *= len(all_worth) / np.count_nonzero(all_worth)
        return Total(self.exposure, self._likes, logged, all_worth, cells, unseen_only, complete=not own)

    @property
    def _only_positives(self) -> bool:
        return self.exposure.world.outcome is None

    @cached_property
    def _lists(self) -> Lists:
        if self.among == "all":
            return self.ranker.lists(self.depth)
        return Lists.top(*self._likes.scored, self.depth)

    @cached_property
    def _likes(self) -> Imputers:
        pairs = self.exposure.pairs
        scored = pairs.user, pairs.item, self.ranker.scores[pairs.first]
        return Imputers(scored, pairs.any(self.relevant).astype(np.float64), self.exposure)

    @cached_property
    def _all_likes(self) -> Total:
        """Recall's denominator: positives among all pairs, whether or not they could be listed."""
        users, items = len(self.exposure.world.users), len(self.exposure.world.items)
        cells = replace(self._grid, worth=self._grid.worth * items)
        return Total(
            self.exposure, self._likes, np.ones_like(self._likes.value), np.full(users, items), cells
        )

    @cached_property
    def _grid(self) -> Cells:
        users, items = len(self.exposure.world.users), len(self.exposure.world.items)
        draws = min(max(MOST_CELLS // users, _FEWEST_DRAWS), items)
        rng = np.random.default_rng(self.seed)
        # A run of a shuffled catalogue, from a random start, is a draw without repeats.
        steps = rng.integers(items, size=(users, 1)) + np.arange(draws) if draws < items else np.arange(items)
        item = np.broadcast_to(rng.permutation(items)[steps % items], (users, draws)).ravel()
        user = np.repeat(np.arange(users), draws)
        return Cells(
            (user, item, self.ranker.score(user, item)), np.full(len(user), 1 / draws), draws / items
        )

"""The demo: in a simulated shop the truth is known, so the bias and its correction can be measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recausal.data.files import together
from recausal.data.tables import write_table
from recausal.evaluation.evaluate import evaluate
from recausal.models.recommender import Recommender
from recausal.report.blocks import Bars, Block, Grid, Heading, Intervals, Lines, Series, Text
from recausal.report.result import Result
from recausal.simulate import Shop, shop
from recausal.stats.estimate import Estimate
from recausal.training.train import train

_STARS = np.arange(1, 6)
_PLAIN, _SHIFTED, _DEBIASED = "Plain", "Plain with the random sample, mean corrected", "Debiased"


@dataclass(repr=False)
class Demo(Result):
    world: Shop
    model: Recommender
    truth: np.ndarray
    predictions: dict[str, np.ndarray]
    scores: dict[str, dict[str, Estimate]]

    @property
    def title(self) -> str:
        return "Debiasing a simulated shop"

    def conclusion(self) -> str:
        plain, shifted, debiased = (
            float(self.scores[name]["rmse"]) for name in (_PLAIN, _SHIFTED, _DEBIASED)
        )
        return (
            "Shoppers mostly rate what they like: the log averages "
            f"{self.world.log['rating'].to_numpy().mean():.2f} "
            f"stars, the truth {self.truth.mean():.2f}. The tuned plain model misses the true ratings by "
            f"{plain:.2f} stars (RMSE). With {len(self.world.random)} random ratings, recausal chose "
            f"{self.model.method} and misses by {debiased:.2f}, {1 - debiased / plain:.0%} less. "
            f"Correcting only the plain model's mean gives {shifted:.2f}."
        )

    def blocks(self) -> list[Block]:
        rows = [
            [name, self.predictions[name].mean(), *scores.values()] for name, scores in self.scores.items()
        ]
        mix = {"log": self.world.log["rating"].to_numpy(), "truth": self.truth}
        return [
            Heading("Against the truth"),
            Grid(
                ["Model", "Mean prediction", "RMSE", "nDCG@10"],
                rows,
                f"On all {len(self.truth):,} user-item pairs; four stars or more is a positive. Part of "
                "a rating is noise that no model can predict.",
                decimals=3,
            ),
            Intervals(
                "Distance from the truth",
                {name: each["rmse"] for name, each in self.scores.items()},
                "RMSE in stars",
            ),
            Bars(
                "The log flatters the shop",
                [str(stars) for stars in _STARS],
                {name: np.bincount(ratings, minlength=6)[1:] / len(ratings) for name, ratings in mix.items()},
                "Stars",
                "Share of ratings",
            ),
            Lines(
                "What a prediction is worth",
                {name: self._calibration(self.predictions[name]) for name in (_PLAIN, _DEBIASED)},
                "Predicted stars",
                "True stars, on average",
                diagonal=True,
                caption="An honest model follows the diagonal.",
            ),
            Heading("What train could tell without the truth"),
            Text(self.model.conclusion()),
        ]

    def _calibration(self, predicted: np.ndarray) -> Series:
        groups = np.array_split(np.argsort(predicted), 20)
        return Series(
            [predicted[group].mean() for group in groups], [self.truth[group].mean() for group in groups]
        )

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(
            {"model": name, "metric": metric, "value": each.value, "low": each.low, "high": each.high}
            for name, scores in self.scores.items()
            for metric, each in scores.items()
        )

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.model.method, "scores": self.scores, "training": self.model.to_dict()}


def demo(out: Path | None = None, seed: int = 0) -> Demo:
    """Train on a biased simulated log and score against the truth. With `out`, keep the files there."""
    world = shop(seed=seed)
    truth = world.truth()
    model = train(world.log, world.random, seed=seed, trials=15)
    plain = train(world.log, method="naive", seed=seed, trials=15)
    pooled = train(world.log, world.random, method="naive", seed=seed, trials=15).predict(truth)
    predictions = {
        _PLAIN: plain.predict(truth),
        _SHIFTED: np.clip(pooled - pooled.mean() + world.random["rating"].to_numpy().mean(), 1, 5),
        _DEBIASED: model.predict(truth),
    }
    scores = {}
    for name, predicted in predictions.items():
        table = truth.select("user", "item", score=predicted)
        result = evaluate(table, truth, metrics=["rmse", "ndcg@10"], positive=4, test_is_random=True)
        scores[name] = {metric: result[metric] for metric in ("rmse", "ndcg@10")}
    report = Demo(world, model, truth["rating"].to_numpy(), predictions, scores)
    if out is not None:
        with together():
            for name, table in (("log", world.log), ("random", world.random), ("truth", truth)):
                write_table(table, out / f"{name}.csv")
            model.save(out / "shop.recausal")
            report.to_html(out / "report.html")
    return report

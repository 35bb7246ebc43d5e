"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recausal.errors import Diverged, InputError
from recausal.models.backbones.catalogue import Backbone
from recausal.models.checkpoints import Checkpoint, Standing
from recausal.models.composing import vectors_of
from recausal.models.factors import Factors
from recausal.models.gradient.average import LOOKS, Average
from recausal.models.gradient.isolation import isolated, reseed
from recausal.models.gradient.optimiser import LazyAdam
from recausal.models.gradient.probe import probe
from recausal.models.gradient.sampler import Batch, Sampler
from recausal.models.gradient.tables import Table
from recausal.models.gradient.tower import Tower, refresh
from recausal.models.gradient.world import World
from recausal.models.histories import Histories
from recausal.models.network import Blueprint, Network
from recausal.models.scales import Shrinkage
from recausal.models.solution import Solution
from recausal.models.task import Task
from recausal.parallel.local import thread_count

MOST_EPOCHS = 200  # with a validation loss to stop on
_THREADED_FROM = 100_000  # rows; smaller fits gain nothing, and one thread always rounds alike
_RUNAWAY = 100  # times the first batch's loss


@dataclass(frozen=True)
class Schedule:
    """Without `iterations`, it stops once `monitor` has not fallen for `patience` epochs."""

    learning_rate: float
    iterations: int | None = None
    batch_size: int | None = None
    patience: int = 4
    monitor: Callable[[Factors], float] | None = None
    checkpoint: Checkpoint | None = None
    seed: int = 0


def descend(
    task: Task,
    backbone: Backbone,
    world: World,
    histories: Histories | None,
    shrinkage: Shrinkage,
    schedule: Schedule,
    start: Solution | None = None,
) -> Solution:
    """Minimise `task`, afresh or from where `start` left off. `start` is not changed."""
    with isolated(thread_count() if len(task.rows) >= _THREADED_FROM else 1, world.device):
        if backbone.foreign:
            probe(backbone, world)
        reseed(schedule.seed, world.device)
        run = _Run(task, backbone, world, shrinkage, schedule.learning_rate)
        size = schedule.batch_size or int(
            np.clip(len(task.rows) / backbone.steps, 256, backbone.largest_batch)
        )
        sampler = Sampler(world, task.rows, task.columns, histories, backbone.reads, size)
        monitor = None if schedule.iterations or not task.watched else schedule.monitor
        epochs = schedule.iterations or (backbone.epochs if monitor is None else MOST_EPOCHS)

        standing = (schedule.checkpoint and schedule.checkpoint.read()) or Standing(
            latest=start.progress if start else None
        )
        if standing.latest is not None:
            run.restore(standing.latest)
        while standing.epoch < epochs and standing.epoch - standing.best_epoch < schedule.patience:
            run.epoch(sampler, schedule.seed, standing.epoch)
            standing.epoch += 1
            if monitor is None:
                standing.best_epoch = standing.epoch
            elif (loss := monitor(run.factors())) < standing.best_loss:
                standing.best, standing.best_epoch, standing.best_loss = run.arrays(), standing.epoch, loss
            if schedule.checkpoint and schedule.checkpoint.due():
                schedule.checkpoint.write(replace(standing, latest=run.arrays()))
        if standing.best is not None:
            run.restore(standing.best)
        progress = standing.best or run.arrays()
        if schedule.checkpoint:
            schedule.checkpoint.write(Standing(epochs, standing.best_epoch, latest=progress))
        with run.average.in_place():
            return replace(run.solution(), epochs=standing.best_epoch, progress=progress)


class _Run(nn.Module):
    """The towers and their optimiser."""

    def __init__(
        self, task: Task, backbone: Backbone, world: World, shrinkage: Shrinkage, rate: float
    ) -> None:
        super().__init__()
        self.task, self.backbone, self.world, self.rate = task, backbone, world, rate
        common = backbone.build(world) if task.shared else None
        self.towers: Any = nn.ModuleDict()
        for name, level in task.towers.items():
            module = backbone.build(world) if common is None else common
            self.towers[name] = Tower(world, module, biases=shrinkage.biases, level=level, shares=task.shared)
        self.modules_in_use = list(dict.fromkeys(tower.backbone for tower in self.towers.values()))
        self.towers.update(task.parts(world) if task.parts else {})
        self.towers.to(world.device)

        rows = task.rows
        weight = np.broadcast_to(task.weight, len(rows))
        self.ridges = shrinkage.ridges(rows, weight)
        masses = (
            np.bincount(rows.user, weight, rows.user_count),
            np.bincount(rows.item, weight, rows.item_count),
        )
        on_biases, on_factors = task.curvature, task.noise * backbone.shrinkage
        ridges = {}
        for table in (each for each in self.towers.modules() if isinstance(each, Table)):
            mass, strength = masses[table.side], (on_biases if table.bias else on_factors) / len(rows)
            # No batch may ever come to shrink the random start of an id without rows.
            table.own.data[world.tensor(np.flatnonzero(mass == 0))] = 0
            for parameter, ridge in table.ridges(shrinkage, self.ridges[table.side], mass):
                ridges[parameter] = world.tensor(ridge * strength)
        self.optimiser = LazyAdam(list(self.towers.parameters()), ridges, rate)
        self.average = Average(list(self.towers.parameters()))
        self.first_loss: Tensor
        self.register_buffer("first_loss", torch.full((1,), math.nan, device=world.device))

    def epoch(self, sampler: Sampler, seed: int, earlier: int) -> None:
        # Seeded by the number of steps so far, a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([seed, int(self.optimiser.steps)])
        reseed(int(rng.integers(2**62)), self.world.device)
        self.train()
        total = torch.zeros_like(self.first_loss)
        looks = range(sampler.steps)[:: -max(sampler.steps // LOOKS, 1)][::-1]
        for batch in sampler.epoch(rng):
            batch.epoch = earlier
            loss = self._loss(batch)
            loss.backward()
            self.optimiser.step()
            if batch.number in looks:
                self.average.look(earlier * len(looks) + looks.index(batch.number))
            total += loss.detach()
            self.first_loss.copy_(self.first_loss.where(self.first_loss.isfinite(), loss.detach()))
        total += self._loss(batch).detach()  # no other loss shows what the last step did
        if not abs(float(total)) / (sampler.steps + 1) < _RUNAWAY * (abs(float(self.first_loss)) + 1):
            raise self._diverged()

    def _loss(self, batch: Batch) -> Tensor:
        for module in self.modules_in_use:
            refresh(module)
        batch.extra_losses.clear()
        loss = self.task.loss(self.towers, batch)
        return loss + sum(batch.extra_losses) * (self.task.noise / len(batch))

    def factors(self) -> Factors:
        with self.average.in_place():
            return self.served().served()

    @torch.no_grad()
    def served(self) -> Solution:
        self.eval()
        for module in self.modules_in_use:
            refresh(module)
        task = self.task

        def vectors(name: str) -> tuple[np.ndarray, np.ndarray]:
            return vectors_of(Solution(*self.towers[name].served(self.towers[name], self.backbone.build)))

        if task.serve is not None:
            solution = task.serve(self.towers, vectors)
        else:
            items_from = self.towers[task.items_from] if task.items_from else self._main
            model, width = self._main.served(items_from, self.backbone.build)
            model = replace(model, shift=task.shift, scale=task.scale, sigmoid=task.sigmoid)
            solution = Solution(model, width, *self.ridges, 1.0, task.shift, task.scale)
        if not (np.isfinite(solution.factors.users).all() and np.isfinite(solution.factors.items).all()):
            raise self._diverged()
        return solution

    def solution(self) -> Solution:
        solution, main, backbone = self.served(), self._main, self.backbone
        network = None
        if self.task.towers and (backbone.foreign or backbone.reads != "ids"):
            arrays = {f"weights.{name}": array for name, array in _copied(main.backbone).items()}
            if main.emphasis is not None:
                arrays["emphasis"] = main.emphasis.detach().cpu().numpy().copy()
            blueprint = Blueprint(
                backbone=backbone.name, foreign=backbone.foreign, reads=backbone.reads, shape=self.world.shape
            )
            network = Network(blueprint, arrays | dict(self.world.arrays), backbone.module)
        return replace(solution, network=network)

    def arrays(self) -> dict[str, np.ndarray]:
        return _copied(self)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        try:
            self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        except RuntimeError:
            raise InputError(
                "A checkpoint does not fit the backbone as it is now. Empty that folder."
            ) from None

    @property
    def _main(self) -> Tower:
        return next(iter(self.towers.values()))

    def _diverged(self) -> Diverged:
        return Diverged(
            f"The fit diverged. Lower `learning_rate` from {self.rate:g}, raise `regularization` or `clip`, "
            "or look for extreme outcomes or weights."
        )


def _copied(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}

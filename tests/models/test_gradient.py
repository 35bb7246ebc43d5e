"""The gradient solver against least squares, dense sums and its own unbroken runs."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

torch = pytest.importorskip("torch")

import recausal as rc  # noqa: E402
from recausal.methods.baselines import bpr  # noqa: E402
from recausal.models import checkpoints, least_squares  # noqa: E402
from recausal.models.backbones.catalogue import BACKBONES  # noqa: E402
from recausal.models.factors import Factors, stacked  # noqa: E402
from recausal.models.gradient import loop, optimiser, sampler  # noqa: E402
from recausal.models.gradient.squared import squared_task  # noqa: E402
from recausal.models.gradient.tower import Tower, refresh  # noqa: E402
from recausal.models.gradient.world import World  # noqa: E402
from recausal.models.histories import Histories  # noqa: E402
from recausal.models.network import Shape  # noqa: E402
from recausal.models.objective import Objective, Rows  # noqa: E402
from recausal.models.scales import Shrinkage, label_scale  # noqa: E402
from recausal.models.side import SideFeatures  # noqa: E402

USERS, ITEMS, ROWS = 30, 20, 400
BIASED = Shrinkage(0.3, 0.5, 2.0, 4.0, 0.5, 2.0)
CELLS = np.divmod(np.arange(USERS * ITEMS), ITEMS)


def objectives():
    """Rows have repeats, and the first user and item have none."""
    rng = np.random.default_rng(0)
    user, item = (rng.integers(1, count, size=ROWS, dtype=np.int32) for count in (USERS, ITEMS))
    users, items = rng.normal(size=(USERS, 2)), rng.normal(size=(ITEMS, 2))
    rows, weight = Rows(user, item, USERS, ITEMS), rng.uniform(0.5, 3, ROWS)
    label = 3 + (users @ items.T)[user, item] + item / 10 + rng.normal(0, 0.3, ROWS)
    imputer = Factors(stacked(users + rng.normal(0, 0.5, users.shape)), stacked(items), 3.5, 0.7)
    cell_weights = rng.uniform(0.5, 1.5, USERS), rng.uniform(0.5, 1.5, ITEMS)
    return {
        "plain": Objective(rows, label),
        "weighted": Objective(rows, label, weight),
        "dr": Objective(rows, label, weight, 0.4 * weight, imputer, *cell_weights),
        "wmf": Objective(rows.take(label > 4.5), 1.0, 6.0, 1.0, 0.0, 1.0),
    }


OBJECTIVES = objectives()


def world_of(arrays=None, users=USERS, items=ITEMS, factors=2):
    return World(Shape(users=users, items=items, factors=factors), arrays or {})


def descend(objective, shrinkage=BIASED, world=None, **schedule):
    world, scale = world or world_of(), label_scale(objective) if shrinkage.biases else (0.0, 1.0)
    task = squared_task(objective, world, *scale)
    return loop.descend(task, BACKBONES["mf"], world, None, shrinkage, loop.Schedule(0.05, **schedule))


def exact(objective, shrinkage=BIASED, **features):
    solution = least_squares.solve(objective, factors=2, iterations=300, **vars(shrinkage), **features)
    return solution.factors.score(*CELLS)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_both_solvers_reach_the_same_optimum(name):
    objective, shrinkage = OBJECTIVES[name], Shrinkage(0.1, 0.5) if name == "wmf" else BIASED
    reached = descend(objective, shrinkage, iterations=400, batch_size=ROWS).factors.score(*CELLS)
    assert reached == pytest.approx(exact(objective, shrinkage), abs=0.01)


def test_both_solvers_reach_the_same_optimum_with_features():
    rng, arrays, features = np.random.default_rng(1), {}, {}
    for name, count in (("user_features", USERS), ("item_features", ITEMS)):
        matrix = sparse.csr_array(rng.normal(size=(count, 3)) * (rng.random((count, 3)) < 0.6), dtype="f")
        parts = {"offsets": matrix.indptr, "index": matrix.indices, "value": matrix.data, "count": [3]}
        arrays |= {f"{name}.{part}": np.asarray(array) for part, array in parts.items()}
        features[name] = SideFeatures(matrix)
    objective = OBJECTIVES["weighted"]
    reached = descend(objective, world=world_of(arrays), iterations=400, batch_size=ROWS).factors.score(
        *CELLS
    )
    assert reached == pytest.approx(exact(objective, **features), abs=0.01)
    assert np.abs(reached - exact(objective)).max() > 0.1


@pytest.mark.parametrize("dense_up_to", [0, 10**6])
def test_lazy_and_dense_ridges_lead_small_batches_to_the_optimum(monkeypatch, dense_up_to):
    monkeypatch.setattr("recausal.models.gradient.tables._DENSE_UP_TO", dense_up_to)
    objective = OBJECTIVES["plain"]
    task = squared_task(objective, world_of(), *label_scale(objective))
    schedule = loop.Schedule(0.01, iterations=80, batch_size=16)
    reached = loop.descend(task, BACKBONES["mf"], world_of(), None, BIASED, schedule).factors.score(*CELLS)
    gap, gap_to_half = (
        np.std(reached - exact(objective, replace(BIASED, regularization=each))) for each in (0.3, 0.15)
    )
    assert gap < 0.03
    assert gap_to_half > 3 * gap


@pytest.mark.parametrize("name", ["mf", "ncf", "lightgcn", "multvae"])
@pytest.mark.parametrize(("factor_pseudo_label", "size"), [(True, 16), (False, 50)])
def test_batches_estimate_the_sum_over_all_cells(name, factor_pseudo_label, size):
    objective, backbone = OBJECTIVES["dr"], BACKBONES[name]
    objective = replace(
        objective, pseudo_label=replace(objective.pseudo_label, sigmoid=not factor_pseudo_label)
    )
    rows = objective.rows
    histories = Histories.of(rows, None, "events", None)
    lists = {"offsets": histories.indptr, "index": histories.item, "value": histories.value}
    world = world_of({f"history.{part}": array for part, array in lists.items()})
    torch.manual_seed(0)
    tower = Tower(world, backbone.build(world), biases=True, level=0.0, shares=False).eval()
    tower.requires_grad_(False)
    for parameter in tower.parameters():
        parameter.normal_(0, 0.7)
    refresh(tower.backbone)
    model = replace(tower.served(tower, build=None)[0], shift=4.0)
    errors = (model.score(*CELLS) - objective.pseudo_label.score(*CELLS)) ** 2
    wanted = np.outer(*objective.cell_weights).ravel() @ errors / objective.weight.sum()

    whole, on_rows = (
        squared_task(each, world, 4.0, 1.0) for each in (objective, replace(objective, user_weight=0))
    )
    batches, rng = (
        sampler.Sampler(world, rows, whole.columns, histories, backbone.reads, size),
        np.random.default_rng(0),
    )
    estimates = [
        float(whole.loss({"main": tower}, batch) - on_rows.loss({"main": tower}, batch))
        for _ in range(100)
        for batch in batches.epoch(rng)
    ]
    assert np.mean(estimates) == pytest.approx(wanted, rel=0.02)


def test_the_sum_over_all_cells_never_rewards_a_sequence_model_for_its_own_rows():
    """The only error is each row's, as the user was just then. Taking it out of the sum would go below 0."""
    user = np.repeat(np.arange(4), 5)
    rows = Rows(user, np.arange(20), 4, 20, np.arange(20))
    histories, world = Histories.of(rows, None, "events", None), world_of(users=4)
    tower = SimpleNamespace(
        is_dot=True, score=torch.linalg.vecdot, users_of=lambda batch: torch.eye(20)[batch.item]
    )
    tower.items = lambda item: torch.eye(20)[item]
    task = squared_task(Objective(rows, 1.0, user_weight=1.0), world, 0.0, 1.0)
    batches = sampler.Sampler(world, rows, task.columns, histories, "sequence", 10)
    rng = np.random.default_rng(0)
    losses = [float(task.loss({"main": tower}, batch)) for _ in range(300) for batch in batches.epoch(rng)]
    assert min(losses) >= 0
    assert np.mean(losses) == pytest.approx(1 / 5, rel=0.05)


def stepped(table, adam, rows):
    torch.nn.functional.embedding(torch.tensor(rows), table, sparse=True).sin().sum().backward()
    adam.step()


def test_untouched_rows_wait_and_then_pay_for_every_step():
    table = torch.nn.Parameter(torch.ones(4, 1))
    adam = optimiser.LazyAdam([table], {table: torch.full((4,), 0.25)}, 0.1)
    for _ in range(4):
        stepped(table, adam, [0, 0])
    assert table[0] < 1
    assert (table[1:] == 1).all()
    stepped(table, adam, [1])
    assert float(adam.moments[0].mean[1]) == pytest.approx(0.1 * (math.cos(1) + 5 * 2 * 0.25))


def test_a_large_table_has_a_sparse_slope():
    table = world_of(users=50_000).user_table()
    table.of_ids(torch.tensor([7, 9, 7])).sum().backward()
    assert table.own.grad.coalesce().indices().tolist() == [[7, 9]]


def test_the_compiled_update_is_the_one_for_any_device_and_both_are_adam():
    rng = np.random.default_rng(0)
    start, ridge, draws = torch.tensor(rng.normal(size=(9, 5))), torch.rand(9), rng.integers(9, size=(20, 4))
    tables = [torch.nn.Parameter(start.to(kind, copy=True)) for kind in (torch.float32, torch.float64)]
    for table in tables:
        adam = optimiser.LazyAdam([table], {table: ridge}, 0.1)
        assert isinstance(adam.moments[0], optimiser._Compiled) == (table.dtype == torch.float32)
        for rows in draws:
            stepped(table, adam, rows)
    assert torch.allclose(tables[0].double(), tables[1], atol=1e-4)

    ours, theirs = (torch.nn.Parameter(start.float()) for _ in range(2))
    adam, plain = optimiser.LazyAdam([ours], {ours: ridge}, 0.1), torch.optim.Adam([theirs], 0.1, (0.9, 0.99))
    for _ in range(20):
        (ours.sin().sum() + theirs.sin().sum() + (ridge[:, None] * theirs**2).sum()).backward()
        adam.step()
        plain.step()
        plain.zero_grad()
    assert torch.allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("count", [3, ITEMS])
@pytest.mark.parametrize("sieve_bytes", [1, 1 << 20])
def test_negatives_mask_what_the_user_has(monkeypatch, count, sieve_bytes):
    monkeypatch.setattr(sampler, "_SIEVE_BYTES", sieve_bytes)
    rows, world = OBJECTIVES["plain"].rows, world_of()
    had = np.zeros((USERS, ITEMS), bool)
    had[rows.user, rows.item] = True
    tower = Tower(world, BACKBONES["mf"].build(world), biases=False, level=0.0, shares=False)
    batches = list(sampler.Sampler(world, rows, {}, None, "ids", 70).epoch(np.random.default_rng(0)))
    assert sorted(torch.cat([batch.index for batch in batches]).tolist()) == list(range(ROWS))
    for batch in batches:
        (lists, unseen), users = batch.negatives(count), tower.users_of(batch)
        own = lists[torch.arange(len(batch)) % len(lists)]
        assert (unseen.numpy() == ~had[batch.user[:, None], own]).all()
        scores = (users @ tower.items(torch.arange(ITEMS)).T).gather(1, own)
        assert torch.allclose(tower.against(users, lists), scores, atol=1e-6)


def test_the_losses_of_bpr_by_hand():
    own, others = torch.tensor([[2.0], [0.0]]), torch.tensor([[1.0, 3.0, 9.0], [1.0, 1.0, 1.0]])
    unseen = torch.tensor([[True, True, False], [False, False, False]])
    pairwise, softmax = math.log((1 + 1 / math.e) * (1 + math.e)) / 2, math.log(1 + 1 / math.e + math.e)
    assert bpr.pairwise(own, others, unseen).tolist() == pytest.approx([pairwise, 0])
    assert bpr.softmax(own, others, unseen).tolist() == pytest.approx([softmax, 0])


def test_early_stopping_returns_the_best_epoch():
    losses, watched = iter([5, 4, 4.5, 3, 3.5, 3, 6, 0]), []

    def monitor(model):
        watched.append(model.score(*CELLS))
        return next(losses)

    stopped = descend(OBJECTIVES["plain"], monitor=monitor, patience=3, batch_size=100)
    assert (stopped.epochs, len(watched)) == (4, 7)
    assert (stopped.factors.score(*CELLS) == watched[3]).all()
    assert (
        descend(OBJECTIVES["plain"], iterations=4, batch_size=100).factors.score(*CELLS) == watched[3]
    ).all()


@pytest.fixture(scope="module")
def log():
    rows = rc.simulate.shop(60, 30, rows_per_user=12).log
    return rows.with_columns(timestamp=np.random.default_rng(0).permutation(len(rows)))


def predictions(log, method="naive", **options):
    options = {"solver": "gradient", "tune": False, "factors": 4, "progress": False} | options
    return np.asarray(rc.train(log, method=method, **options).predict(log))


class Epochs:
    """Counts the epochs that are run, and interrupts when `left` runs out."""

    def __init__(self, monkeypatch):
        self.run, self.left, epoch = 0, math.inf, loop._Run.epoch

        def counted(*arguments):
            if self.left == 0:
                self.left = math.inf
                raise KeyboardInterrupt
            self.run, self.left = self.run + 1, self.left - 1
            epoch(*arguments)

        monkeypatch.setattr(loop._Run, "epoch", counted)
        monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)

    def interrupt(self, after, *arguments, **options):
        self.run, self.left = 0, after
        with pytest.raises(KeyboardInterrupt):
            predictions(*arguments, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"backbone": "sasrec", "method": "bpr", "iterations": 5},
        {"method": "dr-jl", "iterations": 6},
        {"tune": True, "trials": 1, "learning_rate": 0.1, "patience": 2},
    ],
)
def test_an_interrupted_fit_resumes_to_the_same_model(monkeypatch, tmp_path, log, options):
    epochs = Epochs(monkeypatch)
    unbroken, total = predictions(log, **options), epochs.run
    for after in (2, total - 1):
        epochs.interrupt(after, log, checkpoint=tmp_path, **options)
        assert (predictions(log, checkpoint=tmp_path, **options) == unbroken).all()
        assert epochs.run == total
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("changed", ["rating", "timestamp", "seed", "learning_rate"])
def test_a_checkpoint_of_another_fit_is_never_used(monkeypatch, tmp_path, log, changed):
    epochs, options = Epochs(monkeypatch), {"backbone": "sasrec", "iterations": 3}
    epochs.interrupt(2, log, checkpoint=tmp_path, **options)
    if changed in log.columns:
        log = log.with_columns(log[changed].reverse())
    else:
        options[changed] = {"seed": 1, "learning_rate": 0.01}[changed]
    resumed = predictions(log, checkpoint=tmp_path, **options)
    assert epochs.run == 2 + 3
    assert (resumed == predictions(log, **options)).all()


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("method", ["naive", "bpr"])
@pytest.mark.parametrize("length", [{}, {"iterations": 1, "batch_size": 10_000}])
def test_divergence_is_an_error_with_advice(log, backbone, method, length):
    with pytest.raises(rc.InputError, match="Lower `learning_rate`"):
        predictions(log, method, backbone=backbone, learning_rate=1e6, **length)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_a_bad_device_is_a_clear_error(log, device):
    with pytest.raises(rc.InputError, match=f"cannot use device='{device}'.*auto, cpu or cuda"):
        predictions(log, device=device)


def test_the_seed_decides_the_model_and_torch_is_left_alone(log):
    options, threads = {"backbone": "multvae", "iterations": 2, "device": "cpu"}, torch.get_num_threads()
    first = predictions(log, **options)
    state = torch.manual_seed(5).get_state()
    torch.set_num_threads(3)
    try:
        assert (predictions(log, **options) == first).all()
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.tensor(1e-20).square() > 0
    assert (predictions(log, seed=1, **options) != first).any()


def test_the_callers_torch_modes_do_not_change_the_model(log):
    options = {"backbone": "ncf", "iterations": 1, "device": "cpu"}
    first = predictions(log, **options)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            assert (predictions(log, **options) == first).all()
            assert (torch.get_default_dtype(), torch.is_inference_mode_enabled()) == (torch.float64, True)
    finally:
        torch.set_default_dtype(torch.float32)

"""Tuning in waves: what is sent to a worker, and one method's budget."""

import pickle
from dataclasses import replace

import pytest
from joblib.externals.loky.backend.reduction import dumps

import recausal as rc
from recausal.methods.registry import every_method
from recausal.models.backbones.catalogue import find_backbone
from recausal.report.progress import Progress
from recausal.training.candidates import LineUp
from recausal.training.job import read_job
from recausal.training.request import read_request

SHOP = rc.simulate.shop(100, 40, rows_per_user=10, random_rows=150)


def test_every_method_and_its_settings_equal_their_copies():
    for recipe in every_method():
        for name in recipe.backbones or ["mf"]:
            method = recipe.on(find_backbone(name))
            settings = method.settings.model_construct()
            assert pickle.loads(dumps((method, settings))) == (method, settings)


@pytest.mark.parametrize(("name", "trials"), [("naive", 1), ("naive", 9), ("eib", 6), ("pd", 7)])
def test_a_method_alone_spends_its_trials_and_no_other_fit(name, trials):
    request = read_request(name, None, "least-squares", "selection", {}, {})
    job, fitted = read_job(request, SHOP.log, {"random": SHOP.random}, {}, {}), []
    method = job.line_up.eligible[0]

    def fit(data, settings):
        fitted.append(settings)
        return method.fit(data, settings)

    alone = LineUp(replace(method, fit=fit), [], method.target, False, request.problem)
    choice = replace(job, line_up=alone).choose(trials, Progress(1), folds=2)
    assert (len(fitted), len(set(fitted))) == (2 * trials, trials)
    assert [(each.method, each.trials) for each in choice.tuning.candidates] == [(name, trials)]

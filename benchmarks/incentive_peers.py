"""EconML's and CausalML's DR learners, for `incentives.py` and `incentives_real.py`.

Run by the Python of an environment that has both: they hold back other libraries' versions.
Arguments: an .npz with x, arm, y and new, which gains each learner's effects on `new` and its seconds;
then any words that mark learners to leave out.
"""

import sys
import time
import warnings

import numpy as np
from causalml.inference.meta import BaseDRRegressor
from econml.dr import DRLearner, LinearDRLearner
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

warnings.simplefilter("ignore")
TREES = {"default": {}, "small": {"num_leaves": 8, "min_child_samples": 200, "learning_rate": 0.07}}


def econml(x, arm, y, new, **trees):
    learner = DRLearner(
        model_propensity=LGBMClassifier(verbose=-1, **trees),
        model_regression=LGBMRegressor(verbose=-1, **trees),
        model_final=LGBMRegressor(verbose=-1, **trees),
        min_propensity=0.02,
        random_state=0,
    )
    return learner.fit(y, arm, X=x).const_marginal_effect(new)


def econml_linear(x, arm, y, new):
    learner = LinearDRLearner(
        model_propensity=LogisticRegression(), model_regression=LinearRegression(), random_state=0
    )
    return learner.fit(y, arm, X=x, inference=None).const_marginal_effect(new)


def causalml(x, arm, y, new, **trees):
    # Its own propensity model is linear and slow, so it is given a better and quicker one.
    chances = LGBMClassifier(verbose=-1, **trees).fit(x, arm).predict_proba(x)
    given = {
        at: (chances[:, at] / (chances[:, at] + chances[:, 0])).clip(0.02, 0.98)
        for at in range(1, arm.max() + 1)
    }
    learner = BaseDRRegressor(LGBMRegressor(verbose=-1, **trees), control_name=0)
    learner.fit(x, arm, y, p=given, seed=0)
    return learner.predict(new)


LEARNERS = {
    f"{run.__name__}, {name} trees": (run, trees)
    for run in (econml, causalml)
    for name, trees in TREES.items()
}
LEARNERS["econml, linear"] = econml_linear, {}

if __name__ == "__main__":
    data, found = dict(np.load(sys.argv[1])), {}
    for name, (run, trees) in LEARNERS.items():
        if any(word in name for word in sys.argv[2:]):
            continue
        start = time.perf_counter()
        found[name] = run(**data, **trees).reshape(len(data["new"]), -1)
        found[f"seconds {name}"] = time.perf_counter() - start
    np.savez(sys.argv[1], **found)

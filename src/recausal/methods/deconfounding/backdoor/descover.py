"""A user's description suggests items, but so do two shortcuts: the commonest labels, and single keywords.

Topics of the user features are the prior of the user's vector. Serving subtracts what the model says whatever
the topic, and what keywords say beyond their topics. Rajanala et al., SIGIR 2022.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from recausal.methods.baselines.wmf import WMF
from recausal.methods.deconfounding.backdoor.regression import regress
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import EventSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose, vectors_of
from recausal.models.knobs import Knob

_TOPIC_STEPS = 20
_PRIOR_USERS = 10  # a keyword with fewer users than this explains less than half of what they share


class DescoverSettings(EventSettings):
    topics: Annotated[int, Field(ge=1, le=256), Tuned(2, 32)] = 8
    keyword_discount: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.5
    label_discount: Annotated[float, Field(ge=-2, le=2)] = 0.6


def topics_of(words: sparse.csr_array, count: int, seed: int) -> np.ndarray:
    """Each user's shares of the topics, by non-negative factorisation. Below 0, a number is another word."""
    words, rng = sparse.hstack([words.maximum(0), (-words).maximum(0)], "csr"), np.random.default_rng(seed)
    shares, topics = (rng.uniform(0.5, 1.5, (size, count)) for size in words.shape)
    for _ in range(_TOPIC_STEPS):
        for own, other, table in ((topics, shares, words.T), (shares, topics, words)):
            fitted = own @ (other.T @ other)
            own *= np.divide(table @ other, fitted, out=np.zeros_like(own), where=fitted > 0)
    shares *= topics.sum(axis=0)
    total = shares.sum(axis=1, keepdims=True)
    return np.divide(shares, total, out=np.full_like(shares, 1 / count), where=total > 0)


def shortcuts(
    users: np.ndarray, topics: np.ndarray, words: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """The vector of a user averaged over the topics' prior; and each user's part due to keywords alone."""
    of_topic = np.linalg.lstsq(topics, users)[0]
    return topics.mean(axis=0) @ of_topic, words @ regress(words, users - topics @ of_topic, _PRIOR_USERS)


def fit(data: TrainingSet, settings: DescoverSettings) -> Fit:
    from recausal.models.side import SideFeatures

    words = data.propensities.user_matrix
    topics = topics_of(words, settings.topics, data.seed)
    described = replace(data, user_features=SideFeatures(sparse.csr_array(topics)))
    users, items = vectors_of(WMF.fit(described, settings).solution)
    anyone, keywords = shortcuts(users, topics, words)
    terms = [[Dot(1.0, -items @ anyone)], [Dot(users - settings.keyword_discount * keywords, items)]]
    return Fit(compose(data.counts, terms, knob=Knob.on_users(settings.label_discount, 0, 1)))


DESCOVER = Method(
    "descover",
    "observed confounder",
    fit,
    DescoverSettings,
    idea="What an item scores for the average user, or for single keywords, is subtracted.",
    assumes="Topics of the user features are taste. What suits every topic, or follows one keyword, is not.",
    reference="Rajanala et al., SIGIR 2022",
    corrects="popularity",
    fidelity=(
        "a reduction, from the abstract alone, so both subtractions are this library's reading of it: user "
        "features stand for the text and items for venues; non-negative factorisation, fitted first, and wmf "
        "replace the jointly trained neural topic model and text classifier"
    ),
    needs=("user_features",),
    kinds=EVERY_KIND,
    target="order",
    backbones=("mf",),
    problem="popularity",
    knob=Dial(
        "label_discount",
        "the share of an average user's score that is subtracted",
        (0, 0.2, 0.4, 0.6, 0.8, 1),
    ),
    graph="label prior -> click; topic -> keywords -> click; topic -> user -> click; item -> click",
)

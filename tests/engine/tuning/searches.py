"""Small datasets, and helpers that run searches on them."""

import numpy as np

from engine.evaluation.validation import Validation
from engine.learners.context import Context
from engine.tuning.plan import SearchPlan
from engine.tuning.request import Tune
from engine.tuning.search import HyperparameterSearch
from engine.tuning.trials import InMemoryTrialStorage
from tests.engine.learners.training import make_training_set


def make_noisy_data(n_rows=240, task="classification", signal=2.0, seed=0, **roles):
    random = np.random.default_rng(seed)
    values = random.normal(size=(n_rows, 5))
    values[:, 4] = random.integers(0, 6, n_rows)
    target = signal * (values[:, 0] + values[:, 1] * values[:, 2]) + random.normal(size=n_rows)
    if task != "regression" or "offset" in roles:
        target = np.digitize(target, [0] if task == "classification" else [-1, 1, 3])
    return make_training_set(values, target, task, categories={4: 6}, **roles)


def make_search_plan(algorithm, data=None, params=None, validation=None, **tune):
    data = make_noisy_data() if data is None else data
    return SearchPlan(algorithm, params or {}, Tune(**tune), Validation(**validation or {}), data)


def run_search(algorithm, data=None, params=None, validation=None, context=None, limits=None, **tune):
    search = HyperparameterSearch(
        make_search_plan(algorithm, data, params, validation, **tune),
        InMemoryTrialStorage(),
        context or Context(),
        limits,
    )
    search.run_trials()
    return search.train_final_model()

"""`tune` against Optuna over LightGBM at equal time, and a search's speed on one worker and on two."""

import argparse
import io
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import optuna
import pandas as pd

from benchmarks import contenders
from benchmarks.contenders import Contender, Predict
from benchmarks.harness import (
    compute_geometric_mean,
    compute_test_loss,
    generate_dataset,
    load_datasets,
    print_heading,
    print_row,
    split_train_test,
    time_call,
)
from engine.data.folds import make_folds
from engine.data.training_set import TrainingSet
from engine.evaluation.validation import Validation
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.tuning.plan import SearchPlan
from engine.tuning.request import Tune
from engine.tuning.search import HyperparameterSearch
from engine.tuning.trials import InMemoryTrialStorage
from tests.service.harness import Client, Deployment, assert_status

THREADS = 2
MAX_ROWS_FOR_FOLDS = 10_000
MAX_ROUNDS, EARLY_STOPPING_ROUNDS = 2000, 50
PRUNING_INTERVAL = 10


def wrap_treevote_search(seconds: float, n_trials: list[int]) -> Contender:
    """Validation is off, since the Optuna search reports no unbiased score either."""

    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        def train() -> Predict:
            plan = SearchPlan("gradient_boosting", {}, Tune(seconds=seconds), Validation(method="none"), data)
            search = HyperparameterSearch(plan, InMemoryTrialStorage(), Context(threads=threads))
            search.run_trials()
            tuned = search.train_final_model()
            n_trials.append(len(tuned.trials))
            return lambda test: Predictor(tuned.trained.ensemble, test.values.shape[1]).predict(test.values)

        return train

    return prepare


class LightGbmSearch:
    """Optuna's TPE and median pruner over `lightgbm.cv` with early stopping, from the defaults on, then a refit.

    Small sets get five folds and large ones a 20% holdout. The data is binned once. As in `tune`, a trial that reaches
    the end of the budget stops there and counts with its best round so far, and time is reserved for the refit.
    """

    def __init__(self, data: TrainingSet, threads: int, seconds: float) -> None:
        self._data, self._threads, self._deadline = data, threads, time.perf_counter() + seconds
        self._folds = make_folds(data, 5, 0)[: 5 if len(data) <= MAX_ROWS_FOR_FOLDS else 1]
        self._fixed = {
            "objective": {0: "regression", 2: "binary"}.get(data.n_classes, "multiclass"),
            "num_class": data.n_classes if data.n_classes > 2 else 1,
            "num_threads": threads,
            "verbose": -1,
            "bagging_freq": 1,
            "feature_pre_filter": False,
        }
        categories = [index for index, column in enumerate(data.schema.columns) if column.categories]
        self._rows = lightgbm.Dataset(
            data.values, data.target, categorical_feature=categories, free_raw_data=False
        )
        self._best_loss, self._best, self._best_rounds, self._refit_seconds = math.inf, {}, 1, 0.0
        self._is_over = False
        self.study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=6),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=EARLY_STOPPING_ROUNDS),
        )

    def run(self) -> Predict:
        defaults = {"learning_rate": 0.1, "num_leaves": 31, "min_data_in_leaf": 20, "feature_fraction": 1.0}
        self.study.enqueue_trial(defaults | {"bagging_fraction": 1.0, "lambda_l1": 1e-4, "lambda_l2": 1e-4})
        while not self._is_over:
            self.study.optimize(self._score_trial, n_trials=1)
        refit = contenders.wrap_lightgbm(round(1.1 * self._best_rounds), bagging_freq=1, **self._best)
        return refit(self._data, self._threads)()

    def _score_trial(self, trial: optuna.Trial) -> float:
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 256, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 100, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.4, 1.0),
            "bagging_fraction": trial.suggest_float("bagging_fraction", 0.5, 1.0),
            "lambda_l1": trial.suggest_float("lambda_l1", 1e-4, 10.0, log=True),
            "lambda_l2": trial.suggest_float("lambda_l2", 1e-4, 10.0, log=True),
        }
        start, losses, refit_seconds = time.perf_counter(), [], []

        def record_round(state: lightgbm.callback.CallbackEnv) -> None:
            losses.append(state.evaluation_result_list[0][2])
            refit_seconds.append(1.25 * 1.1 * (time.perf_counter() - start) / len(self._folds))
            best = int(np.argmin(losses))
            if losses[best] < self._best_loss:
                self._best_loss, self._best = losses[best], params
                self._best_rounds, self._refit_seconds = best + 1, refit_seconds[best]
            self._is_over = time.perf_counter() + self._refit_seconds > self._deadline
            if self._is_over or len(losses) - best > EARLY_STOPPING_ROUNDS:
                raise lightgbm.callback.EarlyStopException(best, state.evaluation_result_list)
            if len(losses) % PRUNING_INTERVAL == 0:
                trial.report(losses[best], len(losses))
                if trial.should_prune():
                    raise optuna.TrialPruned

        lightgbm.cv(self._fixed | params, self._rows, MAX_ROUNDS, self._folds, callbacks=[record_round])
        return min(losses)


def wrap_optuna_search(seconds: float, n_trials: list[int]) -> Contender:
    def prepare(data: TrainingSet, threads: int) -> Callable[[], Predict]:
        def train() -> Predict:
            search = LightGbmSearch(data, threads, seconds)
            predict = search.run()
            n_trials.append(len(search.study.trials))
            return predict

        return train

    return prepare


def compare_at_equal_time(
    datasets: Path | None, names: Sequence[str] | None = None, seconds: float = 6.0
) -> None:
    """A set with several splits shares its seconds among them."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for make in (wrap_treevote_search, wrap_optuna_search):
        make(1.0, [])(generate_dataset(200), THREADS)()  # loads the kernels and libraries
    columns = [
        f"{library}: {quantity}" for library in ("Ours", "Peer") for quantity in ("loss", "trials", "seconds")
    ]
    print_heading(
        f"Test loss after {seconds:g} s a set on {THREADS} threads", "Data", "Ours over peer's", *columns
    )
    ratios = []
    for name, data in load_datasets(datasets, names):
        parts, results = split_train_test(data), []
        for make in (wrap_treevote_search, wrap_optuna_search):
            n_trials, losses, elapsed = [], [], 0.0
            for rows, test in parts:
                duration, predict = time_call(make(seconds / len(parts), n_trials)(rows, THREADS), max_runs=1)
                losses.append(compute_test_loss(test, predict(test)))
                elapsed += duration
            results += [float(np.mean(losses)), round(np.mean(n_trials)), elapsed]
        ratios.append(results[0] / results[3])
        print_row(name, ratios[-1], *results)
    wins = f"won {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
    print_row("Geometric mean", compute_geometric_mean(ratios), wins, *[""] * 5)


def compare_worker_counts(
    n_rows: int = 30_000, n_trials: int = 40, seeds: int = 3, n_rounds: int = 150
) -> None:
    """A Bayesian search tries other points on two workers, so it runs on several seeds. A grid does not."""
    data, file = generate_dataset(n_rows), io.BytesIO()
    pd.DataFrame(data.values).add_prefix("x").assign(y=data.target.astype(int)).to_parquet(file)
    grid = {"reg_lambda": np.geomspace(0.1, 10, n_trials).tolist()}
    searches = {
        "Bayesian": [({"trials": n_trials}, seed) for seed in range(seeds)],
        "Grid": [({"grid": grid}, 0)],
    }
    elapsed: dict[str, list[tuple[float, float]]] = {name: [] for name in searches}
    with (
        TemporaryDirectory() as directory,
        Deployment(f"sqlite:///{directory}/treevote.db", Path(directory)) as deployment,
    ):
        client = deployment.start_server(training_workers=0).client
        dataset = client.upload(file.getvalue())
        for _ in range(2):
            deployment.start_worker(threads=1)
            _time_search(
                client, dataset, 1, {"trials": 12}, 0
            )  # one worker loads Optuna; the second may not have
            for name, runs in searches.items():
                seconds, in_trials = np.sum(
                    [_time_search(client, dataset, n_rounds, *run) for run in runs], axis=0
                )
                elapsed[name].append((seconds, in_trials))
    columns = "One worker, s", "Two workers, s", "Speed-up", "Work in trials, two over one"
    print_heading(
        f"{n_trials} trials of gradient_boosting on {n_rows:,} rows, through the API", "Search", *columns
    )
    for name, ((one, work_of_one), (two, work_of_two)) in elapsed.items():
        print_row(name, one, two, one / two, work_of_two / work_of_one)


def _time_search(client: Client, dataset: dict, n_rounds: int, tune: dict, seed: int) -> tuple[float, float]:
    """Return the seconds from the request to the stored model, and the total seconds of the trials."""
    request = {
        "algorithm": "gradient_boosting",
        "params": {"n_estimators": n_rounds},
        "tune": tune,
        "seed": seed,
    }
    seconds, job = time_call(lambda: client.train(dataset, **request), max_runs=1)
    trials = assert_status(client.get(f"/v1/jobs/{job['id']}/trials", params={"limit": 1000}))["items"]
    return seconds, sum(trial["seconds"] for trial in trials)


def main(datasets: Path | None) -> None:
    compare_at_equal_time(datasets)
    compare_worker_counts()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument(
        "datasets", nargs="?", type=Path, help="a directory of tables; without it, data is generated"
    )
    parser.add_argument("--only", choices=["equal_time", "two_workers"])
    parser.add_argument(
        "--sets", nargs="+", metavar="NAME", help="equal_time: by default all in the directory"
    )
    parser.add_argument("--seconds", type=float, default=6.0, help="equal_time: for each set and contender")
    parser.add_argument("--rows", type=int, default=30_000, help="two_workers: of generated data")
    parser.add_argument("--trials", type=int, default=40, help="two_workers: in each search")
    parser.add_argument("--seeds", type=int, default=3, help="two_workers: Bayesian searches to add up")
    parser.add_argument("--rounds", type=int, default=150, help="two_workers: the maximum per trial")
    arguments = parser.parse_args()
    if arguments.only != "two_workers":
        compare_at_equal_time(arguments.datasets, arguments.sets, arguments.seconds)
    if arguments.only != "equal_time":
        compare_worker_counts(arguments.rows, arguments.trials, arguments.seeds, arguments.rounds)

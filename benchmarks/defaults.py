"""Loss and time with default parameters: `auto` and `gradient_boosting`, compared with CatBoost's defaults."""

import sys
from pathlib import Path

import numpy as np

from benchmarks import contenders
from benchmarks.contenders import Contender, wrap_treevote
from benchmarks.harness import (
    MAX_SMALL_SET_ROWS,
    compute_geometric_mean,
    compute_test_loss,
    load_datasets,
    print_heading,
    print_row,
    split_train_test,
    time_call,
)
from engine.data.training_set import TrainingSet
from engine.inference.predictor import Predictor
from engine.learners.warm_up import warm_up
from engine.model.ensemble import Ensemble

THREADS = 2
SINGLE_ROWS = 50


def measure_loss_and_time(contender: Contender, data: TrainingSet) -> np.ndarray:
    runs = [(test, *time_call(contender(rows, THREADS), max_runs=1)) for rows, test in split_train_test(data)]
    return np.mean(
        [(compute_test_loss(test, predict(test)), seconds) for test, seconds, predict in runs], axis=0
    )


def measure_row_latency(ensemble: Ensemble, data: TrainingSet) -> float:
    """Return the median microseconds over different rows, so that one row's path does not stay in the cache."""
    predictor = Predictor(ensemble, data.values.shape[1])
    rows = np.ascontiguousarray(data.values[:SINGLE_ROWS, None], np.float64)
    return 1e6 * float(
        np.median([time_call(lambda one=one: predictor.predict(one), max_runs=1)[0] for one in rows])
    )


def main(datasets: Path | None, names: list[str] | None = None) -> None:
    warm_up()
    models: list[Ensemble] = []
    ours = wrap_treevote("auto", on_model=models.append), wrap_treevote("gradient_boosting")
    columns = (f"{library}: {quantity}" for library in ("auto", "Boosting") for quantity in ("loss", "time"))
    print_heading(
        "Ours over CatBoost's", "Data", "CatBoost: loss", "CatBoost: s", *columns, "auto: one row, us"
    )
    ratios, latencies, is_large = [], [], []
    for name, data in load_datasets(datasets, names):
        reference = measure_loss_and_time(contenders.wrap_catboost(), data)
        ratios.append(np.concatenate([measure_loss_and_time(item, data) / reference for item in ours]))
        latencies.append(measure_row_latency(models[-1], data))
        is_large.append(len(data) > MAX_SMALL_SET_ROWS)
        models.clear()
        print_row(name, *reference, *ratios[-1], latencies[-1])
    table = np.array(ratios)
    print_row(
        "Geometric mean; the median row",
        "",
        "",
        *map(compute_geometric_mean, table.T),
        float(np.median(latencies)),
    )
    print_row("Worst above 5,000 rows", "", "", *table[is_large].max(axis=0, initial=0), "")
    print_row(f"Sets won, of {len(table)}", "", "", *(table < 1).sum(axis=0), "")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None, sys.argv[2:] or None)

"""The diagnostics sections that are read from the model and need no rows."""

import numpy as np

from engine.inspection.diagnostics.schemas import AdaBoost, Bag, HeavyRow, Round
from engine.metrics.metric_set import to_finite_or_none
from engine.model.bag import Bagging
from engine.model.ensemble import Ensemble

MAX_LISTED_ROWS = 5


def build_adaboost_section(ensemble: Ensemble, dataset_rows: list[int] | None) -> AdaBoost:
    """Describe the rounds. `dataset_rows` holds the dataset indices of the heaviest rows, if training dropped rows."""
    notes, estimators = ensemble.notes, ensemble.estimators
    normalizers = np.array([estimator.facts.get("z", np.nan) for estimator in estimators])
    rounds = [
        Round(
            round=number,
            error=e.facts["error"],
            alpha=e.weight,
            z=to_finite_or_none(z),
            bound=to_finite_or_none(bound),
        )
        for number, (e, z, bound) in enumerate(
            zip(estimators, normalizers, normalizers.cumprod(), strict=True), 1
        )
    ]
    heaviest = [HeavyRow(**row) for row in notes.get("heaviest_rows", [])]
    for heavy, row in zip(heaviest, dataset_rows or [], strict=False):
        heavy.row = row
    were_reset = bool(notes.get("weights_were_reset"))
    listed = ", ".join(str(heavy.row) for heavy in heaviest[:MAX_LISTED_ROWS])
    return AdaBoost(
        rounds=rounds,
        training_error_bound=None if were_reset or ensemble.rule != "sum" else rounds[-1].bound,
        weights_were_reset=were_reset,
        stop_reason=notes.get("stop_reason"),
        heaviest_rows=heaviest,
        history_rounds=notes.get("history_rounds", []),
        advice=f"Check rows {listed} for outliers and wrong labels: the rounds kept getting them wrong."
        if heaviest and len(rounds) > 1
        else "Training ended before any row stood out as hard.",
    )


def build_bag_section(bagging: Bagging) -> Bag:
    n_rows, n_drawn = bagging.n_rows, bagging.n_drawn
    fraction = (1 - 1 / n_rows) ** n_drawn if bagging.bootstrap else 1 - n_drawn / n_rows
    advice = (
        f"Each estimator leaves out {fraction:.1%} of the rows, which can test it at no cost."
        if fraction
        else "Every estimator saw every row, so set bootstrap or max_samples if you want out-of-bag scores."
    )
    return Bag(left_out_share=fraction, advice=advice)

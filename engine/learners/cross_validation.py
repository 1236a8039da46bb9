"""Fitting a learner on each fold, for its out-of-fold predictions."""

import numpy as np

from engine.arrays import Floats
from engine.data.folds import FoldIndices
from engine.data.problem import Problem
from engine.kernels.threads import map_parallel
from engine.learners.base_learner import predict_problem
from engine.learners.context import Context, ParallelSteps
from engine.learners.learner import LearnerConfig
from engine.model.ensemble import Ensemble


def fit_folds(
    config: LearnerConfig, problem: Problem, splits: list[FoldIndices], context: Context, *, refit: bool
) -> tuple[list[Ensemble], Floats]:
    """Return each fold's model, and the out-of-fold outputs as [rows, outputs]: NaN for a row that no fold holds out.

    With `refit`, a last model is trained on all rows, in parallel with the folds.
    """
    n_fits = len(splits) + refit
    steps, out_of_fold = ParallelSteps(context, n_fits), np.full((len(problem), problem.n_outputs), np.nan)

    def fit_step(index: int) -> Ensemble:
        step = steps.create_step(index)
        if index == len(splits):
            return config.fit(problem, step)
        training, held_out = splits[index]
        ensemble = config.fit(problem.take(training), step)
        if refit:  # otherwise the fold models are the result, and a timeout raised here would discard them
            step.report(1.0, None)
        out_of_fold[held_out] = predict_problem(ensemble, problem, held_out)
        return ensemble

    threads = context.threads if refit else context.limit_threads(len(problem))
    return map_parallel(fit_step, range(n_fits), threads), out_of_fold

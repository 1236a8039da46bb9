"""A weighted vote among different algorithms."""

from typing import Literal, Self

import numpy as np

from engine.data.problem import Problem
from engine.errors import InvalidParameterError
from engine.learners.context import Context
from engine.learners.learner import Learner, NonNegative, ResolutionContext
from engine.learners.members import MembersParams
from engine.model.ensemble import Ensemble, Estimator, Member


class VotingParams(MembersParams):
    voting: Literal["soft", "hard"] | None = None
    """In classification: average the probabilities (soft, the default) or count one vote each (hard)."""
    weights: list[NonNegative] | None = None
    """One weight for each member. By default they are equal."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        if self.weights is not None and (len(self.weights) != len(self.estimators) or not any(self.weights)):
            raise InvalidParameterError(
                f"'weights' needs one number for each of the {len(self.estimators)} members, and not all zero."
            )
        params = super().resolve_defaults(resolution)
        return params.resolve_conditional(resolution.is_classification, "voting", "to classification", "soft")


def fit(problem: Problem, params: VotingParams, context: Context) -> Ensemble:
    n_members = len(params.estimators)
    weights = np.array(params.weights or [1.0] * n_members)
    weights /= weights.max()
    estimators = []
    for index, spec in enumerate(params.estimators):
        step = context.create_step(index, n_members)
        ensemble = spec.config.fit(problem, step)
        step.report(1.0, None)
        member = Member(str(spec.name), ensemble, "vote" if params.voting == "hard" else "output")
        estimators.append(Estimator(member, float(weights[index] / weights.sum())))
    return Ensemble(LEARNER.name, tuple(estimators), np.zeros(problem.n_outputs))


LEARNER = Learner("voting", "A soft or hard vote of different algorithms.", VotingParams, fit)

"""The ensemble: weighted estimators with a base score, a scale and a link function. Ensembles can nest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from engine.arrays import Floats
from engine.model.bag import Bagging
from engine.model.baselines import Linear, Neighbors
from engine.model.decision import DecisionRule
from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.schema import Label, Schema
from engine.model.tree import Tree

Link = Literal["identity", "sigmoid", "softmax", "exp"]
Rule = Literal["sum", "weighted_median"]


@dataclass(frozen=True, eq=False)
class Member:
    """An ensemble nested in another, as an estimator or as derived features.

    Its value is its output, transformed by `reading`: unchanged; log(output + floor); or a one-hot vote for
    the most probable class, with ties to the first. The result is multiplied by `mixing` if that is set.
    """

    name: str
    ensemble: Ensemble
    reading: Literal["output", "log", "vote"] = "output"
    floor: float = 0.0
    mixing: Floats | None = None  # [the member's outputs, the outer scores]

    @property
    def width(self) -> int:
        return self.ensemble.n_outputs if self.mixing is None else int(self.mixing.shape[1])


# Each produces `width` features.
Derived = DatePart | NonZero | CategoryTable | Member


@dataclass(frozen=True, eq=False)
class Estimator:
    """One weighted term of an ensemble. The values of several trees, as in a multiclass round, are summed."""

    body: tuple[Tree, ...] | Linear | Neighbors | Member
    weight: float = 1.0
    # Metrics recorded during training, such as AdaBoost's `error`.
    facts: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """score = base + sum(weight * value), and output = link(scale * score).

    Its features are the input features (the schema's columns, or all of its parent's features) followed by
    those of `derived`, in order. Each derived feature, including a member, reads the features before it.

    With `sigmoid` there is one score and two outputs, 1 - p and p. With `exp` the offset is added to the base.
    With `weighted_median` the score is the smallest value at which the cumulative weight reaches half.
    With `quantiles`, each row's scores are sorted, so that they never cross.
    """

    algorithm: str
    estimators: tuple[Estimator, ...]
    base: Floats  # [scores]
    link: Link = "identity"
    scale: float = 1.0
    rule: Rule = "sum"
    # Whether each estimator predicts on its own, so vote counts and their spread are meaningful. False in boosting.
    independent: bool = True
    derived: tuple[Derived, ...] = ()
    quantiles: tuple[float, ...] = ()
    bagging: Bagging | None = None
    # JSON metadata from training, such as `stop_reason` and `learning_curve`.
    notes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def n_outputs(self) -> int:
        return 2 if self.link == "sigmoid" else len(self.base)


@dataclass(frozen=True, eq=False)
class Model:
    """A schema and an ensemble. Classification outputs are probabilities, in the order of `schema.classes`."""

    schema: Schema
    ensemble: Ensemble
    # With two classes, the minimum probability that predicts the positive class. None predicts the most probable.
    threshold: float | None = None
    # With two classes, the index in `schema.classes` of the one that binary metrics and `threshold` refer to.
    positive_class_index: int = 1

    @property
    def decision_rule(self) -> DecisionRule:
        return DecisionRule(self.threshold, self.positive_class_index)

    @property
    def positive_class(self) -> Label | None:
        """None unless the model has two classes."""
        classes = self.schema.classes
        return classes[self.positive_class_index] if len(classes) == 2 else None


def iter_parts(ensemble: Ensemble, *, with_derived: bool = True) -> Iterator[object]:
    """Yield `ensemble`, then its derived features, trees and other estimator bodies, descending into members."""
    yield ensemble
    derived = ensemble.derived if with_derived else ()
    for part in (*derived, *(estimator.body for estimator in ensemble.estimators)):
        if isinstance(part, Member):
            yield from iter_parts(part.ensemble, with_derived=with_derived)
        else:
            yield from part if isinstance(part, tuple) else (part,)


def iter_trees(estimator: Estimator) -> Iterator[Tree]:
    """Yield the trees of `estimator` and of its nested estimators, but not those of derived features."""
    if isinstance(estimator.body, tuple):
        yield from estimator.body
    elif isinstance(estimator.body, Member):
        for inner in estimator.body.ensemble.estimators:
            yield from iter_trees(inner)


def contains_training_rows(ensemble: Ensemble) -> bool:
    return any(isinstance(part, Neighbors) for part in iter_parts(ensemble))


def find_median_output(quantiles: Sequence[float]) -> int:
    """Return the index of the quantile nearest to 0.5, which is the point prediction; 0 without quantiles."""
    return min(range(len(quantiles)), key=lambda output: abs(quantiles[output] - 0.5), default=0)

"""The parameters of auto."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr

from engine.data.training_set import TrainingSet
from engine.errors import InvalidParameterError
from engine.learners.learner import LearnerParams, ResolutionContext, Spec
from engine.learners.members import Members, resolve_members
from engine.model.schema import Schema

Algorithm = Literal["gradient_boosting", "extra_trees", "random_forest", "linear", "nearest_neighbors"]
ALGORITHMS: tuple[Algorithm, ...] = (
    "gradient_boosting",
    "extra_trees",
    "random_forest",
    "linear",
    "nearest_neighbors",
)

MAX_ROWS_FOR_FIVE_FOLDS = 200_000
# The working arrays of one fold of boosting: for each row, and for each of its scores.
FOLD_BYTES_PER_ROW, FOLD_BYTES_PER_SCORE = 60, 32
TYPICAL_MODEL_BYTES = 200 << 20


class AutoParams(LearnerParams):
    seconds: Annotated[float, Field(ge=0.1, le=604_800)] | None = None
    """A time budget for training and validation. A larger one adds members and lowers the learning rate.
    Null trains a standard portfolio, and gives the same model every time."""
    exclude: list[Algorithm] = []  # noqa: RUF012
    """Algorithms to leave out. nearest_neighbors, which stores training rows, is tried only in `estimators`."""
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    """Each member is trained this many times, each without one fold. By default 5, and 3 above 200,000 rows."""
    estimators: Members | None = None
    """The members to try, in place of those that auto would choose. A model's params list the ones it tried."""
    _resolution: ResolutionContext = PrivateAttr()

    @property
    def resolution(self) -> ResolutionContext:
        """The context for resolving members, which are chosen during training."""
        return self._resolution

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        if resolution.nesting and self.seconds:
            raise InvalidParameterError("'seconds' does not apply to auto inside another ensemble.")
        if "gradient_boosting" in self.exclude:
            resolution.require_basic_task()
        members = [member for member in self.estimators or () if member.algorithm not in self.exclude]
        if set(self.exclude) == set(ALGORITHMS) or (self.estimators and not members):
            raise InvalidParameterError("'exclude' leaves no member to train.")
        folds = self.folds or (5 if resolution.n_rows <= MAX_ROWS_FOR_FIVE_FOLDS else 3)
        # A member sees the rows of all folds but one.
        resolution = replace(resolution, n_rows=max(1, resolution.n_rows * (folds - 1) // folds))
        params = self.model_copy(
            update={"folds": folds, "estimators": resolve_members(members, resolution) or None}
        )
        params._resolution = resolution
        return params

    @property
    def nested_specs(self) -> Sequence[Spec]:
        return self.estimators or ()

    @property
    def n_internal_folds(self) -> int | None:
        return self.folds

    def check_labels(self, labels: TrainingSet, held_out: TrainingSet | None) -> None:
        super().check_labels(labels, held_out)
        if not self.estimators and "gradient_boosting" not in self.exclude:
            self.resolution.resolve("gradient_boosting", {}).params.check_labels(labels, held_out)

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        per_row = FOLD_BYTES_PER_ROW + FOLD_BYTES_PER_SCORE * max(1, len(schema.classes))
        models = sum(member.config.params.estimate_bytes(n_rows, schema) for member in self.nested_specs)
        return (self.folds or 1) * (n_rows * per_row + models) + min(TYPICAL_MODEL_BYTES, 10_000 * n_rows)

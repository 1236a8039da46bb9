"""Validation methods: how the rows that a model is scored on are selected."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from engine.data.folds import (
    COMMON_SEED,
    TIME_WINDOW_COUNT,
    FoldIndices,
    count_split_units,
    make_folds,
    make_holdout,
    split_by_time,
)
from engine.data.training_set import TrainingSet
from engine.errors import InvalidDataError, InvalidParameterError

if TYPE_CHECKING:
    from engine.learners.registry import LearnerConfig

ValidationMethod = Literal["auto", "none", "out_of_bag", "holdout", "cross_validation", "time", "dataset"]

MIN_ROWS = 10
MAX_ROWS_FOR_FOLDS = 10_000
DEFAULT_FOLDS = 5
DEFAULT_FRACTION = 0.2
RANDOM_METHODS = ("out_of_bag", "holdout", "cross_validation")
METHODS_BY_OPTION = {
    "fraction": ("holdout", "time"),
    "folds": ("cross_validation", "time"),
    "column": ("time",),
    "dataset": ("dataset",),
}


class Validation(BaseModel):
    """How a model's out-of-sample metrics are measured. The saved model learns from all training rows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    method: ValidationMethod = Field(
        "auto",
        description="`auto` is `time` where a date column makes random splits optimistic. Otherwise it is "
        "out-of-bag for bagging and forests, its own folds for the algorithm auto, else five folds up to 10,000 "
        "rows, else a 20% holdout.",
    )
    fraction: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="For `holdout` and `time`: the fraction held out by each window; 0.2 by default.",
    )
    folds: int | None = Field(
        None,
        ge=1,
        le=100,
        description="For `cross_validation`: 5 by default. For `time`: the number of windows, 1 by default.",
    )
    column: str | None = Field(
        None, description="For `time`: the column that orders the rows. Without it, they are in time order."
    )
    dataset: str | None = Field(
        None, description="For `dataset`: the rows to score on, which also drive early stopping."
    )
    assume_independent: bool = Field(
        False, description="Do not look for copied rows, repeated entities or time order in the data."
    )

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        for option, methods in METHODS_BY_OPTION.items():
            if getattr(self, option) is not None and self.method not in methods:
                raise ValueError(f"'{option}' needs the method {' or '.join(methods)}, not {self.method}")
        if self.method == "cross_validation" and self.folds == 1:
            raise ValueError("'folds' must be at least 2 for cross_validation; got 1")
        if self.method == "time" and (self.folds or 1) * (self.fraction or DEFAULT_FRACTION) >= 1:
            raise ValueError("'folds' times 'fraction' must be less than 1, to leave rows to train on")
        if self.method == "dataset" and self.dataset is None:
            raise ValueError("validation on a dataset needs its name or id in 'dataset'")
        return self

    def check_applicable(self, config: LearnerConfig, n_units: int, has_groups: bool = False) -> None:
        """Raise if the method cannot apply to `config`. `n_units` counts the groups, or the rows if there are none."""
        if self.method == "out_of_bag" and not config.leaves_rows_out:
            raise InvalidParameterError(
                f"With these parameters {config.algorithm} leaves no rows out of a bag, so it has no "
                "out-of-bag score. Use the validation method cross_validation or holdout."
            )
        self.check_size(n_units, has_groups)

    def check_size(self, n_units: int, has_groups: bool) -> None:
        required = {"cross_validation": self.folds or DEFAULT_FOLDS, "holdout": 2, "time": 2}.get(
            self.method, 0
        )
        if n_units < required:
            raise InvalidParameterError(
                f"This {self.method} validation needs at least {required} {'groups' if has_groups else 'rows'}"
                f", and there are {n_units}. Use fewer folds, or the validation method none."
            )

    def apply_defaults(self) -> Self:
        """Return a copy in which each option of the method that is unset has its default."""
        folds = self.folds or (1 if self.method == "time" else DEFAULT_FOLDS)
        defaults = {"folds": folds, "fraction": self.fraction or DEFAULT_FRACTION}
        return self.model_copy(
            update={name: value for name, value in defaults.items() if self.method in METHODS_BY_OPTION[name]}
        )

    def build_splits(self, data: TrainingSet) -> list[FoldIndices]:
        """Return the training and validation indices of each fold; empty if the method holds no rows out."""
        if self.method == "cross_validation":
            return make_folds(data, self.folds or DEFAULT_FOLDS, COMMON_SEED)
        if self.method == "holdout":
            return [make_holdout(data, self.fraction or DEFAULT_FRACTION, COMMON_SEED)]
        if self.method != "time":
            return []
        if windows := split_by_time(data, self.folds or 1, self.fraction or DEFAULT_FRACTION):
            return windows
        order = f"Column '{self.column}'" if self.column else "The row order"
        raise InvalidDataError(
            f"{order} does not divide the rows into earlier and later ones"
            f"{'' if data.groups is None else ' of different groups'}. "
            "Validate by another column, or by another method."
        )


def choose_common_folds(data: TrainingSet) -> Validation:
    """Return the validation that applies to every algorithm, so that models of `data` are comparable."""
    if count_split_units(data) < DEFAULT_FOLDS or len(data) < MIN_ROWS:
        return Validation(method="none")
    if data.times is not None:
        return Validation(
            method="time", column=data.strategy.time_column, folds=TIME_WINDOW_COUNT
        ).apply_defaults()
    is_small = len(data) <= MAX_ROWS_FOR_FOLDS
    return Validation(method="cross_validation" if is_small else "holdout").apply_defaults()


def choose_validation(config: LearnerConfig, data: TrainingSet) -> Validation:
    """Resolve the method `auto`."""
    validation = choose_common_folds(data)
    if validation.method in ("none", "time"):
        return validation
    # A bag leaves out whole groups too, but with few large groups its score is much noisier than that of folds.
    if config.leaves_rows_out and (
        data.groups is None or (not data.strategy.group_column and data.strategy.copy_count)
    ):
        return Validation(method="out_of_bag")
    if (fold_count := config.params.n_internal_folds) and fold_count <= count_split_units(data):
        return Validation(method="cross_validation", folds=fold_count)
    return validation


def explain_validation(requested: Validation, used: Validation, data: TrainingSet) -> str:
    """Return a model's `metrics.reason`."""
    reasons, used = list(data.strategy.reasons), used.apply_defaults()
    if requested.method != "auto":
        reasons.insert(0, f"The job requested the method {requested.method}.")
    elif requested.assume_independent:
        reasons.insert(0, "The job set assume_independent.")
    elif not reasons:
        reasons.append("No copied rows, repeated entities or dependence on a date were found.")
    order = f"'{used.column}'" if used.column else "row order"
    scored_rows = {
        "out_of_bag": "Each row was scored by the estimators whose bags left it out.",
        "cross_validation": f"Each row was scored by a model of the other folds, of {used.folds} random ones.",
        "holdout": f"A random {used.fraction or 0:.0%} of the rows was held out.",
        "time": f"The latest {(used.folds or 1) * (used.fraction or 0):.0%} of the rows by {order} was scored in "
        f"{used.folds} window{'' if used.folds == 1 else 's'}, each by a model of the earlier rows.",
        "dataset": "The rows of the validation dataset were scored.",
    }
    return " ".join([*reasons, scored_rows[used.method]])

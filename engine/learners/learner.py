"""The learner interface: typed parameters, and a function from a problem to an ensemble."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NoReturn, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from engine.arrays import Ints
from engine.data.problem import Problem
from engine.data.training_set import TrainingSet
from engine.errors import InvalidParameterError
from engine.learners.context import Context
from engine.learners.parameter_errors import explain_invalid_params, explain_unknown_algorithm
from engine.model.ensemble import Ensemble
from engine.model.schema import Schema

MAX_NESTING = 4
MAX_ESTIMATORS = 100_000

Count = Annotated[int, Field(ge=1, lt=2**31)]
Fraction = Annotated[float, Field(gt=0, le=1)]
NonNegative = Annotated[float, Field(ge=0)]
Estimators = Annotated[int, Field(ge=1, le=MAX_ESTIMATORS)]


class LearnerParams(BaseModel):
    """Once resolved, every default is filled in, and each inapplicable parameter is None."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        """Return a copy with its defaults filled in. Raise if a parameter does not apply to the task or columns."""
        resolution.require_basic_task()
        return self

    def resolve_conditional(self, applies: bool, name: str, condition: str, default: object = None) -> Self:
        """Return a copy with `name` defaulted if it `applies`. Otherwise raise if it is set, citing `condition`."""
        if not applies and getattr(self, name) is not None:
            raise InvalidParameterError(f"The parameter '{name}' applies only {condition}. Leave it out.")
        value = default if getattr(self, name) is None else getattr(self, name)
        return self.model_copy(update={name: value if applies else None})

    @property
    def nested_specs(self) -> Sequence[Spec]:
        return ()

    def check_labels(self, labels: TrainingSet, held_out: TrainingSet | None) -> None:
        """Raise if the targets or groups cannot be trained on. It reads no feature."""
        for spec in self.nested_specs:
            spec.config.params.check_labels(labels, held_out)

    @property
    def leaves_rows_out(self) -> bool:
        """Whether the model has an out-of-bag score."""
        return False

    @property
    def n_internal_folds(self) -> int | None:
        """The number of common folds that the learner trains on itself, if it returns a model for each."""
        return None

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        """Return the approximate size of the trained model."""
        return n_rows * len(schema.columns) * 4


@dataclass(frozen=True)
class FitResult:
    """A learner's return value if it reports more than its ensemble."""

    ensemble: Ensemble
    # The parameters that reproduce the model, including those chosen during training.
    params: LearnerParams
    # Yields a model and its validation rows for each internal fold. No part of the model was fitted to those rows.
    fold_models: Callable[[], Iterable[tuple[Ensemble, Ints]]] = tuple


@dataclass(frozen=True)
class Learner:
    name: str
    summary: str
    params: type[LearnerParams]
    fit: Callable[[Problem, Any, Context], Ensemble | FitResult]


@dataclass(frozen=True)
class LearnerConfig:
    """A learner with its resolved parameters."""

    learner: Learner
    params: LearnerParams

    @property
    def algorithm(self) -> str:
        return self.learner.name

    @property
    def leaves_rows_out(self) -> bool:
        return self.params.leaves_rows_out

    def fit(self, problem: Problem, context: Context) -> Ensemble:
        return self.fit_with_details(problem, context).ensemble

    def fit_with_details(self, problem: Problem, context: Context) -> FitResult:
        result = self.learner.fit(problem, self.params, context)
        return result if isinstance(result, FitResult) else FitResult(result, self.params)


@dataclass(frozen=True)
class ResolutionContext:
    """The schema, row count and nesting depth that parameters are validated and defaulted against."""

    schema: Schema
    n_rows: int
    learners: Mapping[str, Learner]
    algorithm: str = ""
    nesting: int = 0

    @property
    def is_classification(self) -> bool:
        return self.schema.task == "classification"

    def resolve(self, algorithm: str, params: Mapping[str, Any]) -> LearnerConfig:
        if algorithm not in self.learners:
            raise InvalidParameterError(explain_unknown_algorithm(algorithm, list(self.learners)))
        if self.nesting > MAX_NESTING:
            raise InvalidParameterError(f"Ensembles may be nested at most {MAX_NESTING} deep.")
        learner = self.learners[algorithm]
        try:
            parsed = learner.params.model_validate(params)
        except ValidationError as error:
            raise InvalidParameterError(
                explain_invalid_params(error, algorithm, list(learner.params.model_fields))
            ) from None
        return LearnerConfig(learner, parsed.resolve_defaults(replace(self, algorithm=algorithm)))

    def require_basic_task(self) -> None:
        """Raise if the task is ranking or has an exposure."""
        if self.schema.task == "ranking":
            self._raise_unsupported("The task 'ranking'")
        if self.schema.exposure:
            self._raise_unsupported("'exposure'")

    def _raise_unsupported(self, subject: str) -> NoReturn:
        raise InvalidParameterError(f"{subject} does not apply to {self.algorithm}. Use gradient_boosting.")


class Spec(BaseModel):
    """An algorithm nested in an ensemble, and its parameters."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    algorithm: str
    params: dict[str, Any] = {}
    _config: LearnerConfig = PrivateAttr()

    @property
    def config(self) -> LearnerConfig:
        return self._config

    def resolve_spec(self, resolution: ResolutionContext, location: str, **defaults: object) -> Self:
        try:
            nested = replace(resolution, nesting=resolution.nesting + 1)
            config = nested.resolve(self.algorithm, defaults | self.params)
        except InvalidParameterError as error:
            raise InvalidParameterError(f"In {location}: {error}") from None
        spec = self.model_copy(update={"params": config.params.model_dump(mode="json")})
        spec._config = config
        return spec

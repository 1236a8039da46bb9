"""Schemas of training requests, algorithms and tuning trials."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from engine.evaluation.validation import Validation
from engine.learners.registry import DEFAULT_ALGORITHM, LEARNERS
from engine.model.schema import Label, Task
from engine.tuning import trials
from engine.tuning.request import Tune
from service.core.schemas import Name, RequestBody, reject_unknown_fields
from service.encoding.roles import ColumnRoles
from service.models.decisions import Decision, Threshold

Factor = Annotated[float, Field(ge=1e-9, le=1e9)]


class TrainingRequest(RequestBody):
    dataset: str = Field(description="An id, or a name for its newest upload.", examples=["penguins"])
    target: str = Field(
        description="The column to predict. Rows without it are left out.", examples=["species"]
    )
    algorithm: str = Field(DEFAULT_ALGORITHM, json_schema_extra={"enum": [*LEARNERS]})
    params: dict[str, Any] = Field(default_factory=dict, description="GET /v1/algorithms lists them.")
    task: Task | None = Field(None, description="Inferred, unless the target has 3 to 20 whole numbers.")
    name: Name | None = Field(None, description="The model's name. By default the dataset's.")
    features: list[str] | None = Field(None, description="By default every column but ids and free text.")
    ignore: list[str] = Field([], description="Columns to leave out.")
    categorical: list[str] = Field([], description="Columns to read as categories, whatever their type.")
    weight: str | None = Field(None, description="A column of row weights. Only their ratios matter.")
    class_weight: Literal["balanced"] | dict[str, Factor] | None = Field(
        None, description="A factor for each label; 1 where none is given."
    )
    positive_class: Label | None = Field(
        None,
        description="Of two classes, the one that binary metrics and `threshold` refer to. By default that of the "
        "name's previous version; else 1, true or yes; else the rarer.",
    )
    threshold: Threshold = Field(
        None,
        description="The probability from which the positive class is predicted, the costs of the two errors, or "
        "null for the most probable class. If omitted, the live version's.",
    )
    group: str | None = Field(
        None,
        description="A column, such as a customer id, whose rows stay in one fold; in ranking, the query.",
    )
    exposure: str | None = Field(None, description="A column that multiplies the prediction.")
    validation: Validation = Validation()
    tune: Tune | None = Field(None, description="Search for the best of the other parameters.")
    seed: int = Field(0, ge=0, lt=2**32)
    promote: bool = Field(False, description="Make the new version live. Needs the scope `admin`.")

    @field_validator("tune", "validation", mode="before")
    @classmethod
    def _suggest_options(cls, provided: Any, info: ValidationInfo) -> Any:
        return reject_unknown_fields(provided, Tune if info.field_name == "tune" else Validation)

    @field_validator("class_weight", mode="wrap")
    @classmethod
    def _explain_class_weight(cls, provided: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(provided)
        except ValidationError:
            raise ValueError(
                'Give "balanced", or a factor from 1e-9 to 1e9 for some labels, such as {"Yes": 5}.'
            ) from None

    @property
    def decision(self) -> Decision:
        """Of a job's plan, in which the defaults have been applied."""
        return Decision(self.positive_class, self.threshold)

    def to_column_roles(self) -> ColumnRoles:
        return ColumnRoles(
            target=self.target,
            task=self.task,
            features=self.features,
            ignore=self.ignore,
            categorical=self.categorical,
            weight=self.weight,
            group=self.group,
            exposure=self.exposure,
            time=self.validation.column,
        )


class Algorithm(BaseModel):
    name: str
    summary: str
    is_default: bool
    params: dict[str, Any] = Field(
        description="Each parameter's JSON Schema, with its default and description."
    )
    definitions: dict[str, Any] = Field(description="The schemas that those refer to.")


# The artifact in which a version stores its trials, since it outlives its job.
TRIALS_ARTIFACT = "trials"


class Trial(BaseModel):
    number: int
    status: trials.Status
    params: dict[str, Any] = Field(description="The searched parameters, by path.")
    score: float | None = Field(
        description="On all the search's folds. The best one is optimistic: see the model's `metrics`."
    )
    partial_score: float | None = Field(
        description="A pruned trial's last score, on fewer folds or rounds. It cannot be compared with a `score`."
    )
    rounds: int | None = Field(description="In boosting with early stopping, the best round on the folds.")
    seconds: float
    error: str | None

    @classmethod
    def from_record(cls, trial: trials.TrialRecord) -> Self:
        scores = {
            "score": trial.score if trial.status == "succeeded" else None,
            "partial_score": trial.score if trial.status == "pruned" else None,
        }
        return cls.model_validate({**vars(trial), **scores, "seconds": round(trial.seconds, 3)})

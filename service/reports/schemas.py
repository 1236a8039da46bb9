"""Schemas of report requests and responses."""

from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, Field, RootModel, model_validator

from engine.evaluation.validation import Validation
from engine.inspection.diagnostics.schemas import BiasVariance, Diagnostics
from engine.inspection.summary import RowSource
from engine.metrics.curves import EvaluationCurves
from engine.model.schema import Label
from service.core.schemas import RequestBody
from service.models.decisions import Threshold

ImportanceMethod = Literal["impurity", "permutation", "shap"]


class DatasetOptions(BaseModel):
    """A dataset to use in place of the rows that are stored with the model."""

    dataset: str | None = Field(None, description="An id or a name. An imported model needs one.")
    target: str | None = Field(None, description="Its target column, if not the model's.")
    weight: str | None = Field(None, description="Its column of weights, if not the training job's.")
    group: str | None = Field(None, description="Its column of queries, if not the training job's.")


class ImportanceOptions(DatasetOptions):
    method: ImportanceMethod = "impurity"

    @model_validator(mode="after")
    def _reject_dataset_for_impurity(self) -> Self:
        if self.method == "impurity" and self.dataset is not None:
            raise ValueError(
                "Impurity is read from the trees. With `dataset`, use the method permutation or shap."
            )
        return self


class DependenceOptions(DatasetOptions):
    feature: str
    points: int = Field(20, ge=2, le=100, description="The maximum number of grid values.")


class ImportanceRequest(RequestBody, ImportanceOptions):
    report: Literal["importance"]


class DiagnosticsRequest(RequestBody, DatasetOptions):
    report: Literal["diagnostics"]


class DependenceRequest(RequestBody, DependenceOptions):
    report: Literal["partial_dependence"]


class BiasVarianceRequest(RequestBody):
    report: Literal["bias_variance"]
    refits: int = Field(20, ge=2, le=200, description="How many resampled training sets to fit.")
    dataset: str | None = Field(None, description="By default the one that the model was trained on.")


AnyReportRequest = ImportanceRequest | DiagnosticsRequest | DependenceRequest | BiasVarianceRequest
REPORT_REQUESTS: dict[str, type[AnyReportRequest]] = {
    get_args(schema.model_fields["report"].annotation)[0]: schema for schema in get_args(AnyReportRequest)
}


class ReportRequest(RootModel[Any]):
    root: AnyReportRequest = Field(discriminator="report")

    @model_validator(mode="before")
    @classmethod
    def _validate_report_name(cls, provided: Any) -> Any:
        # A list, since the provided value may be unhashable.
        if isinstance(provided, dict) and provided.get("report") not in list(REPORT_REQUESTS):
            raise ValueError(f"`report` must be one of {', '.join(REPORT_REQUESTS)}.")
        return provided


class EvaluationRequest(RequestBody, DatasetOptions):
    dataset: str = Field(description="An id or a name.")


class ThresholdRequest(RequestBody):
    threshold: Threshold = Field(
        description="The probability from which the positive class is predicted, the costs of the two errors, or "
        "null for the most probable class."
    )
    positive_class: Label | None = Field(None, description="By default that of this version.")
    promote: bool = Field(False, description="Move the alias `live` to the new version.")


class LeaderboardRequest(RequestBody):
    target: str | None = Field(None, description="Needed where the dataset's models have several.")
    validation: Validation | None = Field(
        None,
        description="Score every model in this way. It stays the board's validation until another is requested.",
    )


class BaseReport(BaseModel):
    model: str
    rows: RowSource | None = Field(None, description="Which rows it was measured on, if any.")
    warnings: list[str] = []


class FeatureImportance(BaseModel):
    feature: str
    importance: float | None
    standard_error: float | None = Field(
        None, description="Of a permutation importance, over the permutations."
    )


class Importance(BaseReport):
    method: ImportanceMethod
    unit: str
    n_rows: int = 0
    items: list[FeatureImportance]
    next: None = None


class DiagnosticsReport(Diagnostics, BaseReport):
    bias_variance: BiasVariance | None = Field(None, description="The result of the latest such job.")


class DependencePoint(BaseModel):
    value: bool | float | str | None
    outputs: list[float | None]


class Dependence(BaseReport):
    feature: str
    n_rows: int
    outputs: list[Label] = Field(description="What each output is: a class, a quantile level or the target.")
    items: list[DependencePoint]
    next: None = None


class CurvesReport(EvaluationCurves, BaseReport):
    learning_curve: list[dict[str, int | float | None]] = Field(description="The saved model's, by round.")
    stop_reason: str | None


class Evaluation(BaseModel):
    model: str
    dataset: str
    metrics: dict[str, Any] = Field(
        description="`n_training_rows` counts the rows that the model was trained on."
    )
    metrics_on_new_rows: dict[str, Any] | None = Field(
        None, description="Without those rows, if there are others."
    )
    curves: EvaluationCurves


class Standing(BaseModel):
    rank: int | None = Field(None, description="From 1. Null if its score is not comparable with the others.")
    model: str
    algorithm: str
    score: float | None
    spread: float | None = Field(description="The score's standard deviation over folds.")
    method: str | None
    positive_class: Label | None
    threshold: float | None
    same_folds: bool = Field(description="Whether it was scored on the board's own folds.")
    training_seconds: float
    n_bytes: int
    latency_microseconds: float = Field(description="To score one row, without HTTP.")
    metrics: dict[str, Any] | None


class Leaderboard(BaseModel):
    dataset: str
    target: str | None
    validation: Validation | None = Field(None, description="The board's folds.")
    group: str | None = Field(None, description="The column whose groups those folds keep whole.")
    metric: str | None = None
    higher_is_better: bool | None = None
    positive_class: Label | None = Field(None, description="That of the newest comparable model.")
    warnings: list[str] = []
    items: list[Standing] = Field([], description="Best first, and then those that have no `rank`.")
    next: str | None = None

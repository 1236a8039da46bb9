"""Schemas of model versions, aliases and estimators."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from engine.model.schema import Kind, Label, Task
from service.core.callers import Caller
from service.core.pagination import Page
from service.core.schemas import RequestBody
from service.models.repository import ModelVersion

# What a `predict` key is shown. Any other field of a model is null or empty for it.
INTERFACE_FIELDS = {
    *("model", "name", "version", "aliases", "algorithm", "n_estimators", "n_bytes", "created"),
    *("task", "target", "classes", "positive_class", "threshold", "features", "exposure"),
}
UPLOADER_DESCRIPTION = "The key that uploaded the version's training dataset, or imported its file."


class InputColumn(BaseModel):
    name: str
    type: Kind
    n_categories: int | None = Field(description="Null for a `predict` key.")
    categories: list[str] = Field(description="The first thousand. Empty for a `predict` key.")


class MemberStanding(BaseModel):
    name: str
    algorithm: str
    loss: float | None = Field(
        description="Out of fold: log loss, RMSE, Poisson deviance with an exposure, or 1 - NDCG@10."
    )
    weight: float = Field(description="Its fraction of the blend's weight.")
    kept: bool
    note: str | None = Field(description="Why it was left out.")


class ModelSummary(BaseModel):
    model: str = Field(description="The reference that always means this version.", examples=["penguins:1"])
    name: str
    version: int
    aliases: list[str]
    algorithm: str
    task: Task
    target: str
    n_estimators: int
    n_bytes: int
    created: datetime
    dataset: str | None = Field(description="The id of the dataset that it was trained on.")
    uploader: Caller | None = Field(description=UPLOADER_DESCRIPTION)
    job: str | None
    metrics: dict[str, Any] | None = Field(description="Out of sample only. An undefined metric is null.")

    @classmethod
    def from_version(cls, version: ModelVersion, aliases: Sequence[str], **overrides: Any) -> Self:
        derived = {
            "model": version.ref,
            "aliases": aliases,
            "dataset": version.dataset_id,
            "job": version.job_id,
            "features": [column["name"] for column in version.description.columns],
        }
        return cls.model_validate({**vars(version), **vars(version.description), **derived, **overrides})


class ModelDetail(ModelSummary):
    classes: list[Label]
    features: list[str]
    columns: list[InputColumn] = Field(description="The features, with their types.")
    exposure: str | None = Field(description="A column that every prediction needs besides the features.")
    positive_class: Label | None = Field(
        description="Of two classes, the one that binary metrics and `threshold` refer to."
    )
    threshold: float | None
    params: dict[str, Any] | None = Field(description="As resolved. A job given these trains the same model.")
    training_metrics: dict[str, Any] | None
    tuning: Tuning | None = Field(None, description="The search that chose its parameters, if one did.")
    members: list[MemberStanding] | None = Field(
        None, description="For auto: every member tried, best first."
    )
    holds_training_rows: bool | None = Field(
        False,
        description="Whether it has a nearest-neighbor estimator. No prediction shows those rows; an export does.",
    )
    stop_reason: str | None
    request: dict[str, Any] | None = Field(description="The job that trained it.")
    warnings: list[str]

    def redact_training_details(self) -> Self:
        """Return a copy with only what is needed to call the model: names, types and classes."""
        redacted: dict[str, Any] = dict.fromkeys(type(self).model_fields.keys() - INTERFACE_FIELDS)
        columns = [
            InputColumn(name=column.name, type=column.type, n_categories=None, categories=[])
            for column in self.columns
        ]
        return self.model_copy(update=redacted | {"columns": columns, "warnings": []})


class AliasMove(RequestBody):
    version: int = Field(ge=1, lt=10**9)
    force: bool = Field(
        False,
        description="Move it even if callers would need new or reordered columns, or get other classes.",
    )


class Alias(BaseModel):
    name: str
    alias: str
    version: int
    model: str
    uploader: Caller | None = Field(description=UPLOADER_DESCRIPTION)


class EstimatorSummary(BaseModel):
    index: int
    kind: Literal["trees", "linear", "neighbors", "member"]
    name: str | None = Field(description="A member's. Pass it as `member` to look inside.")
    weight: float
    n_trees: int
    n_leaves: int
    error: float | None = Field(None, description="AdaBoost's weighted error.")
    z: float | None = Field(None, description="AdaBoost's normalizer.")


class EstimatorPage(Page[EstimatorSummary]):
    total: int = Field(description="How many there are on all pages.")


class Split(BaseModel):
    tree: int
    id: int = Field(description="Within its tree. The root is 0.")
    depth: int
    feature: str = Field(description="A column, or a feature derived from columns, such as `month(joined)`.")
    condition: str = Field(description="When a row goes left, in words.")
    threshold: float | Literal["Infinity", "-Infinity"] | None = Field(description="Up to this goes left.")
    categories: list[str] | list[int] | None = Field(description="These go left.")
    missing: Literal["left", "right"] = Field(description="Where missing values and unseen categories go.")
    gain: float | None
    cover: float = Field(description="The training weight that reached it.")
    n_leaves: int = Field(description="Below it.")
    value: list[float] = Field(description="The mean of the leaves below it, by their cover.")
    left: int
    right: int


class Leaf(BaseModel):
    tree: int
    id: int
    depth: int
    leaf: int = Field(description="Its number in a vote's `leaves`.")
    cover: float = Field(description="The training weight that reached it.")
    value: list[float]
    first_output: int = Field(description="The score that `value` starts at.")
    vote: Label | None = Field(description="The class with the largest value, where estimators vote.")


class Term(BaseModel):
    """slope * (x - centre), or the value of x's category."""

    feature: str
    centre: float
    slope: list[float]
    categories: dict[str, list[float]]
    missing: list[float]


class EstimatorDetail(EstimatorSummary):
    model: str
    nodes: list[Split | Leaf] = Field(description="Of all its trees, each from the root down.")
    terms: list[Term] = Field(description="A linear model's.")


class Rule(BaseModel):
    leaf: Leaf
    conditions: list[str]
    text: str


class Tuning(BaseModel):
    metric: str
    higher_is_better: bool
    best_trial: int = Field(description="The number of the trial whose parameters the model has.")
    n_trials: int

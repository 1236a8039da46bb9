"""Prediction bodies, for the API reference. Tests check the output of `row_templates` against them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from engine.model.ensemble import Link, Rule
from engine.model.schema import Label

# Null only if it overflowed.
Number = float | None
Cell = Label | None


class StrictSchema(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Rows(StrictSchema):
    rows: list[dict[str, Cell]] = Field(
        description="Columns are matched by name. Null is a missing value, and other columns are ignored."
    )


class ColumnsAndData(StrictSchema):
    columns: list[str]
    data: list[list[Cell]] = Field(description="A list of values for each row, in the order of `columns`.")


class RowWarning(StrictSchema):
    row: int | None = Field(description="The row index, from 0.")
    column: str | None
    count: int = Field(0, description="In a column summary, the number of affected cells.")
    message: str


class MemberAnswer(StrictSchema):
    name: str
    prediction: Cell | list[Number]
    probabilities: dict[str, Number] = {}
    quantiles: dict[str, Number] = {}
    votes: Votes


class EstimatorVote(StrictSchema):
    """One estimator's vote. A member also has its `name`, `prediction` and nested `votes`."""

    index: int
    vote: Cell = Field(
        description="The class that it votes for or whose score it raises; in regression, its value."
    )
    weight: float
    value: list[Number]
    leaves: list[int] = Field([], description="The leaf reached in each of its trees.")
    name: str = ""
    prediction: Cell | list[Number] = None
    probabilities: dict[str, Number] = {}
    quantiles: dict[str, Number] = {}
    votes: Votes | None = None


class Votes(StrictSchema):
    """Under the rule `sum`, score = base + sum(weight * value). The output is link(scale * score)."""

    threshold: Number = Field(
        None, description="The model's threshold, if any. It does not apply to individual votes."
    )
    positive_class: Cell = Field(None, description="The class that `threshold` refers to.")
    rule: Rule
    base: list[Number]
    score: list[Number]
    scale: float
    link: Link
    tally: dict[str, int] = Field({}, description="Votes per class, if the estimators are independent.")
    agreement: Number = Field(None, description="The fraction of estimators that voted for the prediction.")
    spread: Number = Field(None, description="The standard deviation of the estimators' predictions.")
    estimators: list[EstimatorVote] = []
    members: list[MemberAnswer] = Field([], description="The members whose outputs feed a tree meta-model.")


class Contributions(StrictSchema):
    """`base` plus all `features` is the score."""

    base: list[Number]
    features: dict[str, list[Number]]
    exact: bool = Field(description="False if the values are approximate. They still sum to the score.")


class Prediction(BaseModel):
    """The prediction for one row. The columns named in `keep` are additional fields."""

    model_config = ConfigDict(extra="allow")

    prediction: Cell
    probabilities: dict[str, Number] = Field({}, description="By label, in the order of the model's classes.")
    quantiles: dict[str, Number] = Field({}, description="By level.")
    interval: list[Number] = Field([], description="The lower and upper bounds.")
    classes: list[Label] = Field([], description="The prediction set at the requested coverage.")
    votes: Votes | None = None
    contributions: Contributions | None = None


class Predictions(StrictSchema):
    model: str = Field(description="The version that predicted, such as `churn:3`.")
    predictions: list[Prediction] = Field(description="One for each row sent, in order.")
    warnings: list[RowWarning]


def build_body_schema(*models: type[BaseModel], files: tuple[str, ...]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that parses its own body. The `models` must not nest others."""
    schemas = [model.model_json_schema() for model in models]
    content = {"application/json": {"schema": {"anyOf": schemas}}, **build_file_content(files)}
    return {"requestBody": {"required": True, "content": content}}


def build_file_content(media_types: tuple[str, ...]) -> dict[str, Any]:
    return {name: {"schema": {"type": "string", "format": "binary"}} for name in media_types}

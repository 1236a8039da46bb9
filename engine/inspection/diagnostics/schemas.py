"""Response models of the diagnostics. An undefined value is null in JSON."""

from pydantic import BaseModel, Field


class DiagnosticsSection(BaseModel):
    advice: str


class CurvePoint(BaseModel):
    n_estimators: int
    error: float | None


class ErrorCurve(DiagnosticsSection):
    """Out-of-sample error against the number of estimators."""

    points: list[CurvePoint]


class Members(DiagnosticsSection):
    """The error of a single member, compared with that of the ensemble."""

    member_error: float | None = Field(description="The mean over the members.")
    best_member_error: float | None
    ensemble_error: float | None
    disagreement: float | None = Field(
        description="How often two members vote differently; in regression, their root mean square difference."
    )


class Averaging(DiagnosticsSection):
    """Variance and correlation of the members' out-of-sample errors; in classification, of their probabilities."""

    member_variance: float | None
    correlation: float | None
    n_members: float = Field(description="The effective member count, which unequal weights reduce.")
    ensemble_variance: float | None
    floor: float | None


class Majority(DiagnosticsSection):
    """The error of an unweighted majority vote, compared with that of as many independent voters."""

    n_voters: int
    member_error: float
    independent_error: float
    real_error: float


class Round(BaseModel):
    round: int
    error: float
    alpha: float
    z: float | None
    bound: float | None = Field(description="The product of `z` up to this round.")


class HeavyRow(BaseModel):
    row: int = Field(description="The row's zero-based index in the dataset.")
    weight: float
    history: list[float]


class AdaBoost(DiagnosticsSection):
    rounds: list[Round]
    training_error_bound: float | None = Field(description="Null if the product of `z` is not a valid bound.")
    weights_were_reset: bool
    stop_reason: str | None
    heaviest_rows: list[HeavyRow]
    history_rounds: list[int] = Field(description="The rounds at which each `history` was taken.")


class Bag(DiagnosticsSection):
    left_out_share: float = Field(description="The expected fraction of rows that one estimator leaves out.")


class Diagnostics(BaseModel):
    """A section is null where it does not apply to the algorithm, or there are no rows to measure it on."""

    error_measure: str
    n_rows: int = 0
    error_curve: ErrorCurve | None = None
    members: Members | None = None
    averaging: Averaging | None = None
    majority: Majority | None = None
    adaboost: AdaBoost | None = None
    bag: Bag | None = None


class BiasVariance(DiagnosticsSection):
    """Squared error decomposed over refits on bootstrap samples; in classification, that of the probabilities."""

    refits: int
    n_rows: int
    error: float
    bias_squared: float = Field(description="Includes the irreducible noise in the target.")
    variance: float
    member_variance: float | None = Field(description="Of one member's prediction for a row, over refits.")
    correlation: float | None = Field(description="Between two members' predictions for a row, over refits.")

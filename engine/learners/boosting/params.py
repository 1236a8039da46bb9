"""The parameters of gradient boosting, and the validation of their combinations."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr

from engine.data.binned_matrix import MAX_BYTE_BINS
from engine.data.training_set import TrainingSet
from engine.errors import InvalidDataError, InvalidParameterError, suggest_name
from engine.learners.boosting.presets import PRESETS, choose_defaults, choose_learning_rate
from engine.learners.decision_tree import BYTES_PER_LEAF, MaxLeaves
from engine.learners.learner import Count, Estimators, Fraction, LearnerParams, NonNegative, ResolutionContext
from engine.losses.loss import Targets
from engine.losses.registry import LOSSES
from engine.model.schema import Schema

MAX_OBLIVIOUS_DEPTH = 12

OpenFraction = Annotated[float, Field(gt=0, lt=1)]
if TYPE_CHECKING:
    LossName = str
    PresetName = str
else:
    LossName = Literal[tuple(LOSSES)]
    PresetName = Literal[tuple(PRESETS)]


class BoostingParams(LearnerParams):
    preset: PresetName | None = None
    """Use another library's defaults. Any explicit parameter overrides them."""
    loss: LossName | None = None
    """By default log_loss, squared_error or lambdarank, according to the task, and poisson with an exposure."""
    n_estimators: Estimators = 2000
    """The maximum number of rounds. Early stopping may keep fewer; without it the default is 200."""
    learning_rate: Annotated[float, Field(gt=0, le=2)] | None = None
    """The shrinkage factor applied to each tree. By default it grows with the number of rows."""
    growth: Literal["leafwise", "depthwise", "oblivious"] = "leafwise"
    """Split the best leaf first, a level at a time, or a whole level by one rule."""
    max_depth: Count | None = None
    """Null for no limit. By default 6 unless growth is leafwise."""
    max_leaves: MaxLeaves | None = 31
    """Null for no limit, which is the default unless growth is leafwise."""
    min_samples_leaf: Count = 1
    """The minimum number of rows in a leaf, regardless of weights. By default 10 from 2,000 rows on."""
    min_child_weight: NonNegative = 0.1
    """The minimum sum of hessians in a leaf."""
    reg_lambda: NonNegative = 1.0
    """The L2 penalty on leaf values."""
    reg_alpha: NonNegative = 0.0
    """The L1 penalty on leaf values."""
    gamma: NonNegative = 0.0
    """The minimum gain required to split a node, on XGBoost's scale."""
    max_delta_step: Annotated[float, Field(gt=0)] | None = None
    """The maximum absolute leaf value, before the learning rate; null for no limit. By default 10 for classes."""
    split_gain: Literal["newton", "gradient"] = "newton"
    """Score splits by gradients and hessians, or by least squares on the gradients."""
    sampling: Literal["uniform", "goss"] = "uniform"
    """How each round samples rows. goss keeps the large gradients, and samples and up-weights the rest."""
    subsample: Fraction | None = 0.8
    """The fraction of rows in each round, under uniform sampling. By default all, from 2,000 rows on."""
    top_rate: OpenFraction | None = None
    """Under goss, the fraction of rows kept for their large gradients. By default 0.2."""
    other_rate: OpenFraction | None = None
    """Under goss, the fraction of all rows that is sampled from the rest. By default 0.1."""
    colsample_bytree: Fraction = 1.0
    """The fraction of features sampled for each tree. From 2,000 rows on, by default 0.6, but at least five."""
    colsample_bynode: Fraction = 0.5
    """The fraction of the tree's features sampled for each split. From 2,000 rows on, by default 0.7."""
    max_bins: Annotated[int, Field(ge=2, le=4096)] = MAX_BYTE_BINS
    """The maximum number of bins for a numeric feature. Beyond 255, time grows in proportion."""
    weighted_bins: bool = False
    """Place bin edges at weighted quantiles instead of unweighted ones."""
    random_thresholds: bool = False
    """Try one random threshold of each feature at each split.
    It is the default from 50 to 2,000 rows, unless n_estimators is set."""
    bundle_features: bool = True
    """Bundle mutually exclusive sparse features into one column. It saves time and is lossless."""
    category_smoothing: NonNegative = 10.0
    """A hessian added to each category, which keeps rare categories from dominating a split."""
    max_cat_threshold: Count | None = None
    """The maximum number of categories on the smaller side of a split; null for no limit."""
    target_statistics_above: Annotated[int, Field(ge=0, le=100_000)] = 64
    """A column with more categories than this is replaced by ordered target statistics."""
    max_combination_size: Annotated[int, Field(ge=1, le=4)] | None = None
    """A column with target statistics is also combined with other category columns, up to this many in total.
    Null is 3 if a quarter of the features are such columns, and otherwise 1."""
    monotone_constraints: dict[str, Literal[-1, 0, 1]] | None = None
    """Columns in which the prediction may only increase (1) or only decrease (-1)."""
    early_stopping_rounds: Count | None = 50
    """Stop after this many rounds without a better held-out loss, and end at the best; null for never."""
    validation_fraction: OpenFraction | None = None
    """The fraction of rows held out to find the best round, before a refit on all. By default 0.1 or 0.2."""
    quantiles: Annotated[list[OpenFraction], Field(min_length=1, max_length=99)] | None = None
    """The levels that the quantile loss predicts. By default 0.1, 0.5 and 0.9."""
    huber_quantile: OpenFraction | None = None
    """The fraction of residuals that the huber loss squares. By default 0.9."""
    tweedie_power: Annotated[float, Field(gt=1, lt=2)] | None = None
    """The power of the tweedie loss, between poisson (1) and gamma (2). By default 1.5."""
    softmax_hessian_scale: Annotated[float, Field(ge=0.1, le=10)] | None = None
    """With K > 2 classes, a factor applied to the hessian. By default K / (K - 1)."""
    _requests_inner_split: bool = PrivateAttr(False)

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        provided = {name: getattr(self, name) for name in self.model_fields_set}
        values = choose_defaults(provided, resolution.schema, resolution.n_rows) | provided
        values["loss"] = _resolve_loss(self.loss, resolution)
        n_classes = len(resolution.schema.classes)
        values["learning_rate"] = values.get("learning_rate") or choose_learning_rate(
            self.preset, n_classes, resolution.n_rows, values.get("n_estimators", self.n_estimators)
        )
        params = self.model_copy(update=values)._clear_inapplicable(resolution, provided)
        params._requests_inner_split = self.validation_fraction is not None and not resolution.nesting
        params._check_oblivious()
        params._check_monotone(resolution.schema)
        if params.top_rate and params.other_rate and params.top_rate + params.other_rate > 1:
            raise InvalidParameterError("'top_rate' and 'other_rate' add up to more than 1.")
        return params.model_copy(update={"quantiles": params.quantiles and sorted(set(params.quantiles))})

    def check_labels(self, labels: TrainingSet, held_out: TrainingSet | None) -> None:
        if held_out is not None and self._requests_inner_split:
            raise InvalidParameterError(
                "The parameter 'validation_fraction' does not apply where a validation dataset drives the "
                "early stopping. Leave it out."
            )
        loss, target = LOSSES[str(self.loss)], f"target '{labels.schema.target}'"
        try:
            loss.check_range(labels.target)
            loss.check_signal(Targets(labels.target, labels.weights, labels.n_classes, labels.groups))
            if held_out is not None:
                target += " of the validation dataset"
                loss.check_range(held_out.target)
        except InvalidDataError as error:
            raise InvalidDataError(f"The loss '{self.loss}' does not suit the {target}: {error}") from None

    def _clear_inapplicable(self, resolution: ResolutionContext, provided: dict[str, Any]) -> Self:
        is_goss, is_stopping = self.sampling == "goss", self.early_stopping_rounds is not None
        # A subsample of 1 disables sampling, so it does not conflict with goss.
        params = self.model_copy(update={"subsample": None}) if is_goss and self.subsample == 1 else self
        fraction = 0.2 if resolution.n_rows < 10_000 else 0.1
        n_classes = len(resolution.schema.classes)
        conditions: list[tuple[str, bool, str, object]] = [
            ("subsample", not is_goss, "when 'sampling' is uniform", 1.0),
            ("top_rate", is_goss, "when 'sampling' is goss", 0.2),
            ("other_rate", is_goss, "when 'sampling' is goss", 0.1),
            ("validation_fraction", is_stopping, "with 'early_stopping_rounds'", fraction),
            ("quantiles", self.loss == "quantile", "to the loss 'quantile'", [0.1, 0.5, 0.9]),
            ("huber_quantile", self.loss == "huber", "to the loss 'huber'", 0.9),
            ("tweedie_power", self.loss == "tweedie", "to the loss 'tweedie'", 1.5),
            ("softmax_hessian_scale", n_classes > 2, "to more than two classes", None),
            ("monotone_constraints", n_classes <= 2, "to numbers and to two classes", None),
        ]
        for name, applies, condition, default in conditions:
            if not applies and name not in provided:
                params = params.model_copy(update={name: None})
            params = params.resolve_conditional(applies, name, condition, default)
        return params

    def _check_oblivious(self) -> None:
        if self.growth != "oblivious":
            return
        for name, neutral in (("min_samples_leaf", 1), ("min_child_weight", 0)):
            if getattr(self, name) != neutral:
                raise InvalidParameterError(
                    f"The parameter '{name}' does not apply to oblivious trees, whose leaves may be empty. "
                    "Use 'reg_lambda'."
                )
        if (self.max_depth or 0) > MAX_OBLIVIOUS_DEPTH:
            raise InvalidParameterError(f"For oblivious trees 'max_depth' is at most {MAX_OBLIVIOUS_DEPTH}.")

    def _check_monotone(self, schema: Schema) -> None:
        kinds = {column.name: column.kind for column in schema.columns}
        for name in self.monotone_constraints or {}:
            if name not in kinds:
                advice = suggest_name(name, list(kinds)[:50])
                raise InvalidParameterError(
                    f"'monotone_constraints' names '{name}', which is not a feature. {advice}"
                )
            if kinds[name] == "category":
                raise InvalidParameterError(
                    f"'monotone_constraints' names '{name}', whose categories have no order."
                )

    def get_tree_limits(self, n_rows: int) -> tuple[int, int]:
        """Return the effective maximum depth and number of leaves for `n_rows` rows."""
        if self.growth == "oblivious":
            depth = min(self.max_depth or MAX_OBLIVIOUS_DEPTH, (self.max_leaves or 2**31).bit_length() - 1)
            return depth, 2**depth
        depth = self.max_depth or n_rows
        return depth, max(
            2, min(self.max_leaves or n_rows, 2 ** min(depth, 40), n_rows // self.min_samples_leaf)
        )

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        n_scores = len(schema.classes) if len(schema.classes) > 2 else len(self.quantiles or [0])
        return self.n_estimators * n_scores * self.get_tree_limits(n_rows)[1] * BYTES_PER_LEAF


def _resolve_loss(name: str | None, resolution: ResolutionContext) -> str:
    schema = resolution.schema
    by_task = {"classification": "log_loss", "ranking": "lambdarank", "regression": "squared_error"}
    name = name or ("poisson" if schema.exposure and schema.task == "regression" else by_task[schema.task])
    if LOSSES[name].task != schema.task:
        applicable = ", ".join(other for other, loss in LOSSES.items() if loss.task == schema.task)
        raise InvalidParameterError(
            f"The loss '{name}' does not apply to {schema.task}. Choose from: {applicable}."
        )
    if name == "exponential" and len(schema.classes) > 2:
        raise InvalidParameterError("The loss 'exponential' needs exactly two classes. Use 'log_loss'.")
    if schema.exposure and LOSSES[name].link != "exp":
        raise InvalidParameterError(
            f"'exposure' does not apply to the loss '{name}'. Use poisson, gamma or tweedie."
        )
    if name == "quantile" and resolution.nesting:
        raise InvalidParameterError("The loss 'quantile' cannot be used inside another ensemble.")
    return name

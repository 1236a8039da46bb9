"""A two-class version's `positive_class` and `threshold`: their defaults, and inheritance between versions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from sqlalchemy import Connection

from engine.metrics.predictions import LabeledPredictions
from engine.metrics.thresholds import choose_cost_threshold
from engine.model.decision import DecisionRule
from engine.model.schema import Label, Schema
from service.core.errors import InvalidInputError
from service.core.schemas import RequestBody, load_stored
from service.models.references import LATEST, LIVE, ModelReference
from service.models.repository import ModelVersion, find_version
from service.tables.cells.tokens import FALSE_TOKENS, TRUE_TOKENS
from service.tables.formatting import format_label, format_names, format_value

CONVENTIONAL_POSITIVE_LABELS = ("1", "true", "yes")

Cost = Annotated[float, Field(ge=1e-9, le=1e12)]


class ErrorCosts(RequestBody):
    """Only their ratio matters."""

    false_positive_cost: Cost
    false_negative_cost: Cost


def _explain_threshold_error(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(
            "Expected a probability from 0 to 1, null, or two costs from 1e-9 to 1e12, such as "
            '{"false_positive_cost": 1, "false_negative_cost": 10}.'
        ) from None


Threshold = Annotated[
    Annotated[float, Field(ge=0, le=1)] | ErrorCosts | None, WrapValidator(_explain_threshold_error)
]


@dataclass(frozen=True)
class Decision:
    """A request's `positive_class` and `threshold`, with the defaults applied."""

    positive_class: Label | None = None
    threshold: Threshold = None
    warnings: tuple[str, ...] = ()

    def build_rule(
        self,
        schema: Schema,
        class_weights: Sequence[float] | None = None,
        out_of_sample: LabeledPredictions | None = None,
    ) -> DecisionRule:
        """Without a `positive_class`, as in a stored job plan, the last class is positive."""
        index = 1 if self.positive_class is None else get_class_index(schema, self.positive_class)
        if not isinstance(self.threshold, ErrorCosts):
            return DecisionRule(self.threshold, index)
        costs = self.threshold.false_positive_cost, self.threshold.false_negative_cost
        return DecisionRule(choose_cost_threshold(*costs, index, class_weights, out_of_sample), index)


def resolve_decision(
    connection: Connection, name: str, schema: Schema, requested: Mapping[str, Any], fallback: Decision
) -> Decision:
    """Resolve the decision of a new version of `name`.

    `requested` has the key `threshold` only if the user set it. `fallback` is what the source of the model
    suggests: its positive class comes after the previous version's, and its threshold, if any, before the live
    version's.
    """
    if len(schema.classes) != 2:
        for field in ("positive_class", "threshold"):
            if requested.get(field) is not None:
                raise InvalidInputError(
                    f"`{field}` needs two classes, and the model {describe_classes(schema)}."
                )
        index = None
    elif requested.get("positive_class") is not None:
        index = get_class_index(schema, requested["positive_class"])
    else:
        previous = find_version(connection, ModelReference(name, None, LATEST))
        index = find_class_index(schema.classes, previous.description.positive_class if previous else None)
        index = find_class_index(schema.classes, fallback.positive_class) if index is None else index
    positive_class = None if index is None else schema.classes[index]
    if "threshold" in requested:
        return Decision(positive_class, requested["threshold"])
    if fallback.threshold is not None:
        return _convert_decision(fallback, "the file", positive_class)
    return _inherit_threshold(
        find_version(connection, ModelReference(name, None, LIVE)), schema, positive_class
    )


def choose_default_positive_class(
    classes: Sequence[Label], row_counts: Sequence[int] = (0, 0)
) -> Label | None:
    """Return the conventional positive label, else the rarer class, else the last. None unless there are two."""
    if len(classes) != 2:
        return None
    texts = list(map(_normalize_label, classes))
    # An abbreviation such as "y" counts only beside a word for false.
    is_boolean = any(text in FALSE_TOKENS for text in texts)
    positive_texts = TRUE_TOKENS if is_boolean else CONVENTIONAL_POSITIVE_LABELS
    conventional = [label for label, text in zip(classes, texts, strict=True) if text in positive_texts]
    return conventional[0] if len(conventional) == 1 else classes[0 if row_counts[0] < row_counts[1] else 1]


def get_class_index(schema: Schema, label: Label) -> int:
    index = find_class_index(schema.classes, label)
    if index is None:
        raise InvalidInputError(
            f"`positive_class` is {format_value(label)}, but the classes are {format_names(schema.classes)}."
        )
    return index


def find_class_index(classes: Sequence[Label], label: Label | None) -> int | None:
    """Match `label` by its exact text, or else by its normalized text where that is unambiguous."""
    for to_text in (format_label, _normalize_label) if label is not None else ():
        matches = [index for index, candidate in enumerate(classes) if to_text(candidate) == to_text(label)]
        if len(matches) == 1:
            return matches[0]
    return None


def describe_classes(schema: Schema) -> str:
    return f"has {len(schema.classes)}" if schema.classes else f"is a {schema.task} model"


def _normalize_label(label: object) -> str:
    return format_label(label).casefold().removesuffix(".0")


def _inherit_threshold(live: ModelVersion | None, schema: Schema, positive_class: Label | None) -> Decision:
    if live is None or live.description.threshold is None:
        return Decision(positive_class)
    description = live.description
    indices = {find_class_index(schema.classes, label) for label in description.classes}
    if len(schema.classes) != 2 or indices != {0, 1}:
        warning = f"The threshold of {live.ref} is not inherited, because that version has other classes."
        return Decision(positive_class, None, (warning,))
    # Costs are inherited as costs, since the threshold that suits them depends on the model.
    costs = (description.request or {}).get("threshold")
    threshold = load_stored(ErrorCosts, costs) if isinstance(costs, dict) else description.threshold
    live_class = description.positive_class
    assert live_class is not None
    inherited = Decision(schema.classes[get_class_index(schema, live_class)], threshold)
    return _convert_decision(inherited, live.ref, positive_class)


def _convert_decision(decision: Decision, source: str, positive_class: Label | None) -> Decision:
    """Restate a threshold for `positive_class`, so that the same rows get the same class."""
    threshold = decision.threshold
    if threshold is None or positive_class == decision.positive_class:
        return decision
    if isinstance(threshold, ErrorCosts):
        change = "its two costs are swapped"
        threshold = ErrorCosts(
            false_positive_cost=threshold.false_negative_cost,
            false_negative_cost=threshold.false_positive_cost,
        )
    else:
        threshold = round(1 - threshold, 15)
        change = f"it becomes {threshold:g}"
    warning = (
        f"The threshold of {source} refers to {format_value(decision.positive_class)}. For the positive class "
        f"{format_value(positive_class)} {change}, which is the same decision boundary. Set `threshold` to change it."
    )
    return Decision(positive_class, threshold, (warning,))

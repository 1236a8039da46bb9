"""A dataset's models of one target, and the validation on which they are compared."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self

import orjson
from pydantic import BaseModel, ConfigDict

from engine.evaluation.validation import RANDOM_METHODS, Validation
from engine.metrics.metric_set import Metrics
from service.core.errors import InvalidInputError
from service.database.connection import begin_read_transaction
from service.database.tables import versions
from service.datasets import repository as datasets
from service.models import repository
from service.reports.context import ReportContext
from service.tables.formatting import format_names
from service.tables.names import require_columns

# Artifacts: a version's `BoardScore`, and its bare metrics on its summary's common folds, as 0.1.0 stored them.
BOARD_SCORE, COMMON_FOLDS_METRICS = "board_score", "common_folds"


class Splits(BaseModel):
    """What determines the rows that a model is scored on. Equal values mean equal folds."""

    model_config = ConfigDict(frozen=True)

    validation: Validation
    group_column: str | None
    has_copies: bool

    @classmethod
    def from_version(cls, report_context: ReportContext, validation: Validation | None = None) -> Self:
        summary = report_context.summary
        return cls(
            validation=(validation or summary.validation).apply_defaults(),
            group_column=summary.group_column or report_context.request.group,
            has_copies=summary.copy_count > 0,
        )

    def is_comparable_to(self, other: Splits) -> bool:
        """Random splits of the same units estimate the same quantity, whether by folds, a holdout or bags."""
        if self.validation.method in RANDOM_METHODS and other.validation.method in RANDOM_METHODS:
            return (self.group_column, self.has_copies) == (other.group_column, other.has_copies)
        return self == other


class BoardScore(BaseModel):
    splits: Splits
    metrics: Metrics | None
    requested_at: datetime | None = None  # if the request named the validation, which then stays the board's


def _get_roles(report_context: ReportContext) -> tuple[str | None, ...]:
    """Return the task and column roles. Models that differ in these are scored on other rows or metrics."""
    request = report_context.request
    return (
        report_context.version.task,
        request.weight,
        request.group if request.task == "ranking" else None,
        request.exposure,
    )


def _read_board_score(report_context: ReportContext) -> BoardScore | None:
    if content := report_context.read_artifact(BOARD_SCORE):
        return BoardScore.model_validate_json(content)
    if content := report_context.read_artifact(COMMON_FOLDS_METRICS):
        return BoardScore(
            splits=Splits.from_version(report_context, report_context.summary.common_folds),
            metrics=orjson.loads(content),
        )
    return None


@dataclass(frozen=True)
class ModelComparison:
    dataset: str
    target: str | None
    comparable: list[ReportContext]  # oldest first
    others: list[ReportContext]
    requested_validation: Validation | None = None

    @classmethod
    def from_dataset(cls, reference: str, target: str | None, validation: Validation | None = None) -> Self:
        dataset = datasets.fetch_dataset(reference)
        condition = versions.c.dataset_id == dataset.id
        if target is not None:
            [target] = require_columns([target], "target", [column.name for column in dataset.columns])
            condition &= versions.c.target == target
        with begin_read_transaction() as connection:
            report_contexts = list(map(ReportContext, repository.list_versions(connection, condition)[::-1]))
        if len(targets := sorted({report_context.version.target for report_context in report_contexts})) > 1:
            raise InvalidInputError(
                f"This dataset's models predict {format_names(targets, 20)}. Choose one with `target`."
            )
        if not report_contexts:
            return cls(dataset.id, target, [], [])
        [(roles, _)] = Counter(map(_get_roles, report_contexts)).most_common(1)
        comparable = [context for context in report_contexts if _get_roles(context) == roles]
        others = [context for context in report_contexts if _get_roles(context) != roles]
        return cls(dataset.id, targets[0], comparable, others, validation)

    @cached_property
    def board_scores(self) -> dict[str, BoardScore]:
        return {context.name: score for context in self.comparable if (score := _read_board_score(context))}

    @cached_property
    def splits(self) -> Splits:
        """The requested validation, or else the strictest that a model has, so that no ranked score is optimistic."""
        model_splits = [Splits.from_version(report_context) for report_context in reversed(self.comparable)]
        validation = self._find_requested_validation() or self._choose_validation(
            [candidate.validation for candidate in model_splits]
        )
        if validation.assume_independent:
            return Splits(
                validation=validation, group_column=self.comparable[-1].request.group, has_copies=False
            )
        group_column = next((splits.group_column for splits in model_splits if splits.group_column), None)
        has_copies = any(splits.has_copies for splits in model_splits)
        return Splits(validation=validation, group_column=group_column, has_copies=has_copies)

    @cached_property
    def metrics_on_same_folds(self) -> dict[str, Metrics | None]:
        metrics = {
            name: score.metrics for name, score in self.board_scores.items() if score.splits == self.splits
        }
        return metrics | {
            candidate.name: candidate.metrics
            for candidate in self.comparable
            if Splits.from_version(candidate) == self.splits
        }

    @property
    def models_to_refit(self) -> list[ReportContext]:
        """The models that have no score on the board's folds yet."""
        return [context for context in self.comparable if context.name not in self.metrics_on_same_folds]

    def is_ranked(self, report_context: ReportContext) -> bool:
        return report_context.name in self.metrics_on_same_folds or (
            report_context in self.comparable
            and Splits.from_version(report_context).is_comparable_to(self.splits)
        )

    def _find_requested_validation(self) -> Validation | None:
        if requested := self.requested_validation:
            return None if requested.method == "auto" else requested.apply_defaults()
        requests = {
            score.requested_at: score.splits for score in self.board_scores.values() if score.requested_at
        }
        return requests[max(requests)].validation if requests else None

    def _choose_validation(self, validations: list[Validation]) -> Validation:
        """`validations` are the models' own, newest first."""
        if len(set(validations)) == 1 and validations[0].method not in ("none", "out_of_bag"):
            return validations[0]
        common_folds = [report_context.summary.common_folds for report_context in reversed(self.comparable)]
        by_time = [candidate for candidate in validations if candidate.method == "time"]
        by_time = by_time or [candidate for candidate in common_folds if candidate.method == "time"]
        return max(by_time, key=lambda candidate: candidate.folds or 1, default=common_folds[0])

"""The leaderboard: a dataset's models of one target, ranked by a metric."""

from typing import Any

from engine.metrics.metric_set import LOWER_IS_BETTER, POSITIVE_CLASS_METRICS, Metrics
from engine.model.schema import Label
from service.core.errors import InvalidInputError, suggest_similar_name
from service.core.pagination import PageRequest
from service.reports.board import ModelComparison, Splits
from service.reports.context import ReportContext
from service.reports.schemas import Leaderboard, Standing
from service.tables.formatting import format_names


def build_leaderboard(
    reference: str, target: str | None, metric: str | None, page: PageRequest
) -> Leaderboard:
    board = ModelComparison.from_dataset(reference, target)
    if not board.comparable:
        return Leaderboard(dataset=board.dataset, target=target)
    report_contexts, same = board.comparable + board.others, board.metrics_on_same_folds
    metric_names = (
        name for each in report_contexts for name in each.version.description.training_metrics or ()
    )
    known = [name for name in metric_names if name != "n_rows"]
    if metric is not None and metric not in known:
        raise InvalidInputError(
            f"No model here has the metric {metric[:200]!r}. {suggest_similar_name(metric, known)}"
        )
    metric = metric or _choose_main_metric(board.comparable)
    sign = 1 if metric in LOWER_IS_BETTER else -1
    standings = [_build_standing(context, same.get(context.name), metric) for context in report_contexts]
    positive_class = board.comparable[-1].version.description.positive_class
    warnings = _unrank_other_positive_class(standings, metric, positive_class)
    ranked = {report_context.name for report_context in report_contexts if board.is_ranked(report_context)}
    standings = _rank_standings(standings, ranked, sign)
    if unranked := [each.name for each in board.comparable if each.name not in ranked and each.metrics]:
        warnings.append(
            f"Not ranked, because their validation is not comparable with the board's: {format_names(unranked, 20)}."
        )
    if board.splits.validation.method != "none" and (
        pending := [report_context.name for report_context in board.models_to_refit]
    ):
        warnings.append(
            f"Not scored on the board's folds: {format_names(pending, 20)}. POST to this address to refit them there."
        )
    refitted = [s for s in board.comparable if s.name in same and Splits.from_version(s) != board.splits]
    if tuned := [context.name for context in refitted if context.version.description.tuning]:
        warnings.append(
            f"Tuned on rows of the board's folds, so their scores here are optimistic: {format_names(tuned, 20)}. "
            "Their own `metrics` come from rows that the search never saw."
        )
    if board.others:
        warnings.append(
            "Trained with another task, weight, query or exposure, and so not comparable: "
            f"{format_names([report_context.name for report_context in board.others], 20)}."
        )
    indices, cursor = page.get_index_range(len(standings))
    return Leaderboard(
        dataset=board.dataset,
        target=board.target,
        validation=board.splits.validation,
        group=board.splits.group_column,
        metric=metric,
        higher_is_better=sign < 0,
        positive_class=positive_class,
        warnings=warnings,
        items=standings[indices.start : indices.stop],
        next=cursor,
    )


def _rank_standings(standings: list[Standing], ranked_models: set[str], sign: int) -> list[Standing]:
    """Return the ranked models best first, and then the others, oldest first."""
    ranked = [each for each in standings if each.model in ranked_models and each.score is not None]
    ranked.sort(key=lambda standing: sign * (standing.score or 0))
    for rank, standing in enumerate(ranked, 1):
        standing.rank = rank
    return ranked + [standing for standing in standings if standing.rank is None]


def _unrank_other_positive_class(
    standings: list[Standing], metric: str, positive_class: Label | None
) -> list[str]:
    """Clear the scores that measure another class than `positive_class`, and return a warning that names them."""
    others = [standing for standing in standings if standing.positive_class not in (positive_class, None)]
    if metric not in POSITIVE_CLASS_METRICS or not others:
        return []
    for standing in others:
        standing.score = standing.spread = None
    return [
        f"Not ranked, because their {metric} is that of another positive class than {positive_class!r}: "
        f"{format_names([standing.model for standing in others], 20)}."
    ]


def _choose_main_metric(report_contexts: list[ReportContext]) -> str:
    """Return the shared main metric, or RMSE if deviance powers or quantile levels differ between the models."""
    first = report_contexts[0].metric_set
    if first.main_metric in ("deviance", "pinball_loss") and any(
        s.metric_set != first for s in report_contexts
    ):
        return "rmse"
    return first.main_metric


def _build_standing(report_context: ReportContext, on_same_folds: Metrics | None, metric: str) -> Standing:
    metrics: dict[str, Any] = on_same_folds or report_context.metrics or {}
    return Standing(
        model=report_context.name,
        algorithm=report_context.version.algorithm,
        score=metrics.get(metric),
        spread=(metrics.get("fold_spread") or {}).get(metric),
        method=metrics.get("method"),
        positive_class=report_context.version.description.positive_class,
        threshold=report_context.version.description.threshold,
        same_folds=on_same_folds is not None,
        training_seconds=report_context.summary.training_seconds,
        n_bytes=report_context.version.n_bytes,
        latency_microseconds=report_context.summary.latency_microseconds,
        metrics=metrics or None,
    )

"""The prediction core, from encoded rows to a PredictionBatch. All protocols and the scoring job use it."""

import sys
from collections.abc import Iterable, Iterator
from functools import cached_property

import orjson

from service.core.errors import ContentTooLargeError, InvalidInputError
from service.encoding.encoder import EncodedRows
from service.predictions.batch import PredictionBatch
from service.predictions.limits import get_limits
from service.predictions.loaded_model import LoadedModel
from service.predictions.options import PredictionOptions, PredictionQuery
from service.predictions.row_templates import FIELDS, build_row_template, build_votes_template
from service.predictions.template import JsonRowTemplate

# Cost is in units of about a nanosecond. The event loop runs up to about a millisecond inline.
MAX_INLINE_COST = 1_500_000
COST_PER_CELL = 50
# Rows are encoded in batches and predicted in chunks, so working memory does not grow with the request.
CHUNK_CELLS = 1 << 18
ENCODED_CELLS = 1 << 21
MAX_CACHED_PLANS = 8


class PredictionPlan:
    """The templates and row limits for one model and set of options. Building one may read the database."""

    def __init__(self, loaded_model: LoadedModel, options: PredictionOptions) -> None:
        self.loaded_model, self.options, self.keep = loaded_model, options, tuple(options.keep)
        validate_keep_names(options.keep, FIELDS)
        self._has_votes = options.votes != "false"
        self._explainer = loaded_model.get_explainer() if options.contributions else None
        self._conformal = loaded_model.get_conformal() if options.interval else None
        model, model_cost = loaded_model.model, loaded_model.cost
        self.template = build_row_template(
            model, options, exact=bool(self._explainer and self._explainer.exact)
        )
        self.json_prefix = b'{"model":%b,"predictions":[' % orjson.dumps(loaded_model.reference)

        cells, cost = model.ensemble.n_outputs + len(self.keep), model_cost.row_cost
        if self._has_votes:
            cells += model_cost.n_vote_cells
        if self._explainer:
            cells += len(model.schema.columns) * len(model.ensemble.base)
            cost += self._explainer.cost_per_row
        self.row_cost = cost + COST_PER_CELL * cells
        self.max_rows, self._limit_reason = self._compute_row_limit()
        self.max_inline_rows = min(MAX_INLINE_COST // self.row_cost, self.max_rows)
        self.batch_rows = max(ENCODED_CELLS // (len(loaded_model.encoder.names) + len(self.keep)), 1)
        self._chunk_rows = max(CHUNK_CELLS // cells, 1)

    @property
    def nbytes(self) -> int:
        return self.template.nbytes * (1 + self._has_votes)

    @cached_property
    def votes_template(self) -> JsonRowTemplate[PredictionBatch]:
        return build_votes_template(self.loaded_model.model, self.options)

    def predict_chunk(self, rows: EncodedRows) -> PredictionBatch:
        """Predict `rows` in one call, with the outputs that the options request."""
        predictor = self.loaded_model.predictor
        if self._has_votes:
            votes = predictor.predict_votes(rows.values, rows.offset)
            batch = PredictionBatch(votes.outputs, rows.passthrough, votes)
        else:
            batch = PredictionBatch(predictor.predict(rows.values, rows.offset), rows.passthrough)
        if self._explainer:
            batch.contributions = self._explainer.explain(rows.values, rows.offset)
        if self._conformal and self.options.interval:
            has_classes = bool(self.loaded_model.model.schema.classes)
            bound = self._conformal.predict_class_sets if has_classes else self._conformal.predict_intervals
            batch.interval = bound(batch.outputs, self.options.interval)
        return batch

    def predict_batches(
        self, batches: Iterable[EncodedRows], *, limited: bool = True
    ) -> Iterator[PredictionBatch]:
        """Yield at least one chunk per batch, even an empty one. If `limited`, enforce `max_rows`."""
        n_rows = 0
        for rows in batches:
            n_rows += len(rows.values)
            if limited and n_rows > self.max_rows:
                raise ContentTooLargeError(
                    f"With these options {self.loaded_model.reference} takes at most {self.max_rows:,} rows a "
                    f"request: {self._limit_reason}. Send fewer rows, or score a stored dataset with "
                    f"POST /v1/models/{self.loaded_model.reference}/scorings."
                )
            self.loaded_model.metrics.record_rows(rows)
            for start in range(0, len(rows.values) or 1, self._chunk_rows):
                yield self.predict_chunk(_slice_rows(rows, slice(start, start + self._chunk_rows)))

    def _compute_row_limit(self) -> tuple[int, str]:
        """Return the maximum number of rows per request, and the reason for it."""
        bounds = [(sys.maxsize, "")]
        if self._has_votes or self._explainer:
            count, max_votes = max(self.loaded_model.cost.n_estimators, 1), get_limits().max_votes
            reason = (
                f"it has {count:,} estimators, and TREEVOTE_MAX_VOTES allows {max_votes:,} rows x estimators"
            )
            bounds.append((max_votes // count, reason))
        if self._explainer:
            seconds = get_limits().max_contribution_seconds
            reason = f"more would pass TREEVOTE_MAX_CONTRIBUTION_SECONDS, which is {seconds:g}"
            bounds.append((int(seconds * 1e9 / self.row_cost), reason))
        return min(bounds)


def get_plan(loaded_model: LoadedModel, query: bytes) -> PredictionPlan:
    """Return the plan for a query string. The newest few are cached, which skips parsing and planning."""
    if (plan := loaded_model.plans.get(query)) is None:
        plan = PredictionPlan(loaded_model, PredictionQuery.from_query_string(query))
        loaded_model.plans = dict([*loaded_model.plans.items(), (query, plan)][-MAX_CACHED_PLANS:])
    return plan


def validate_keep_names(keep: Iterable[str], output_names: Iterable[str]) -> None:
    if conflicts := sorted(set(keep).intersection(output_names)):
        raise InvalidInputError(
            f"Column {conflicts[0]!r} cannot be kept: the response uses that name. Rename it."
        )


def _slice_rows(rows: EncodedRows, selection: slice) -> EncodedRows:
    return EncodedRows(
        rows.values[selection],
        None if rows.offset is None else rows.offset[selection],
        passthrough=rows.passthrough and {name: cells[selection] for name, cells in rows.passthrough.items()},
    )

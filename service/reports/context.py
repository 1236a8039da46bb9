"""A stored version as reports use it. Each part is read from the database when it is first needed."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import orjson
from pydantic import BaseModel

from engine.inference.predictor import Predictor
from engine.metrics.metric_set import MetricSet
from engine.model.ensemble import Model
from engine.training import artifacts as records
from service.core.errors import ConflictError, InvalidInputError
from service.core.schemas import load_stored
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.datasets import repository as datasets
from service.models import repository
from service.models.repository import ModelVersion
from service.reports.limits import acquire_report_permit, get_report_limits
from service.reports.schemas import DatasetOptions
from service.training.schemas import TrainingRequest

# Costs are in the units of engine.evaluation.sampling, about a nanosecond each.
COST_PER_BYTE = 10
COST_PER_MILLISECOND = 1_000_000


def resolve_dataset_options[Options: DatasetOptions](options: Options) -> Options:
    """Return `options` with the dataset named by its id, since a name may later refer to another upload."""
    if options.dataset is not None:
        return options.model_copy(update={"dataset": datasets.fetch_dataset(options.dataset).id})
    if options.target or options.weight or options.group:
        raise InvalidInputError(
            "`target`, `weight` and `group` name columns of a `dataset`, so give that too."
        )
    return options


class ReportContext:
    def __init__(self, version: ModelVersion, *, in_request: bool = False) -> None:
        self.version, self.name, self._in_request = version, version.ref, in_request

    @classmethod
    def from_reference(cls, reference: str, *, in_request: bool = False) -> Self:
        with begin_read_transaction() as connection:
            return cls(repository.get_version(connection, reference), in_request=in_request)

    @cached_property
    def model(self) -> Model:
        self.check_cost(COST_PER_BYTE * self.version.n_bytes)
        with begin_read_transaction() as connection:
            return repository.load_model(connection, self.version)

    @cached_property
    def header(self) -> Model:
        """The model without its estimators."""
        with begin_read_transaction() as connection:
            return repository.load_model_header(connection, self.version)

    @cached_property
    def metric_set(self) -> MetricSet:
        return MetricSet.from_model(self.header, self.params)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model.ensemble, len(self.model.schema.columns))

    @property
    def params(self) -> Mapping[str, Any]:
        return self.version.description.params or {}

    @property
    def metrics(self) -> dict[str, Any] | None:
        return self.version.description.metrics

    @property
    def is_imported(self) -> bool:
        return self.version.dataset_id is None

    @cached_property
    def request(self) -> TrainingRequest:
        """The job that trained it. For an imported model, one that names only the target."""
        stored = self.version.description.request or {"dataset": "", "target": self.version.target}
        return load_stored(TrainingRequest, stored)

    @cached_property
    def summary(self) -> records.TrainingSummary:
        content = self.read_artifact(records.SUMMARY)
        if content is None:
            raise ConflictError(f"{self.name} has been deleted.")
        return load_stored(records.TrainingSummary, orjson.loads(content))

    def read_artifact(self, name: str) -> bytes | None:
        with begin_read_transaction() as connection:
            return repository.read_artifact(connection, self.version, name)

    def check_cost(self, cost: int) -> None:
        """Raise ConflictError if a report of this `cost` is too slow for a request. A job has no such limit."""
        if self._in_request and cost > get_report_limits().report_milliseconds * COST_PER_MILLISECOND:
            raise ConflictError(
                "This report would take too long for a request (TREEVOTE_REPORT_MILLISECONDS). Run it as a "
                f"job, with POST /v1/models/{self.name}/reports; this URL then responds at once."
            )

    def get_or_compute_report[Options: DatasetOptions, Report: BaseModel](
        self, report_class: type[Report], options: Options, compute: Callable[[Self, Options], Report]
    ) -> Report:
        """Return the stored report, or compute and store it. It is deterministic, so a concurrent save is harmless."""
        options = resolve_dataset_options(options)
        digest = hashlib.sha256(options.model_dump_json(exclude={"report"}).encode()).hexdigest()
        name = f"{report_class.__name__}:{digest[:32]}"
        if content := self.read_artifact(name):
            return report_class.model_validate_json(content)
        with acquire_report_permit():
            report = compute(self, options)
        with begin_write_transaction() as connection:
            repository.save_artifact(connection, self.version, name, report.model_dump_json().encode())
        return report

"""Artifacts stored with a model, so that its reports outlive the dataset: arrays and JSON, by name."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from engine.arrays import Ints
from engine.data.training_set import TrainingSet
from engine.evaluation.sampling import sample_dataset, sample_indices
from engine.evaluation.validation import Validation
from engine.inspection.summary import InspectionSummary
from engine.metrics.predictions import LabeledPredictions
from engine.model.schema import Schema

SUMMARY, SAMPLE, OUT_OF_SAMPLE, FINDINGS = "summary", "sample", "out_of_sample", "findings"

MAX_PREDICTION_ELEMENTS = 5_000_000
MAX_SAMPLE_ELEMENTS = 200_000
SAMPLE_ROW_RANGE = (100, 2_000)


class TrainingSummary(BaseModel):
    training_seconds: float  # of the final model, without the folds
    latency_microseconds: float
    fold_sizes: tuple[int, ...]
    # Both have their defaults applied. Models of one dataset share folds if their validations are equal.
    validation: Validation
    common_folds: Validation
    heaviest_rows: list[int] = []
    # The column whose groups were never split, and the number of duplicate rows.
    group_column: str | None = None
    copy_count: int = 0


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """A sample of the encoded training rows, and their indices in the training set."""

    data: TrainingSet
    rows: Ints

    @classmethod
    def from_data(cls, data: TrainingSet) -> Self:
        rows = sample_dataset(
            data, int(np.clip(MAX_SAMPLE_ELEMENTS // data.values.shape[1], *SAMPLE_ROW_RANGE))
        )
        return cls(data.take(rows), rows)


def serialize_artifacts(
    summary: TrainingSummary,
    sample: TrainingSample,
    out_of_sample: LabeledPredictions | None,
    inspection: InspectionSummary | None,
) -> dict[str, bytes]:
    artifacts = {
        SUMMARY: summary.model_dump_json().encode(),
        SAMPLE: _pack_arrays({**vars(sample.data), "schema": None, "strategy": None, "rows": sample.rows}),
    }
    if out_of_sample is not None:
        limit = MAX_PREDICTION_ELEMENTS // (out_of_sample.outputs.shape[1] + 2)
        sampled = out_of_sample.take(sample_indices(len(out_of_sample), limit))
        artifacts[OUT_OF_SAMPLE] = _pack_arrays(vars(sampled))
    if inspection is not None:
        artifacts[FINDINGS] = inspection.model_dump_json().encode()
    return artifacts


def read_sample(artifact: bytes, schema: Schema) -> TrainingSample:
    arrays = _unpack_arrays(artifact)
    rows = arrays.pop("rows")
    return TrainingSample(TrainingSet(schema, **arrays), rows)


def read_out_of_sample(artifact: bytes) -> LabeledPredictions:
    return LabeledPredictions(**_unpack_arrays(artifact))


def _pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **{name: array for name, array in arrays.items() if array is not None})
    return file.getvalue()


def _unpack_arrays(artifact: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(artifact), allow_pickle=False) as arrays:
        return dict(arrays)

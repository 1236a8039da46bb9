"""The prediction routes under /v1/models."""

import asyncio
from typing import Annotated

from fastapi import Query, Request

from service.api.bodies import read_body
from service.api.dependencies import Index, Members, Ref, Submission
from service.api.fast_path.router import FAST_PATH_MESSAGE
from service.api.routing import create_router, require_scope
from service.core.settings import get_settings
from service.jobs.schemas import Job
from service.predictions import media
from service.predictions import tasks as scoring
from service.predictions.options import PredictionQuery
from service.predictions.paths import Paths, trace_paths
from service.predictions.resolver import model_resolver
from service.predictions.schemas import (
    ColumnsAndData,
    Predictions,
    Rows,
    build_body_schema,
    build_file_content,
)

router = create_router("/v1/models", "Predictions")


@router.post(
    "/{ref}/predict",
    dependencies=[require_scope("predict")],
    responses={200: {"content": build_file_content(media.FILES)}},
    openapi_extra=build_body_schema(Rows, ColumnsAndData, files=media.FILES),
)
async def predict(ref: Ref, query: Annotated[PredictionQuery, Query()]) -> Predictions:
    """Predict, with votes if asked.

    One prediction for each row, in order.

    Content-Type names the body's format, and Accept selects the response's. A file response carries the model and
    a summary of each column's warnings in the headers Treevote-Model and Treevote-Warnings.

    400: The body was truncated.
    406: No type in Accept can be written.
    409: `interval` was asked of a model with no out-of-sample predictions.
    413: The response, or the number of votes, would be over its limit.
    415: The body is compressed, or of a type that cannot be read.
    422: A column is absent, or a cell cannot be read as its column's type.
    429: Too many predictions are open.
    """
    raise AssertionError(FAST_PATH_MESSAGE)


@router.post("/{ref}/scorings", status_code=202, dependencies=[require_scope("train")])
async def score_dataset(ref: Ref, request: scoring.ScoringRequest, submission: Submission) -> Job:
    """Score a stored dataset.

    Starts a job that writes a stored dataset's predictions to a new dataset, named in its `result`.

    404: There is no such `dataset`.
    409: `interval` was asked of a model with no out-of-sample predictions.
    429: Too many requests are waiting for a model to load.
    """
    loaded_model = await model_resolver.get_model(ref)
    return await submission.submit(lambda: scoring.validate_scoring(loaded_model, request))


@router.post(
    "/{ref}/estimators/{index}/path",
    dependencies=[require_scope("train")],
    openapi_extra=build_body_schema(Rows, ColumnsAndData, files=()),
)
async def trace_rows(ref: Ref, index: Index, member: Members, request: Request) -> Paths:
    """Trace rows through an estimator.

    The splits that each row passes in that estimator's trees, and the leaves where it ends.

    413: There are too many rows.
    429: Too many requests are waiting for a model to load.
    """
    loaded_model = await model_resolver.get_model(ref)
    body = await read_body(request, get_settings().max_json_bytes, "TREEVOTE_MAX_JSON_BYTES")
    return await asyncio.to_thread(trace_paths, loaded_model, member, index, body)

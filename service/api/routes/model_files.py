"""Importing and exporting model files."""

import asyncio
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Query, Request, Response
from pydantic import PositiveInt

from engine.formats import native
from engine.model.ensemble import Model, contains_training_rows
from service.api.bodies import BYTES, FILE_BODY, UPLOAD_PERMIT, receive_file
from service.api.dependencies import Ref
from service.api.routing import authorize, create_router, require_scope
from service.core.errors import ConflictError, InvalidInputError
from service.core.settings import EnvironmentSettings
from service.database.connection import begin_read_transaction
from service.models import repository
from service.models.imports import ImportQuery, store_import
from service.models.schemas import ModelDetail
from service.predictions.resolver import model_resolver

router = create_router("/v1/models", "Models")

MEDIA_TYPE = "application/octet-stream"
FILE = {"content": {MEDIA_TYPE: {"schema": BYTES}}}


class ModelLimits(EnvironmentSettings):
    max_model_bytes: PositiveInt = 2**30


@cache
def get_model_limits() -> ModelLimits:
    return ModelLimits()


@router.post(
    "/import",
    status_code=201,
    dependencies=[require_scope("train"), UPLOAD_PERMIT],
    openapi_extra={"requestBody": FILE_BODY},
)
async def import_file(request: Request, query: Annotated[ImportQuery, Query()]) -> ModelDetail:
    """Import a model.

    Stores an XGBoost, LightGBM or native file, sent as the body or as a form's `file`, as a new version.
    It needs no worker.

    409: The name has another target or task, or `promote` would break its callers.
    429: This replica is reading too many uploads.
    """
    if query.promote:
        authorize(request, "admin")
    limit = get_model_limits().max_model_bytes
    async with receive_file(request, limit, "TREEVOTE_MAX_MODEL_BYTES") as (file, form):
        if form:
            raise InvalidInputError(
                f"The form has the field '{next(iter(form)):.80}'. Give options in the query."
            )
        await file.seek(0)
        content = await file.read()
    model = await asyncio.to_thread(store_import, content, query)
    await asyncio.to_thread(model_resolver.refresh_model, model.name)
    return model


@router.get(
    "/{ref}/export", dependencies=[require_scope("train")], response_class=Response, responses={200: FILE}
)
def export_file(
    ref: Ref,
    format: Literal["native", "onnx"] = "native",
    include_training_rows: Annotated[
        bool,
        Query(description="Allow a native file with training rows that the model's job did not ask to keep."),
    ] = False,
) -> Response:
    """Export a model.

    A native file holds any model exactly, and can be imported into another Treevote.

    409: ONNX was asked for, and the `onnx` extra is not installed; or the file would contain training rows.
    """
    with begin_read_transaction() as connection:
        version = repository.get_version(connection, ref)
        model = repository.load_model(connection, version)
    # The ONNX export rejects every model with training rows.
    if format == "native" and not include_training_rows:
        _validate_training_row_export(version, model)
    content, suffix = (
        (_export_onnx(model), "onnx") if format == "onnx" else (native.write_file(model), "treevote")
    )
    file_name = quote(f"{version.name}-{version.version}.{suffix}")
    headers = {"content-disposition": f"attachment; filename*=UTF-8''{file_name}"}
    return Response(content, media_type=MEDIA_TYPE, headers=headers)


def _has_neighbors_algorithm(value: Any) -> bool:
    """Return whether this part of a job's request names nearest_neighbors as an algorithm to train."""
    if isinstance(value, Mapping):
        return any(
            _has_neighbors_algorithm(item) for key, item in value.items() if key not in ("exclude", "name")
        )
    if isinstance(value, list):
        return any(map(_has_neighbors_algorithm, value))
    return bool(value == "nearest_neighbors")


def _validate_training_row_export(version: repository.ModelVersion, model: Model) -> None:
    request = version.description.request or {}
    is_requested = _has_neighbors_algorithm([request.get(field) for field in ("algorithm", "params", "tune")])
    if contains_training_rows(model.ensemble) and not is_requested:
        raise ConflictError(
            f"{version.ref} has a nearest_neighbors member that no job requested, so the file would contain its "
            "training rows and their targets. Set include_training_rows=true to export it anyway, or train the "
            "model again without that member."
        )


def _export_onnx(model: Model) -> bytes:
    try:
        from engine.formats.onnx.export import write_onnx
    except ModuleNotFoundError as error:
        raise ConflictError("This service was installed without ONNX. Install treevote[onnx].") from error
    return write_onnx(model)

"""Health and metadata routes of the Open Inference Protocol. The fast path serves `infer`."""

import asyncio
from typing import Any

from fastapi import Request

from service.api.fast_path.router import FAST_PATH_MESSAGE
from service.api.readiness import readiness
from service.api.routing import create_router, require_scope
from service.core.errors import BadRequestError
from service.models.references import build_reference
from service.predictions import repository
from service.predictions.resolver import model_resolver
from service.predictions.schemas import build_file_content
from service.predictions.v2.outputs import list_outputs
from service.predictions.v2.schemas import (
    InferenceReply,
    InferenceRequest,
    Liveness,
    ModelMetadata,
    ModelReadiness,
    Readiness,
    ServerMetadata,
    TensorMetadata,
)

router = create_router("/v2", "Open Inference Protocol")

INPUT_DATATYPES = {
    "number": "FP64",
    "boolean": "BOOL",
    "category": "BYTES",
    "datetime": "BYTES",
    "time": "BYTES",
}
BINARY = build_file_content(("application/octet-stream",))
INFER: dict[str, Any] = {
    "dependencies": [require_scope("predict")],
    "response_model": InferenceReply,
    "responses": {200: {"content": BINARY}},
    "openapi_extra": {"requestBody": {"content": BINARY}},
}


@router.get("", name="server_metadata", dependencies=[require_scope("predict")])
async def get_server_metadata(request: Request) -> ServerMetadata:
    """Describe the server.

    The server's name, and the extensions that it supports.
    """
    return ServerMetadata(name="treevote", version=request.app.version, extensions=["binary_tensor_data"])


@router.get("/health/live", name="server_live", dependencies=[require_scope("public")])
async def check_server_liveness() -> Liveness:
    """Check that the server is live.

    Succeeds while the process is running.
    """
    return Liveness(live=True)


@router.get("/health/ready", name="server_ready", dependencies=[require_scope("public")])
async def check_server_readiness() -> Readiness:
    """Check that the server is ready.

    As /health/ready, but false is a 400, as the protocol has it.

    400: This replica is starting or shutting down.
    """
    if readiness.is_draining or not readiness.is_ready:
        raise BadRequestError("This replica is starting or shutting down.")
    return Readiness(ready=True)


@router.get("/models/{name}", name="model_metadata", dependencies=[require_scope("predict")])
async def get_model_metadata(name: str) -> ModelMetadata:
    """Describe a model's tensors.

    An input for each column, in order. `name` is any reference; a bare one is the `live` version.

    429: Too many requests are waiting for a model to load.
    """
    loaded_model = await model_resolver.get_model(name)
    return ModelMetadata(
        name=loaded_model.name,
        versions=list(map(str, await asyncio.to_thread(repository.list_version_numbers, loaded_model.name))),
        platform="treevote",
        inputs=[
            TensorMetadata(name=column.name, datatype=INPUT_DATATYPES[column.kind], shape=[-1])
            for column in loaded_model.encoder.columns
        ],
        outputs=[
            TensorMetadata(name=output.name, datatype=output.datatype, shape=[-1, *output.row_shape])
            for output in list_outputs(loaded_model.model)
        ],
    )


@router.get(
    "/models/{name}/versions/{version}", name="version_metadata", dependencies=[require_scope("predict")]
)
async def get_version_metadata(name: str, version: str) -> ModelMetadata:
    """Describe a version's tensors.

    `version` is a number or an alias.

    429: Too many requests are waiting for a model to load.
    """
    return await get_model_metadata(build_reference(name, version))


@router.get("/models/{name}/ready", name="model_ready", dependencies=[require_scope("predict")])
async def check_model_readiness(name: str) -> ModelReadiness:
    """Check that a model is ready.

    Loads the model if it is not loaded, so it also serves to warm a replica.

    429: Too many requests are waiting for a model to load.
    """
    return ModelReadiness(name=(await model_resolver.get_model(name)).name, ready=True)


@router.get(
    "/models/{name}/versions/{version}/ready", name="version_ready", dependencies=[require_scope("predict")]
)
async def check_version_readiness(name: str, version: str) -> ModelReadiness:
    """Check that a version is ready.

    Loads that version if it is not loaded.

    429: Too many requests are waiting for a model to load.
    """
    return await check_model_readiness(build_reference(name, version))


@router.post("/models/{name}/infer", **INFER)
async def infer(name: str, request: InferenceRequest) -> None:
    """Predict from tensors.

    Takes an input for each column, by name, or one [rows, columns] tensor if all columns are numbers.

    Gives `prediction` and `probabilities` or `quantiles`, and `votes` as JSON text when it is named.

    400: The body was truncated.
    413: The response, or the number of votes, would be over its limit.
    415: The body is compressed.
    429: Too many predictions are open.
    """
    raise AssertionError(FAST_PATH_MESSAGE)


@router.post("/models/{name}/versions/{version}/infer", name="version_infer", **INFER)
async def infer_with_version(name: str, version: str, request: InferenceRequest) -> None:
    """Predict from tensors with one version.

    The same from one version, given by number or by alias.

    400: The body was truncated.
    413: The response, or the number of votes, would be over its limit.
    415: The body is compressed.
    429: Too many predictions are open.
    """
    raise AssertionError(FAST_PATH_MESSAGE)

"""POST /v2/models/{name}/infer: small requests run on the event loop, and all others in the thread pool."""

from contextlib import ExitStack

from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope, Send

from service.api.fast_path.transport import (
    INLINE_BINARY_BYTES,
    INLINE_JSON_BYTES,
    is_small_body,
    read_body_bytes,
    read_large_body,
    read_small_body,
    send_bytes,
)
from service.core.errors import InvalidInputError
from service.core.schemas import reject_unknown_parameters
from service.encoding.warning_log import WarningLog
from service.predictions.executor import BoundedExecutor
from service.predictions.limits import get_limits
from service.predictions.loaded_model import LoadedModel
from service.predictions.plan import get_plan
from service.predictions.responses import Headers, check_response_size
from service.predictions.v2.outputs import (
    JSON_LENGTH,
    OutputTensorSpec,
    assemble_response,
    get_output_cells,
    select_outputs,
    serialize_cells,
)
from service.predictions.v2.requests import InferRequest, encode_request, split_request


async def handle_infer(
    loaded_model: LoadedModel, pool: BoundedExecutor, scope: Scope, receive: Receive, send: Send
) -> None:
    headers = scope["header"]
    if scope["query_string"]:
        reject_unknown_parameters(QueryParams(scope["query_string"]), ())
    json_length = _parse_json_length(headers)
    has_short_json = json_length is not None and json_length <= INLINE_JSON_BYTES

    if not is_small_body(headers, INLINE_BINARY_BYTES if has_short_json else INLINE_JSON_BYTES):
        with pool.limiter, ExitStack() as stack:
            body = await read_large_body(scope, receive, stack)
            response = await pool.run(
                lambda: _run_inference(loaded_model, *split_request(read_body_bytes(body), json_length))
            )
            await send_bytes(send, *response)
        return

    request, binary = split_request(await read_small_body(receive), json_length)
    if _can_run_inline(loaded_model, request, binary):
        await send_bytes(send, *_run_inference(loaded_model, request, binary))
    else:
        with pool.limiter:
            await send_bytes(send, *await pool.run(lambda: _run_inference(loaded_model, request, binary)))


def _parse_json_length(headers: dict[bytes, bytes]) -> int | None:
    if (length := headers.get(JSON_LENGTH)) is None:
        return None
    if not length.isdigit() or len(length) > 18:
        raise InvalidInputError("Inference-Header-Content-Length must be the JSON's length in bytes.")
    return int(length)


def _get_plan_query(request: InferRequest) -> bytes:
    return b"votes=true" if any(output.name == "votes" for output in request.outputs or ()) else b""


def _can_run_inline(loaded_model: LoadedModel, request: InferRequest, binary: memoryview) -> bool:
    """Return whether the request is cheap enough for the event loop.

    The declared shapes can be trusted: a tensor with more values is rejected before scoring.
    """
    plan = loaded_model.plans.get(_get_plan_query(request))
    n_rows = max((tensor.shape[0] for tensor in request.inputs if tensor.shape), default=1)
    has_long_text = len(binary) > INLINE_JSON_BYTES and any(t.datatype == "BYTES" for t in request.inputs)
    return plan is not None and n_rows <= plan.max_inline_rows and not has_long_text


def _run_inference(
    loaded_model: LoadedModel, request: InferRequest, binary: memoryview
) -> tuple[Headers, bytes]:
    chunks: dict[OutputTensorSpec, list[bytes]] = {
        output: [] for output in select_outputs(loaded_model.model, request)
    }
    plan = get_plan(loaded_model, _get_plan_query(request))
    rows = encode_request(loaded_model.encoder, request, binary)
    log = WarningLog()
    n_bytes = 0
    for batch in plan.predict_batches(log.record_batches([rows])):
        for output, parts in chunks.items():
            parts.append(serialize_cells(output, get_output_cells(plan, output, batch)))
            n_bytes += len(parts[-1])
        # Output tensors are serialized one after another, so the response is assembled in memory.
        check_response_size(n_bytes, get_limits().max_tensor_reply_bytes, "TREEVOTE_MAX_TENSOR_REPLY_BYTES")
    return assemble_response(plan, request, len(rows.values), chunks, log.list_warnings())

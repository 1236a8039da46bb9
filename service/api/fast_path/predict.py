"""POST /v1/models/{ref}/predict: a few JSON rows run on the event loop, and all else in the thread pool."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, cast

from starlette.types import Receive, Scope, Send

from service.api.fast_path.transport import (
    INLINE_BINARY_BYTES,
    INLINE_JSON_BYTES,
    is_small_body,
    read_body_bytes,
    read_large_body,
    read_small_body,
    send_bytes,
    send_response,
)
from service.encoding.encoder import EncodedRows
from service.encoding.files import encode_file, encode_number_stream
from service.predictions import media
from service.predictions.executor import BoundedExecutor
from service.predictions.loaded_model import LoadedModel
from service.predictions.options import PredictionQuery
from service.predictions.plan import PredictionPlan, get_plan
from service.predictions.responses import JSON_TYPE, SpooledResponse, render_json_response, write_response


async def handle_predict(
    loaded_model: LoadedModel, pool: BoundedExecutor, scope: Scope, receive: Receive, send: Send
) -> None:
    headers, query = scope["header"], scope["query_string"]
    is_file = media.is_file(headers.get(b"content-type", b""))
    format = media.negotiate_format(headers.get(b"accept", b""))
    # The default plan is cheap to build, and must not wait in the queue behind long requests.
    if (plan := loaded_model.plans.get(query) if query else get_plan(loaded_model, query)) is None:
        with pool.limiter:
            plan = await pool.run(lambda: get_plan(loaded_model, query))

    if is_file and is_small_body(headers, INLINE_BINARY_BYTES):
        with pool.limiter:
            await send_response(
                send, await _predict_small_file(plan, await read_small_body(receive), format, pool)
            )
        return
    if is_file or not is_small_body(headers, INLINE_JSON_BYTES):
        with pool.limiter, ExitStack() as stack:
            body = await read_large_body(scope, receive, stack, is_file=is_file)
            read = _read_file if is_file else _read_json
            await send_response(send, await pool.run(lambda: write_response(plan, read(plan, body), format)))
        return

    rows = loaded_model.encoder.encode_json(await read_small_body(receive), plan.keep)
    if format == media.JSON and 0 < len(rows.values) <= plan.max_inline_rows:
        await send_bytes(send, [JSON_TYPE], render_json_response(plan, rows))
    else:
        with pool.limiter:
            await send_response(send, await pool.run(lambda: write_response(plan, [rows], format)))


async def _predict_small_file(
    plan: PredictionPlan, body: bytes, format: str, pool: BoundedExecutor
) -> SpooledResponse:
    """Predict a small numeric Arrow stream inline, and any other file in `pool`.

    Arrow releases the GIL in each call, so threads would spend most of the time contending for it.
    """
    can_run_inline = format == media.ARROW_STREAM and plan.loaded_model.encoder.is_all_numeric
    if can_run_inline and (
        rows := encode_number_stream(plan.loaded_model.encoder, body, plan.keep, plan.max_inline_rows)
    ):
        return write_response(plan, [rows], format)
    return await pool.run(lambda: write_response(plan, _read_file(plan, body), format))


def _read_json(plan: PredictionPlan, body: bytes | IO[bytes]) -> Iterable[EncodedRows]:
    return [plan.loaded_model.encoder.encode_json(read_body_bytes(body), plan.keep)]


def _read_file(plan: PredictionPlan, body: bytes | IO[bytes]) -> Iterable[EncodedRows]:
    options = cast(PredictionQuery, plan.options).read_options
    return encode_file(plan.loaded_model.encoder, body, options, plan.keep, plan.batch_rows)

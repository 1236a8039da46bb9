"""Reading request bodies and sending responses in plain ASGI."""

import asyncio
from contextlib import ExitStack
from functools import cache
from typing import IO

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from service.api.bodies import spool_body, stream_body
from service.core.concurrency import ConcurrencyLimiter
from service.core.errors import BadRequestError, UnsupportedMediaTypeError
from service.core.settings import get_settings
from service.predictions.limits import get_limits
from service.predictions.responses import MAX_BYTES_IN_MEMORY, Headers, SpooledResponse

# The event loop decodes this much in about a millisecond at worst.
INLINE_JSON_BYTES = 32 * 2**10
# Binary numbers need no decoding.
INLINE_BINARY_BYTES = 256 * 2**10
SEND_CHUNK_BYTES = 2**20
DISCONNECT_MESSAGE = "The connection closed before the whole body arrived."


def is_small_body(headers: dict[bytes, bytes], max_bytes: int) -> bool:
    """Return whether the body is uncompressed and declares a length within `max_bytes` and the limit."""
    length = headers.get(b"content-length")
    if length is None or b"content-encoding" in headers:
        return False
    return (size := int(length)) <= max_bytes and size <= get_limits().max_prediction_bytes


async def read_small_body(receive: Receive) -> bytes:
    chunks: list[bytes] = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message["body"])
        if not message.get("more_body"):
            return b"".join(chunks)
    raise BadRequestError(DISCONNECT_MESSAGE)


async def read_large_body(
    scope: Scope, receive: Receive, stack: ExitStack, *, is_file: bool = False
) -> bytes | IO[bytes]:
    """Return the body as bytes or, if it is very large, as a temporary file that `stack` closes."""
    limit, setting = get_limits().max_prediction_bytes, "TREEVOTE_MAX_PREDICTION_BYTES"
    if is_file:
        limit, setting = get_limits().max_prediction_file_bytes, "TREEVOTE_MAX_PREDICTION_FILE_BYTES"
    elif scope["header"].get(b"content-encoding", b"identity") != b"identity":
        raise UnsupportedMediaTypeError("The body is compressed. Send it as it is, or send a Parquet file.")
    chunks = stream_body(Request(scope, receive), limit, setting)
    try:
        return await spool_body(chunks, MAX_BYTES_IN_MEMORY, stack, asyncio.to_thread, _get_disk_limiter())
    except ClientDisconnect:
        raise BadRequestError(DISCONNECT_MESSAGE) from None


@cache
def _get_disk_limiter() -> ConcurrencyLimiter:
    return ConcurrencyLimiter("holding a large body for {} requests", get_limits().max_open_prediction_files)


def read_body_bytes(body: bytes | IO[bytes]) -> bytes:
    return body if isinstance(body, bytes) else body.read()


async def send_bytes(send: Send, headers: Headers, body: bytes) -> None:
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def send_response(send: Send, response: SpooledResponse) -> None:
    with response.body as body:
        remaining = body.tell()
        body.seek(0)
        if remaining <= SEND_CHUNK_BYTES:
            await send_bytes(send, response.headers, body.read())
            return
        headers = [*response.headers, (b"content-length", b"%d" % remaining)]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while remaining:
            chunk = await asyncio.to_thread(body.read, SEND_CHUNK_BYTES)
            remaining -= len(chunk)
            # A client that stops reading must not hold its limiter slot indefinitely.
            async with asyncio.timeout(get_settings().stalled_upload_seconds):
                await send({"type": "http.response.body", "body": chunk, "more_body": remaining > 0})

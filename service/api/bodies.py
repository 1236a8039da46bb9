"""Reading request bodies within limits of size, time and concurrency."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, nullcontext
from functools import cache
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO, Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from service.core.concurrency import ConcurrencyLimiter
from service.core.errors import (
    BadRequestError,
    ContentTooLargeError,
    InvalidInputError,
    RequestTimeoutError,
)
from service.core.settings import get_settings


async def stream_body(request: Request, limit: int, setting: str) -> AsyncIterator[bytes]:
    """Yield the body's chunks, up to `limit` bytes. The error for a larger body names the variable `setting`."""
    too_large = ContentTooLargeError(
        f"The body is over the limit of {limit:,} bytes. Send less, or raise {setting}."
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size, chunks = 0, request.stream()
    while True:
        try:
            async with asyncio.timeout(get_settings().stalled_upload_seconds):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise RequestTimeoutError("The body stopped arriving. Send the request again.") from None
        if chunk is None:
            return
        size += len(chunk)
        if size > limit:
            raise too_large
        yield chunk


async def read_body(request: Request, limit: int, setting: str) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, limit, setting)])


async def spool_body(
    chunks: AsyncIterator[bytes],
    max_memory_bytes: int,
    stack: ExitStack,
    run_in_thread: Callable[..., Awaitable[object]],
    file_limiter: ConcurrencyLimiter | None = None,
) -> bytes | IO[bytes]:
    """Return the body as bytes or, above `max_memory_bytes`, as a temporary file that `stack` closes."""
    buffered, size, file = [], 0, None
    async for chunk in chunks:
        buffered.append(chunk)
        if (size := size + len(chunk)) > max_memory_bytes:
            if file is None:
                stack.enter_context(file_limiter or nullcontext())
                file = stack.enter_context(TemporaryFile())  # noqa: SIM115
            await run_in_thread(file.writelines, buffered)
            buffered, size = [], 0
    if file is None:
        return b"".join(buffered)
    await run_in_thread(file.writelines, buffered)
    file.seek(0)
    return file


@cache
def _get_upload_limiter() -> ConcurrencyLimiter:
    return ConcurrencyLimiter("reading {} uploads", get_settings().max_concurrent_uploads)


async def _hold_upload_permit() -> AsyncIterator[None]:
    with _get_upload_limiter():
        yield


# For the `dependencies` of a route that reads a file from its `Request`.
UPLOAD_PERMIT = Depends(_hold_upload_permit, scope="function")


MAX_IN_MEMORY_BYTES = 2**20
# For OpenAPI.
BYTES = {"type": "string", "format": "binary"}
FILE_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": BYTES}, "required": ["file"]}
        },
        "application/octet-stream": {"schema": BYTES},
    },
}


class _StrictMultipartParser(MultiPartParser):
    """Records whether the form ended, since Starlette's parser accepts a truncated one."""

    has_ended = False

    def on_end(self) -> None:
        self.has_ended = True


@asynccontextmanager
async def receive_file(
    request: Request, limit: int, setting: str
) -> AsyncIterator[tuple[UploadFile, FormData]]:
    """Yield the uploaded file and the other fields of its form. `setting` names the variable that sets `limit`."""
    chunks = stream_body(request, limit, setting)
    if not re.match(r"(?i)multipart/form-data.*boundary=", request.headers.get("content-type", "")):
        with ExitStack() as stack:
            spooled = await spool_body(chunks, MAX_IN_MEMORY_BYTES, stack, run_in_threadpool)
            file: Any = BytesIO(spooled) if isinstance(spooled, bytes) else spooled
            yield UploadFile(file), FormData()
        return
    parser = _StrictMultipartParser(request.headers, _coalesce_chunks(chunks), max_files=1)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise BadRequestError(
            f"The form cannot be read. {error.message} Send one part named `file`."
        ) from error
    try:
        if not parser.has_ended:
            raise BadRequestError("The form ends before its closing boundary. Send it again.")
        part = form.get("file")
        if not isinstance(part, UploadFile):
            raise InvalidInputError(
                "The form has no part named `file` with a file name. Use: curl -F file=@PATH"
            )
        yield part, FormData([(name, value) for name, value in form.multi_items() if name != "file"])
    finally:
        await form.close()


async def _coalesce_chunks(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """Join small chunks, since each write to the file runs in another thread."""
    buffered, size = [], 0
    async for chunk in chunks:
        buffered.append(chunk)
        if (size := size + len(chunk)) >= MAX_IN_MEMORY_BYTES:
            yield b"".join(buffered)
            buffered, size = [], 0
    yield b"".join(buffered)

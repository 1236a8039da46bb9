"""Receiving a table's file together with its upload options."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import get_origin

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import FormData, UploadFile

from service.api.bodies import receive_file
from service.core.schemas import FORBIDDEN_NAME_CHARACTERS, MAX_NAME_LENGTH, reject_unknown_parameters
from service.datasets.schemas import UploadOptions
from service.tables.limits import get_limits

FILE_EXTENSIONS = re.compile(
    r"(?i)(\.(csv|tsv|txt|jsonl?|ndjson|xls[xm]?|parquet|arrows?|feather|gz|bz2|xz|zip))+$"
)


@asynccontextmanager
async def receive_upload(
    request: Request, options: UploadOptions
) -> AsyncIterator[tuple[UploadFile, UploadOptions]]:
    """Yield the file, and `options` merged with those in its form."""
    limit = get_limits().max_upload_bytes
    async with receive_file(request, limit, "TREEVOTE_MAX_UPLOAD_BYTES") as (file, form):
        yield file, _merge_form_options(options, form, file)


def _merge_form_options(options: UploadOptions, form: FormData, part: UploadFile) -> UploadOptions:
    fields = UploadOptions.model_fields
    reject_unknown_parameters(form, fields)
    values = {
        name: form.getlist(name) if get_origin(fields[name].annotation) is list else form[name]
        for name in form
    }
    stem = FILE_EXTENSIONS.sub("", re.split(r"[/\\]", part.filename or "")[-1])
    name = FORBIDDEN_NAME_CHARACTERS.sub("_", stem)[:MAX_NAME_LENGTH].strip(". ") or None
    try:
        return UploadOptions.model_validate(
            {"name": name} | values | options.model_dump(exclude_defaults=True)
        )
    except ValidationError as error:
        errors = [{**detail, "loc": ("body", *detail["loc"])} for detail in error.errors()]
        raise RequestValidationError(errors) from error

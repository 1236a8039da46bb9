"""Uploading, reading and deleting datasets."""

from typing import Annotated, Any

from fastapi import Path, Query, Request
from fastapi.concurrency import run_in_threadpool

from service.api.bodies import FILE_BODY, UPLOAD_PERMIT
from service.api.dependencies import Paging
from service.api.routing import create_router, require_scope
from service.api.uploads import receive_upload
from service.core.pagination import Page
from service.datasets import repository
from service.datasets.ingestion import store_file
from service.datasets.schemas import Dataset, DatasetSummary, UploadOptions
from service.tables.writing import to_json_values

router = create_router("/v1/datasets", "Datasets")

Reference = Annotated[str, Path(description="An id, or a name, which means its newest upload.")]


@router.post(
    "",
    status_code=201,
    dependencies=[require_scope("train"), UPLOAD_PERMIT],
    response_model_exclude_none=True,
    openapi_extra={"requestBody": FILE_BODY},
)
async def upload_dataset(request: Request, options: Annotated[UploadOptions, Query()]) -> Dataset:
    """Upload a table.

    Takes CSV, TSV, JSON, JSON Lines, Excel, Parquet or Arrow, compressed or not, raw or as a form's `file`.

    The content determines the format. `reading` says how the file was read, and each of the `warnings` names the
    option that resolves it.

    400: The form is broken.
    403: The `name` was last used by another key, and this one is not an admin.
    413: The table has too many rows, columns or bytes.
    422: The file cannot be read as a table.
    429: This replica is reading too many uploads.
    """
    async with receive_upload(request, options) as (upload, options):
        return await run_in_threadpool(store_file, options.name, upload.file, options)


@router.get("", dependencies=[require_scope("train")])
def list_datasets(page: Paging, name: Annotated[str | None, Query()] = None) -> Page[DatasetSummary]:
    """List datasets.

    Newest first. With `name`, the uploads of that name.
    """
    return repository.list_datasets(page, name)


@router.get("/{dataset}", dependencies=[require_scope("train")], response_model_exclude_none=True)
def get_dataset(dataset: Reference) -> Dataset:
    """Describe a dataset.

    With a profile of each column.
    """
    return repository.fetch_dataset(dataset)


@router.get("/{dataset}/rows", dependencies=[require_scope("train")])
def list_rows(dataset: Reference, page: Paging) -> Page[dict[str, Any]]:
    """Read a dataset's rows.

    The cursor is a row's number, from 0. Dates are ISO 8601 in UTC, and infinities are "inf" and "-inf".
    """
    stored = get_dataset(dataset)
    rows, cursor = page.get_index_range(stored.n_rows)
    table = repository.DatasetReader(stored).read_table(rows=rows)
    names = table.column_names
    cells = zip(*map(to_json_values, table.columns), strict=True)
    return Page(items=[dict(zip(names, row, strict=True)) for row in cells], next=cursor)


@router.delete("/{dataset}", status_code=204, dependencies=[require_scope("admin")])
def delete_dataset(dataset: Reference) -> None:
    """Delete a dataset.

    Its models are not affected.

    409: The reference is a name that has several uploads.
    """
    repository.delete_dataset(dataset)

"""Request and response models of the dataset routes."""

from datetime import datetime

from pydantic import BaseModel, Field

from service.core.callers import Caller
from service.core.schemas import Name
from service.tables.schemas import Profile, Reading, ReadOptions


class UploadOptions(ReadOptions):
    name: Name | None = Field(
        None, description="Defaults to the file name without extensions, or else the id."
    )


class DatasetSummary(BaseModel):
    id: str
    name: str
    n_rows: int
    created: datetime
    uploader: Caller | None = Field(
        None, description="The key that uploaded it, or submitted its scoring job."
    )


class Dataset(DatasetSummary):
    warnings: list[str]
    reading: Reading | None = Field(description="How the file was read. Null for a dataset of predictions.")
    columns: list[Profile]

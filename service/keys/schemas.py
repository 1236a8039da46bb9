"""Requests and responses of the API key routes."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from service.core.schemas import RequestBody


class KeyRequest(RequestBody):
    name: str = Field(min_length=1, max_length=128, description="Who or what holds the key.")
    scope: Literal["predict", "train", "admin"]


class Key(BaseModel):
    id: str
    name: str
    scope: Literal["predict", "train", "admin"]
    created: datetime


class IssuedKey(Key):
    key: str = Field(description="Shown only here: the service keeps a hash.")

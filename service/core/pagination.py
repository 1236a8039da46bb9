"""Cursor pagination of lists."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Column, Connection, RowMapping, Select


class Page[Item](BaseModel):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page, or null on the last.")


@dataclass(frozen=True)
class PageRequest:
    """The part of a list that a request asks for."""

    limit: int
    # The first item's key or index. None starts at the beginning.
    start: int | None

    def get_index_range(self, length: int) -> tuple[range, str | None]:
        """Return the page's indices in a list that never changes, and the next cursor."""
        start = min(self.start or 0, length)
        stop = min(start + self.limit, length)
        return range(start, stop), str(stop) if stop < length else None

    def fetch_newest_first[Item](
        self,
        connection: Connection,
        query: Select[*tuple[Any, ...]],
        serial: Column[int],
        load: Callable[[RowMapping], Item],
    ) -> Page[Item]:
        """Return a page of `query`, which selects `serial`, with `load` of each row. Inserts never shift a page."""
        if self.start is not None:
            query = query.where(serial <= self.start)
        rows = connection.execute(query.order_by(serial.desc()).limit(self.limit + 1)).mappings().all()
        cursor = str(rows[-1][serial]) if len(rows) > self.limit else None
        return Page(items=list(map(load, rows[: self.limit])), next=cursor)

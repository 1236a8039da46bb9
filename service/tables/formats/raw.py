"""The input and the output of a format reader."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

from service.tables.formats.spool import ColumnSpool
from service.tables.names import get_name_key, normalize_name
from service.tables.schemas import Reading, ReadOptions


@dataclass(frozen=True)
class ReadRequest:
    """The options and the destination of one read. `required_keys` is None for an upload."""

    options: ReadOptions
    spool: ColumnSpool
    # When scoring, the name keys of the required columns. No data row is dropped in that case.
    required_keys: Collection[str] | None = None
    warnings: list[str] = field(default_factory=list)
    # When scoring, whether the model rejects a cell, given the column name and the cell's text.
    is_invalid_cell: Callable[[str, str], bool] = lambda name, cell: False

    def is_selected(self, name: str) -> bool:
        keys = self.required_keys
        return name not in self._ignored if keys is None else get_name_key(name) in keys

    @cached_property
    def _ignored(self) -> set[str]:
        return set(map(normalize_name, self.options.ignore))


@dataclass
class RawTable:
    """The metadata of a table whose cells are in the request's spool."""

    names: dict[int, str]  # by column index in the spool, including ignored columns
    n_rows: int  # excludes any footer rows in the spool
    reading: Reading
    locate_row: Callable[[int], str] = "row {}".format
    # Columns that the file format declares as text, and as categories.
    declared_text: Collection[int] = ()
    declared_categories: Collection[int] = ()

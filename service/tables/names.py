"""Column names: normalization, deduplication and lookup."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from engine.errors import InvalidDataError
from service.core.errors import suggest_similar_name
from service.tables.formatting import format_list, format_names, format_value
from service.tables.limits import check_shape

WHITESPACE = re.compile(r"\s+")


def normalize_name(name: str) -> str:
    """Return the name under which a file's column is stored."""
    return unicodedata.normalize("NFC", name.strip())


def get_name_key(name: str) -> str:
    """Return the key that all variants of a column name share. Every route matches names by this key.

    Inner whitespace equals an underscore, which is how LightGBM stores it. A byte order mark is removed,
    because it stays on the first name when a client splits a CSV file into JSON rows.
    """
    return WHITESPACE.sub("_", normalize_name(name.removeprefix("\ufeff")))


class NameIndex:
    """The columns of one table or request, looked up by exact name and then by `get_name_key`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.indices = {name: index for index, name in enumerate(names)}

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, name in enumerate(self._names):
            indices[get_name_key(name)].append(index)
        return indices

    def find_index(self, name: str) -> int | None:
        if name in self.indices:
            return self.indices[name]
        indices = self._indices_by_key.get(get_name_key(name), [])
        if len(indices) > 1:
            indices = [index for index in indices if self._names[index] == normalize_name(name)] or indices
        if len(indices) > 1:
            matches = format_names(self._names[index] for index in indices)
            raise InvalidDataError(
                f"The name {format_value(name)} matches several columns: {matches}. Spell it exactly."
            )
        return indices[0] if indices else None

    def resolve_name(self, name: str) -> str:
        """Return the table's variant of `name`, or `name` itself if no column matches."""
        index = self.find_index(name)
        return name if index is None else self._names[index]


def match_columns(names: Sequence[str], present: Sequence[str], location: str = "") -> list[int]:
    """Return the index in `present` of each of `names`. A column matches at most one name.

    Raise InvalidDataError for an absent or duplicated column. `location` is added to the former's message.
    """
    lookup = NameIndex(present)
    indices = lookup.indices
    if len(indices) < len(present):
        required = set(names)
        for name in (name for n, name in enumerate(present) if indices[name] != n and name in required):
            raise InvalidDataError(f"Column {format_value(name)} is given twice. Send it once.")
    try:
        return [indices[name] for name in names]
    except KeyError:
        matches = {name: indices[name] for name in names if name in indices}
    used = set(matches.values())
    for name in names:
        if name not in matches and (index := lookup.find_index(name)) is not None and index not in used:
            matches[name] = index
            used.add(index)
    if missing := [name for name in names if name not in matches]:
        raise build_absent_error(
            missing, [name for index, name in enumerate(present) if index not in used], location
        )
    return [matches[name] for name in names]


def build_absent_error(missing: Sequence[str], unused: Sequence[str], location: str) -> InvalidDataError:
    subject = (
        f"Column {format_names(missing)} is"
        if len(missing) == 1
        else f"Columns {format_names(missing, 20)} are"
    )
    hint = f" Not used by the model: {format_names(sorted(set(unused)))}." if unused else ""
    return InvalidDataError(
        f"{subject} absent{location}.{hint} Names are case-sensitive; a missing value is null."
    )


def require_columns(names: Sequence[str], option: str, known: Sequence[str]) -> list[str]:
    """Return `names` as spelled in `known`. Raise InvalidDataError, naming `option`, for an unknown one."""
    lookup = NameIndex(known)
    resolved = list(map(lookup.resolve_name, names))
    for name in (name for name in resolved if name not in lookup.indices):
        raise InvalidDataError(
            f"`{option}` names {format_value(name)}, but there is no such column. {suggest_similar_name(name, known)}"
        )
    return resolved


def deduplicate_names(header: Sequence[str], warnings: list[str]) -> list[str]:
    """Normalize `header`, adding a numeric suffix to repeated names and naming blank ones by position."""
    check_shape(0, len(header))
    names = [normalize_name(name) for name in header]
    used_names = set(names)
    counts: dict[str, int] = {}
    renamed = []
    for index, name in enumerate(names):
        stem = name or get_default_name(index)
        if name and name not in counts:
            counts[name] = 1
            continue
        new = stem
        while new in used_names:
            counts[stem] = counts.get(stem, 1) + 1
            new = f"{stem}_{counts[stem]}"
        used_names.add(new)
        names[index] = new
        if name:
            renamed.append(f"column {index + 1}, {format_value(name)}, is now {format_value(new)}")
    if renamed:
        warnings.append(
            f"Some names are repeated, and their columns are kept apart: {format_list(renamed, 10)}."
        )
    return names


def get_default_name(index: int) -> str:
    return f"column_{index + 1}"


def format_unnamed_warning(names: Sequence[str]) -> str:
    return f"Columns with no name were given one: {format_names(names)}. If one only numbers the rows, `ignore` it."


def split_words(name: str) -> list[str]:
    """Return the lower-case words of a name in snake case, camel case or plain words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().split()

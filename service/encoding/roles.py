"""The roles that a job assigns to a dataset's columns, and the selection of features."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.errors import InvalidDataError
from engine.model.schema import Column, Task
from service.encoding.row_numbers import find_row_number_columns
from service.tables.cells.numbers import PERCENT
from service.tables.cells.text import MISSING_TOKENS
from service.tables.formatting import format_names, format_value
from service.tables.names import require_columns
from service.tables.schemas import Profile

ID_MIN_ROWS = 100
ID_DISTINCT_FRACTION = 0.9


@dataclass(frozen=True)
class ColumnRoles:
    target: str
    task: Task | None = None
    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None
    exposure: str | None = None
    time: str | None = None  # orders the rows for validation, and stays a feature

    @property
    def names_by_role(self) -> dict[str, str]:
        """The names of the target, weight, group and exposure columns that are set."""
        names = {"target": self.target, "weight": self.weight, "group": self.group, "exposure": self.exposure}
        return {role: name for role, name in names.items() if name is not None}


def validate_roles(roles: ColumnRoles, known: Sequence[str]) -> None:
    lists = {"features": roles.features or (), "ignore": roles.ignore, "categorical": roles.categorical}
    time = {"validation.column": [roles.time]} if roles.time else {}
    for option, names in (
        {role: [name] for role, name in roles.names_by_role.items()} | lists | time
    ).items():
        require_columns(names, option, known)
    for role, name in roles.names_by_role.items():
        if role != "target" and name == roles.target:
            raise InvalidDataError(f"{format_value(name)} cannot be both the target and the `{role}`.")
        if role in ("target", "exposure") and name in lists["features"]:
            raise InvalidDataError(
                f"{format_value(name)} is the {role}, so it cannot be among the `features`."
            )
    if conflicts := sorted(set(lists["features"]) & set(roles.ignore)):
        raise InvalidDataError(f"{format_names(conflicts)} cannot be both in `features` and in `ignore`.")


def choose_features(
    roles: ColumnRoles, profiles: Sequence[Profile], n_rows: int, warnings: list[str]
) -> tuple[Column, ...]:
    """Return the feature columns in the dataset's order, so that the order of a list never changes a model."""
    if roles.features is None:
        excluded = {*roles.ignore, *roles.names_by_role.values()}
        candidates = [profile for profile in profiles if profile.name not in excluded]
        empty = [profile.name for profile in candidates if not profile.distinct]
        id_like = [p.name for p in candidates if _is_id_like(p, n_rows) and p.name not in roles.categorical]
        numbered = find_row_number_columns(profiles, n_rows) - set(roles.categorical)
        row_numbers = [profile.name for profile in candidates if profile.name in numbered]
        if row_numbers:
            warnings.append(
                f"Left out as row numbers, which say nothing about new rows: {format_names(row_numbers, 20)}. "
                "To use such a column, list it in `features`."
            )
        if empty:
            warnings.append(f"Left out for having no values: {format_names(empty, 20)}.")
        if id_like:
            warnings.append(
                f"Left out as ids or free text, which differ in nearly every row: {format_names(id_like, 20)}. "
                "To use such a column, list it in `features` or `categorical`."
            )
        selected = {profile.name for profile in candidates} - {*empty, *id_like, *row_numbers}
    else:
        selected = set(roles.features)
    if not selected:
        raise InvalidDataError(
            " ".join([f"No column is left to predict {format_value(roles.target)} from.", *warnings])
        )
    return tuple(_build_column(profile, roles) for profile in profiles if profile.name in selected)


def list_missing_tokens(profile: Profile) -> tuple[str, ...]:
    """Return this column's missing-value tokens other than the standard MISSING_TOKENS."""
    tokens = dict.fromkeys([*(profile.missing_as or ()), *(profile.declared_missing or ())])
    return tuple(token for token in tokens if token.lower() not in MISSING_TOKENS)


def _build_column(profile: Profile, roles: ColumnRoles) -> Column:
    missing = list_missing_tokens(profile)
    if profile.name in roles.categorical and profile.type != "category":
        profile.check_text_preserved()
        return Column(profile.name, "category", missing=missing)
    cell_format = (profile.format or "") + (PERCENT if PERCENT in (profile.signs or ()) else "")
    return Column(
        profile.name,
        profile.type,
        format=cell_format or None,
        missing=missing,
        timezone=profile.timezone or "UTC",
    )


def _is_id_like(profile: Profile, n_rows: int) -> bool:
    n_valid = n_rows - profile.missing
    return (
        profile.type == "category"
        and n_valid > ID_MIN_ROWS
        and profile.distinct > ID_DISTINCT_FRACTION * n_valid
    )

"""Request options that add outputs to a prediction or control the parsing of a file."""

from functools import cached_property
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from service.core.errors import InvalidInputError
from service.core.schemas import reject_unknown_parameters
from service.tables.schemas import ReadOptions

Coverage = Annotated[float, Field(gt=0, lt=1, allow_inf_nan=False)]
MAX_KEEP_COLUMNS = 1000


class PredictionOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    votes: Literal["false", "true", "summary"] = Field(
        "false", description="Every estimator's vote; `summary` omits `estimators`."
    )
    contributions: bool = Field(False, description="How much each column moved the score: SHAP values.")
    interval: Coverage | None = Field(
        None, description="A coverage such as 0.9. Adds `interval` in regression, and `classes` otherwise."
    )
    keep: list[str] = Field([], max_length=MAX_KEEP_COLUMNS, description="Columns to copy to the response.")

    @field_validator("votes", mode="before")
    @classmethod
    def _normalize_votes(cls, votes: object) -> object:
        # Python's HTTP clients spell a boolean "True".
        token = str(votes).lower()
        return {"1": "true", "0": "false"}.get(token, token)

    @field_validator("keep")
    @classmethod
    def _deduplicate_keep(cls, keep: list[str]) -> list[str]:
        return list(dict.fromkeys(keep))


class PredictionQuery(PredictionOptions):
    delimiter: str | None = Field(None, description="For CSV: one character, or `tab`.")
    encoding: str | None = Field(None, description="For CSV: such as `utf-8` or `cp1252`.")
    decimal: Literal[".", ","] | None = Field(None, description="For CSV: the decimal separator.")
    date_format: str | None = Field(None, description="For files: a strptime pattern, such as `%d/%m/%Y`.")
    header_line: int | None = Field(None, description="For CSV: the line with the column names, from 1.")
    sheet: str | None = Field(None, description="For a workbook: the sheet, by name or by number from 1.")
    skip_after_header: int | None = Field(
        None, description="For CSV: rows to skip below the header, such as units; 0 keeps all."
    )
    skip_footer: int | None = Field(None, description="For CSV: rows to skip at the end, such as notes.")
    escape_formulas: bool = Field(
        True, description="In a CSV response, prefix formula-like text with an apostrophe."
    )

    @classmethod
    def from_query_string(cls, query: bytes) -> Self:
        pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
        params = dict(pairs)
        reject_unknown_parameters(params, cls.model_fields)
        try:
            parsed = cls.model_validate(
                {**params, "keep": [value for name, value in pairs if name == "keep"]}
            )
            _ = parsed.read_options
        except ValidationError as error:
            detail = error.errors()[0]
            raise InvalidInputError(
                f"{detail['loc'][0]}: {detail['msg'].removeprefix('Value error, ')}."
            ) from None
        return parsed

    @cached_property
    def read_options(self) -> ReadOptions:
        return ReadOptions.model_validate(self.model_dump(include=set(ReadOptions.model_fields)))

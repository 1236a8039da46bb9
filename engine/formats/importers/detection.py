"""Detects the format of an untrusted model file from its first bytes, and reads it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from engine.errors import InvalidModelError, InvalidParameterError
from engine.formats import native
from engine.formats.importers.common import ImportedModel, ImportOptions, add_missing_value
from engine.formats.importers.lightgbm import read_lightgbm
from engine.formats.importers.xgboost import read_xgboost
from engine.model.ensemble import Model
from engine.model.schema import Label
from engine.model.validation import validate_model


def _read_native(data: bytes, options: ImportOptions) -> ImportedModel:
    model = native.read_file(data)
    return ImportedModel(
        model if options.missing is None else add_missing_value(model, options.missing), "native"
    )


# The pattern that a file starts with, the format's display name, and its reader.
READERS: tuple[tuple[bytes, str, Callable[[bytes, ImportOptions], ImportedModel]], ...] = (
    (native.MAGIC, "Treevote", _read_native),
    (rb"tree\r?\n", "LightGBM", read_lightgbm),
    (rb"\s*[{[]", "XGBoost", read_xgboost),
)
REJECTED_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which can run code and is never opened",
    rb"binf": "in XGBoost's old binary format",
    rb"CBM1": "a CatBoost model",
    rb"PK\x03\x04|\x1f\x8b": "compressed",
    rb"\Z": "empty",
    rb"": "in no known format",
}
# The exceptions that reading a malformed structure can raise.
PARSE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


def import_model(
    data: bytes, classes: Sequence[Label] | None = None, options: ImportOptions | None = None
) -> ImportedModel:
    """Read and validate a model file. `classes` names the model's classes, in the order of its outputs."""
    options = options or ImportOptions()
    imported = _read_by_format(data, options)
    if options.category_columns is not None and imported.format != "lightgbm":
        raise InvalidParameterError(
            f"`category_columns` applies only to LightGBM files; this one is {imported.format}."
        )
    validate_model(imported.model)
    return imported if classes is None else replace(imported, model=_set_classes(imported.model, classes))


def _read_by_format(data: bytes, options: ImportOptions) -> ImportedModel:
    for prefix, name, reader in READERS:
        if re.match(prefix, data):
            try:
                # Overflow and NaN are detected later, when the model is validated.
                with np.errstate(all="ignore"):
                    return reader(data, options)
            except PARSE_ERRORS as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
                raise InvalidModelError(
                    f"The file is not a complete {name} model: {cause:.200}. Save it again."
                ) from error
    description = next(text for prefix, text in REJECTED_FORMATS.items() if re.match(prefix, data))
    raise InvalidModelError(
        f"The file is {description}. Send what save_model writes in XGBoost (.json or .ubj) or LightGBM (text), "
        "or a native Treevote export."
    )


def _set_classes(model: Model, classes: Sequence[Label]) -> Model:
    n_classes = len(model.schema.classes)
    if not n_classes:
        raise InvalidParameterError(f"`classes` does not apply: this is a {model.schema.task} model.")
    if not len(classes) == len({str(label) for label in classes}) == n_classes:
        raise InvalidParameterError(
            f"`classes` needs {n_classes} different names, in the order of the model's classes."
        )
    return replace(model, schema=replace(model.schema, classes=tuple(classes)))

"""The native format, as database rows and as one file. docs/model-format.md specifies it."""

import struct
import zlib
from collections.abc import Iterable
from dataclasses import replace

from engine.errors import InvalidModelError
from engine.formats.documents import read_document, write_document
from engine.formats.stored_names import Header
from engine.model.ensemble import Estimator, Model
from engine.model.validation import validate_model

FORMAT_VERSION = 2
MAGIC = b"TREEVOTE"
PREAMBLE = struct.Struct("<8sI")
CHECKSUM, LENGTH = struct.Struct("<I"), struct.Struct("<Q")

Blob = bytes | memoryview


def _dump_header(model: Model) -> bytes:
    bare = replace(model, ensemble=replace(model.ensemble, estimators=()))
    return PREAMBLE.pack(MAGIC, FORMAT_VERSION) + _write_blob(Header(bare, len(model.ensemble.estimators)))


def dump_estimator(estimator: Estimator) -> bytes:
    return _write_blob(estimator)


def load_header(blob: Blob) -> Header:
    """Decode the header without validating the model, which `load_model` does."""
    return read_document(_verify_checksum(_strip_preamble(blob)), Header)


def load_estimator(blob: Blob) -> Estimator:
    """Decode one estimator without validating it, which `load_model` does."""
    return read_document(_verify_checksum(memoryview(blob)), Estimator)


def dump_model(model: Model) -> tuple[bytes, list[bytes]]:
    """Return the header, and a blob for each top-level estimator."""
    return _dump_header(model), [dump_estimator(estimator) for estimator in model.ensemble.estimators]


def load_model(header: Blob, estimators: Iterable[Blob]) -> Model:
    """Decode and validate a model from its `header` and its `estimators` blobs, in order."""
    head = load_header(header)
    loaded = tuple(map(load_estimator, estimators))
    if len(loaded) != head.n_estimators:
        raise InvalidModelError(
            f"The model is damaged: it has {len(loaded)} of its {head.n_estimators} estimators."
        )
    model = replace(head.model, ensemble=replace(head.model.ensemble, estimators=loaded))
    validate_model(model)
    return model


def write_file(model: Model) -> bytes:
    header, estimators = dump_model(model)
    framed = (piece for blob in (header, *estimators) for piece in (LENGTH.pack(len(blob)), blob))
    return b"".join((PREAMBLE.pack(MAGIC, FORMAT_VERSION), *framed))


def read_file(data: Blob) -> Model:
    rest, blobs = _strip_preamble(data), list[memoryview]()
    while len(rest) or not blobs:
        size = int.from_bytes(rest[: LENGTH.size], "little")
        if not CHECKSUM.size < size <= len(rest) - LENGTH.size:
            raise InvalidModelError("The model file is truncated or damaged. Export it again.")
        blobs.append(rest[LENGTH.size : LENGTH.size + size])
        rest = rest[LENGTH.size + size :]
    return load_model(blobs[0], blobs[1:])


def _strip_preamble(data: Blob) -> memoryview:
    if len(data) < PREAMBLE.size or bytes(data[: len(MAGIC)]) != MAGIC:
        raise InvalidModelError("The data is not a Treevote model, or it is truncated.")
    version = PREAMBLE.unpack_from(data)[1]
    # A later format only adds fields, whose defaults give the behavior of the earlier ones.
    if not 1 <= version <= FORMAT_VERSION:
        raise InvalidModelError(
            f"The model is in format version {version}, and this release reads versions 1 to {FORMAT_VERSION}. "
            "Upgrade Treevote to use it."
        )
    return memoryview(data)[PREAMBLE.size :]


def _write_blob(part: object) -> bytes:
    document = write_document(part)
    return document + CHECKSUM.pack(zlib.crc32(document))


def _verify_checksum(blob: memoryview) -> memoryview:
    document = blob[: -CHECKSUM.size]
    if bytes(blob[-CHECKSUM.size :]) != CHECKSUM.pack(zlib.crc32(document)):
        raise InvalidModelError("The model's data is truncated or damaged: its checksum does not match.")
    return document

"""Content negotiation for prediction requests."""

from functools import lru_cache

from service.core.errors import NotAcceptableError, UnsupportedMediaTypeError

JSON = "application/json"
CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"
FILES = (CSV, PARQUET, ARROW_STREAM, ARROW_FILE)
FORMATS = (JSON, *FILES)

ALIASES = {
    "application/csv": CSV,
    "application/parquet": PARQUET,
    "application/x-parquet": PARQUET,
    "application/x-arrow": ARROW_STREAM,
}
# The default Content-Type of curl, browsers and other clients.
UNTYPED = {"", "text/plain", "application/x-www-form-urlencoded"}
OTHER_FILES = {
    "application/octet-stream",
    "text/tab-separated-values",
    "application/vnd.ms-excel",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
SUPPORTED = ", ".join(FORMATS)


@lru_cache(maxsize=64)
def is_file(content_type: bytes) -> bool:
    """Return True for a file type and False for JSON. Raise UnsupportedMediaTypeError for any other."""
    name = _parse_media_type(content_type.decode("latin-1"))
    if name == JSON or name in UNTYPED:
        return False
    if name in FORMATS or name in OTHER_FILES:
        return True
    raise UnsupportedMediaTypeError(
        f"A body of type {name!r} cannot be scored. Send the JSON or the file itself as the body, "
        f"with one of these as its Content-Type: {SUPPORTED}."
    )


@lru_cache(maxsize=64)
def negotiate_format(accept: bytes) -> str:
    """Return the best format in `accept`: by quality, then explicit types before wildcards, then order."""
    offers = []
    for index, offer in enumerate((accept.decode("latin-1") or JSON).split(",")):
        name = _parse_media_type(offer)
        media_type = {"*/*": JSON, "application/*": JSON, "text/*": CSV}.get(name, name)
        if media_type in FORMATS and (quality := _parse_quality(offer)) > 0:
            offers.append((-quality, "*" in name, index, media_type))
    if not offers:
        raise NotAcceptableError(f"No type in the Accept header can be written. Ask for one of {SUPPORTED}.")
    return min(offers)[-1]


def _parse_media_type(header: str) -> str:
    name = header.partition(";")[0].strip().lower()
    return ALIASES.get(name, name)


def _parse_quality(offer: str) -> float:
    try:
        return float(offer.replace(" ", "").partition(";q=")[2].partition(";")[0])
    except ValueError:
        return 1.0

"""The engine's exceptions. Messages are shown to users, so each states the cause and the remedy."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches


class EngineError(Exception):
    """Base class of every exception that the engine raises deliberately."""


class InvalidParameterError(EngineError):
    """A parameter is unknown, out of range, or not applicable."""


class InvalidDataError(EngineError):
    """The data is invalid for the requested task."""


class InvalidModelError(EngineError):
    """A stored or imported model is malformed, or uses an unsupported feature."""


class TrainingFailedError(EngineError):
    """The algorithm ran but produced no model."""


def suggest_name(
    name: str,
    known: Iterable[str],
    cutoff: float = 0.7,
    normalize: Callable[[str], str] = str,
    quote: Callable[[str], str] = "'{}'".format,
    format_choices: Callable[[list[str]], str] = lambda names: f"Choose from: {', '.join(names)}.",
) -> str:
    """Return a sentence that suggests the `known` name closest to `name`, or lists them if none reaches `cutoff`."""
    by_normalized = {normalize(other): other for other in known}
    if closest := get_close_matches(normalize(name), by_normalized, n=1, cutoff=cutoff):
        return f"Did you mean {quote(by_normalized[closest[0]])}?"
    return format_choices(list(by_normalized.values()))

"""The on-disk cache of compiled kernels.

Numba's default cache does not detect an edit to a callee in another file, and then runs stale code. Here a
module's cache directory is named by a hash of its source and of its transitive imports from the engine, so a
stale entry never matches. A cache hit writes nothing, so a populated cache may be read-only.
"""

import ast
import hashlib
import os
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, Self

from platformdirs import user_cache_path

ROOT = Path(__file__).parents[2]


def get_cache_directory() -> Path:
    return Path(os.environ.get("TREEVOTE_KERNEL_CACHE") or user_cache_path("treevote") / "kernels")


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Walk like `ast.walk`, but skip expressions, which contain no imports and are most of the nodes."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _walk_statements(child)


@cache
def _find_imported_files(path: Path) -> list[Path]:
    package, modules = ".".join(path.parent.relative_to(ROOT).parts), list[str]()
    for node in _walk_statements(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            modules += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    stems = [ROOT / module.replace(".", "/") for module in modules if module.partition(".")[0] == "engine"]
    return [
        file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.exists()
    ]


@cache
def _compute_digest(path: Path) -> str:
    files = [path]
    for file in files:
        files.extend(imported for imported in _find_imported_files(file) if imported not in files)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


class SourceHashLocator:
    """Numba's cache locator protocol, for functions of the engine."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file = file
        self._line = function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self | None:
        return cls(function, file) if function.__module__.startswith("engine.") else None

    def get_cache_path(self) -> str:
        file = Path(self._py_file)
        return str(get_cache_directory() / f"{file.stem}-{_compute_digest(file)}")

    def ensure_cache_path(self) -> None:
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return _compute_digest(Path(self._py_file))

    def get_disambiguator(self) -> str:
        return str(self._line)

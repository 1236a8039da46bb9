"""The import graph of the console's ES modules. These tests need no browser."""

import re
from graphlib import TopologicalSorter

from service.console.routes import STATIC_DIRECTORY

# Matches the specifier in `from "./a.js"`, `import "./a.js"` and `import("./a.js")`.
IMPORT_PATTERN = re.compile(r'\b(?:from|import)\s*\(?"(\.\.?/[^"]+)"')


def read_import_graph():
    """Map the path of each module outside vendor/ to the paths that it imports."""
    root = STATIC_DIRECTORY.resolve()
    return {
        module: {
            (module.parent / specifier).resolve()
            for specifier in IMPORT_PATTERN.findall(module.read_text(encoding="utf-8"))
        }
        for module in root.rglob("*.js")
        if not module.is_relative_to(root / "vendor")
    }


def test_every_import_resolves_to_a_file():
    imported_paths = set().union(*read_import_graph().values())
    assert imported_paths
    assert [path for path in imported_paths if not path.is_file()] == []


def test_modules_have_no_import_cycle():
    # Raises CycleError, which lists the modules in the cycle.
    TopologicalSorter(read_import_graph()).prepare()

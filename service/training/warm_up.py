"""Initialization that would otherwise delay a process's first job."""

import sys

import pyarrow as pa

from engine.learners.registry import LEARNERS


class _PandasImportBlocker:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def warm_up_training() -> None:
    # Arrow looks for pandas once, when it first converts a list. The service has no use for it, and where it is
    # installed, importing it would be a tenth of a start.
    sys.meta_path.insert(0, finder := _PandasImportBlocker())
    pa.array([0.0])
    sys.meta_path.remove(finder)
    for learner in LEARNERS.values():
        learner.params.model_rebuild()

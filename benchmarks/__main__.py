"""Benchmark Treevote against reference libraries. Each part also runs separately, as `python -m benchmarks.PART`."""

import argparse
import importlib
from pathlib import Path

ENGINE = ("training", "shapes", "accuracy", "defaults", "tuning", "scoring", "limits", "explaining")
PARTS = (*ENGINE, "jobs", "interfaces", "upload", "serving")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "datasets", nargs="?", type=Path, help="a directory of tables; without it, data is generated"
)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
arguments = parser.parse_args()
for part in arguments.only:
    print(f"\n# {part.capitalize()}", flush=True)
    importlib.import_module(f"benchmarks.{part}").main(arguments.datasets)

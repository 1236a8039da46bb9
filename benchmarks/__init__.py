"""Benchmarks of Treevote against reference libraries: `python -m benchmarks --help`."""

"""The CPUs and memory that this process may use, within its cgroup's limits."""

import math
import os
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")


def count_usable_cpus(cgroup_root: Path = CGROUP_ROOT) -> int:
    cpus = os.process_cpu_count() or 1
    quota = _read_cgroup_limits(cgroup_root, "cpu.max") or _read_cgroup_limits(
        cgroup_root, "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
    )
    return min(cpus, math.ceil(quota[0] / quota[1])) if quota else cpus


def get_usable_memory(cgroup_root: Path = CGROUP_ROOT) -> int:
    limit = _read_cgroup_limits(cgroup_root, "memory.max") or _read_cgroup_limits(
        cgroup_root, "memory/memory.limit_in_bytes"
    )
    return min([psutil.virtual_memory().total, *limit])


def _read_cgroup_limits(cgroup_root: Path, *files: str) -> list[int]:
    """Return the numbers in `files`, or an empty list if there is no limit, which is written "max" or -1."""
    try:
        tokens = [token for file in files for token in (cgroup_root / file).read_text().split()]
    except OSError:
        return []
    return [int(token) for token in tokens] if all(token.isdigit() for token in tokens) else []

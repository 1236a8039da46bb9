"""Container limits, as both versions of control groups write them."""

import pytest

from service.core.resources import count_usable_cpus, get_usable_memory


@pytest.mark.parametrize(
    ("files", "is_limited"),
    [
        ({"cpu.max": "50000 100000", "memory.max": "1000"}, True),
        ({"cpu.max": "max 100000", "memory.max": "max"}, False),
        (
            {
                "cpu/cpu.cfs_quota_us": "5",
                "cpu/cpu.cfs_period_us": "10",
                "memory/memory.limit_in_bytes": "1000",
            },
            True,
        ),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10"}, False),
    ],
)
def test_cgroup_limits_bound_cpus_and_memory(tmp_path, files, is_limited):
    machine = count_usable_cpus(tmp_path), get_usable_memory(tmp_path)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (count_usable_cpus(tmp_path), get_usable_memory(tmp_path)) == (
        (1, 1000) if is_limited else machine
    )

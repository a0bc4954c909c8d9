"""The number of usable cores, on imitations of Linux's control group files."""

import os
from pathlib import Path

import pytest

from catalog.support import cores
from catalog.support.parallel import Workers


@pytest.mark.parametrize(
    ("membership", "files", "expected_count"),
    [
        ("0::/\n", {}, 64),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "10000000 100000\n"}, 64),
        ("0::/jobs/7\n", {"jobs/cpu.max": "400000 100000\n", "jobs/7/cpu.max": "max 100000\n"}, 4),
        ("0::/jobs/7\n", {"jobs/8/cpu.max": "400000 100000\n"}, 64),
        ("3:cpu,cpuacct:/docker/a\n", {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ("3:cpu,cpuacct:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_default_worker_count_respects_the_cpu_quota(monkeypatch, membership, files, expected_count):
    Path("membership").write_text(membership)
    for name, text in files.items():
        Path("cgroup", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cgroup", name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUP_ROOT", Path("cgroup"))
    monkeypatch.setattr(cores, "_CGROUP_MEMBERSHIP_FILE", Path("membership"))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    with Workers() as workers:
        assert workers.count == expected_count
